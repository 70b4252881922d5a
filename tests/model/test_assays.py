"""The assays' simulators, likelihoods and tables, compared with independent implementations."""

import numpy as np
import pytest
from scipy import special, stats

from hivdash import QPCR, DdPCR, InputError
from hivdash.model.assays import to_assay
from hivdash.model.assays.counts import compute_count_quantile
from hivdash.model.assays.likelihood_table import get_assay_table
from testkit import oracles

ASSAYS_WITHOUT_VISIT_SD = [
    QPCR(visit_sd=0),
    QPCR(noise_scale=0.3, visit_sd=0),
    QPCR(noise_scale=2, visit_sd=0),
    DdPCR(visit_sd=0),
    DdPCR(droplets=500, visit_sd=0),
    DdPCR(background=0.3, visit_sd=0),
]
ASSAYS_WITH_VISIT_SD = [
    QPCR(visit_sd=0.3),
    DdPCR(visit_sd=0.3),
    DdPCR(visit_sd=0.02),
    DdPCR(background=2, visit_sd=1),
]
MEANS = [0.2, 3.0, 40.0, 900.0]


@pytest.mark.parametrize(
    ("mean", "trial_count"),
    [(0.01, np.inf), (11.9, np.inf), (12, np.inf), (400, np.inf), (5, 100), (12, 100), (50, 100)],
)
def test_count_quantile_matches_scipy(mean, trial_count):
    levels = (np.arange(20_000) + 0.5) / 20_000
    expected = (
        stats.poisson.ppf(levels, mean)
        if np.isinf(trial_count)
        else stats.binom.ppf(levels, trial_count, mean / trial_count)
    )
    actual = compute_count_quantile(np.full(len(levels), float(mean)), special.ndtri(levels), trial_count)
    assert np.abs(actual - expected).max() <= 1
    assert np.mean(actual != expected) < 0.004


@pytest.mark.parametrize("assay", ASSAYS_WITHOUT_VISIT_SD + ASSAYS_WITH_VISIT_SD, ids=repr)
def test_simulator_matches_numpy(assay):
    rng = np.random.default_rng(0)
    for mean in [*MEANS, 150_000.0]:  # the last saturates the droplets
        mu = np.full(20_000, mean)
        actual = assay.simulate_readings(np.log(mu), rng.standard_normal((3, len(mu))))
        assert (
            stats.ks_2samp(actual, oracles.simulate_readings(assay, mu, rng), method="asymp").statistic < 0.02
        )


@pytest.mark.parametrize("assay", ASSAYS_WITHOUT_VISIT_SD, ids=repr)
def test_likelihood_matches_direct_sum(assay):
    rng = np.random.default_rng(1)
    for mean in MEANS:
        mu = mean * np.exp(np.linspace(-0.5, 0.5, 5))
        for reading in oracles.simulate_readings(assay, np.full(5, mean), rng):
            actual = assay.compute_log_likelihood(np.array([reading]), np.log(mu))
            assert actual == pytest.approx(oracles.compute_log_likelihood(assay, reading, mu), abs=0.02)


@pytest.mark.parametrize("assay", ASSAYS_WITHOUT_VISIT_SD + ASSAYS_WITH_VISIT_SD, ids=repr)
def test_table_matches_direct_integration(assay):
    rng, factors = np.random.default_rng(2), np.linspace(-5, 5, 401 if assay.visit_sd else 1)
    for mean in MEANS[:3]:
        for reading in oracles.simulate_readings(assay, np.full(3, mean), rng):
            width = np.hypot(assay.locate_peak(np.array(reading))[1], assay.visit_sd)
            log_mu = np.log(mean) + width * np.linspace(-1, 1, 3)
            terms = [
                oracles.compute_log_likelihood(assay, reading, np.exp(log_mean + assay.visit_sd * factors))
                for log_mean in log_mu
            ]
            expected_logs = special.logsumexp(np.array(terms) - factors**2 / 2, axis=1)
            actual = get_assay_table(assay).build_likelihood(np.full(3, reading))(log_mu)
            assert actual - actual[1] == pytest.approx(expected_logs - expected_logs[1], abs=0.04)


@pytest.mark.parametrize("assay", ASSAYS_WITHOUT_VISIT_SD + ASSAYS_WITH_VISIT_SD, ids=repr)
def test_simulator_is_consistent_with_likelihood(assay):
    """Under the true mu a likelihood ratio averages 1. Readings from another mu are the negative control."""
    noise = np.random.default_rng(3).standard_normal((3, 100_000))
    for mean in MEANS:
        log_mu = np.full(noise.shape[1], np.log(mean))
        step = min(0.5 / np.sqrt(get_assay_table(assay).compute_fisher_weight(log_mu[:1])[0]), 1.0)
        matched, shifted = (
            get_assay_table(assay).build_likelihood(assay.simulate_readings(log_mu + shift, noise))
            for shift in (0, step)
        )
        ratios = [
            np.exp(likelihood(log_mu + step) - likelihood(log_mu)).mean() for likelihood in (matched, shifted)
        ]
        assert ratios[0] == pytest.approx(1, abs=0.012)
        assert ratios[1] > ratios[0] + 0.015


def test_ddpcr_fisher_weight_matches_closed_form_through_saturation():
    mu = np.array([0.01, 1, 100, 20_000, 100_000])
    copies_per_droplet = mu / 20_000
    assert get_assay_table(DdPCR(visit_sd=0)).compute_fisher_weight(np.log(mu)) == pytest.approx(
        20_000 * copies_per_droplet**2 / np.expm1(copies_per_droplet), rel=0.04
    )


def test_assays_accept_positional_arguments_and_case_insensitive_names():
    assert DdPCR(2.0, 15_000, visit_sd=0) == DdPCR(million_cells=2, droplets=15_000, visit_sd=0)
    assert to_assay("qPCR") == QPCR(1.0)


@pytest.mark.parametrize(
    ("build_assay", "message"),
    [
        (lambda: QPCR(million_cells=0, visit_sd=0), "million_cells"),
        (lambda: DdPCR(droplets=10.5, visit_sd=0), "droplets"),
        (lambda: DdPCR(visit_sd=-1), "visit_sd"),
        (lambda: QPCR(million_cells=float("inf")), "million_cells"),
        (lambda: to_assay("elisa"), "qpcr"),
    ],
)
def test_invalid_assay_error_names_field(build_assay, message):
    with pytest.raises(InputError, match=message):
        build_assay()

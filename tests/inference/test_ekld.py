"""The EKLD against reference values, independent estimators and analytic channels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from hivdash import QPCR, AccuracyWarning, DdPCR, InputError, Prior, ekld
from hivdash.inference import importance_sampling
from hivdash.inference.cohort import Cohort, SimulationContext
from hivdash.inference.random_streams import Stream
from hivdash.model.prior import PRESETS
from hivdash.papers.studies import to_paper_assay
from testkit import oracles
from testkit.samples import REFERENCE, format_reference_id


@pytest.mark.slow
@pytest.mark.parametrize("row", REFERENCE, ids=format_reference_id)
@pytest.mark.parametrize("method", ["exact", "sigma"])
def test_ekld_matches_reference_values(row, method):
    assert ekld(row["days"], to_paper_assay(row["assay"]), method=method).bits == pytest.approx(
        float(row[method]), abs=0.08
    )


@pytest.mark.parametrize(
    "row", [row for row in REFERENCE if row["assay"] == "ddpcr"], ids=format_reference_id
)
def test_ekld_matches_reference_values_with_default_visit_sd(row):
    assert ekld(row["days"]).bits == pytest.approx(float(row["exact_visit_sd_0.3"]), abs=0.08)


def test_day_before_dose_counts_as_baseline():
    assert ekld([-60, 3]).bits == ekld([0, 3]).bits < ekld([-7, 0, 3]).bits


@pytest.mark.slow
def test_sigma_method_matches_brute_force():
    days = range(1, 7)
    counts = (
        Cohort.from_context(
            SimulationContext.from_arguments(DdPCR(visit_sd=0), None, 0),
            6,
            1024,
            Stream.REPORT,
            use_sigma_patients=True,
        )
        .simulate_readings(days)
        .values
    )
    brute_force_bits = oracles.compute_brute_force_bits(counts, days, block_count=64).mean()
    assert ekld(days, DdPCR(visit_sd=0), method="sigma", trials=1024).bits == pytest.approx(
        brute_force_bits, abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("days", "cells", "prior"),
    [
        ((1, 2, 7, 15), 1.0, Prior()),
        ((0, 10, 60), 0.1, PRESETS["slow"].prior),
        ((2, 20), 3.0, Prior(median=(0.5, 0.005, 0.98, 0.45, 0.3), sd=(1, 0.8, 0.7, 1, 0.6))),
    ],
)
def test_ekld_matches_brute_force_on_same_readings(days, cells, prior):
    assay = DdPCR(cells, visit_sd=0)
    counts = (
        Cohort.from_context(SimulationContext.from_arguments(assay, prior, 0), len(days), 512, Stream.REPORT)
        .simulate_readings(days)
        .values
    )
    brute_force_bits = oracles.compute_brute_force_bits(
        counts, days, 128, cells, median=prior.median, sd=prior.sd
    )
    actual = ekld(days, assay, prior, trials=512).klds
    resolved = brute_force_bits < 14  # beyond that, brute force has no draws
    assert resolved.mean() > 0.9
    assert actual[resolved].mean() == pytest.approx(brute_force_bits[resolved].mean(), abs=0.06)


@pytest.mark.slow
def test_ekld_matches_annealing_for_wide_prior_and_saturated_wells():
    days, sd = (0, 14, 28, 84, 168, 336), (2,) * 5
    context = SimulationContext(DdPCR(visit_sd=0), Prior(sd=sd), 0)
    cohort = Cohort.from_context(context, len(days), 32, Stream.REPORT)
    counts = cohort.simulate_readings(days).values
    assert (counts == 20_000).any()
    annealed = oracles.compute_annealed_bits(counts, days, sd=sd)
    assert cohort.compute_mean_bits(days, rounds=importance_sampling.EXHAUSTIVE_ROUNDS) == pytest.approx(
        annealed.mean(), abs=0.25
    )
    result = ekld(days, context.assay, context.prior)
    assert result.converged
    assert result.bits == pytest.approx(8.5, abs=0.25)  # benchmarks/accuracy.py anneals a larger cohort


@pytest.mark.parametrize("samples", [1, 4, 12])
def test_ekld_matches_analytic_gaussian_channel(samples):
    """With only A uncertain and counts so high that visit variation is all the noise, the answer is analytic."""
    prior = Prior(median=(1000, 0.0012, 0.9, 0.27, 0.48), sd=(0.5, 1e-6, 1e-6, 1e-6, 1e-6))
    assay = DdPCR(million_cells=30, droplets=10_000_000, visit_sd=0.3)
    expected = 0.5 * np.log2(1 + samples * 0.5**2 / 0.3**2)
    assert ekld(range(1, samples + 1), assay, prior).bits == pytest.approx(expected, abs=0.04)


def test_ekld_matches_exact_poisson_channel():
    prior = Prior(median=(2, 0.0012, 0.9992, 0.27, 0.48), sd=(1, 1e-6, 1e-6, 1e-6, 1e-6))
    x, weights = special.roots_hermitenorm(100)
    weights, mu = weights / weights.sum(), 2 * 0.0012 / 0.0008 * np.exp(x)
    probabilities = stats.poisson.pmf(np.arange(2000)[:, None], mu)
    expected = (
        special.entr(probabilities @ weights).sum() - special.entr(probabilities).sum(axis=0) @ weights
    ) / np.log(2)
    assert ekld([0], DdPCR(visit_sd=0), prior).bits == pytest.approx(expected, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("days", "assay", "prior"),
    [
        ((5,), QPCR(0.1, visit_sd=0), Prior()),
        ((2, 9), DdPCR(10, visit_sd=0), Prior()),
        (range(0, 40, 2), DdPCR(10, visit_sd=0), Prior()),
        ((0, 3, 7, 30, 80), DdPCR(10, visit_sd=0), PRESETS["slow"].prior),
        (
            (1, 6, 40),
            QPCR(10, visit_sd=0),
            Prior(median=(1, 0.01, 0.95, 0.5, 0.3), sd=(1.5, 1, 1, 1, 0.8), death_rate=0.7),
        ),
        ((1, 3, 12), DdPCR(5, 15_000, 0.3, visit_sd=0.1), Prior(sd=(2, 0.6, 0.9, 1.2, 0.6))),
    ],
)
def test_ekld_matches_run_with_more_draws(days, assay, prior):
    actual = ekld(days, assay, prior, trials=512)
    cohort = Cohort.from_context(
        SimulationContext.from_arguments(assay, prior, 0), len(actual.days), 512, Stream.REPORT
    )
    expected = cohort.compute_mean_bits(
        actual.days,
        rounds=(
            *importance_sampling.THOROUGH_ROUNDS[:2],
            importance_sampling.SamplingRound(16, 1024, 100),
            importance_sampling.SamplingRound(16, 8192),
        ),
    )
    assert actual.converged
    assert actual.bits == pytest.approx(expected, abs=0.1)


def test_ekld_warns_when_not_converged():
    with pytest.warns(AccuracyWarning, match="has not settled"):
        result = ekld(
            [2, 9, 20], DdPCR(1000, 10_000_000, visit_sd=0), Prior(sd=(3, 2, 1.5, 2, 2)), trials=256
        )
    assert not result.converged
    assert result.stderr > 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("assay", "method"), [("qpcr", "exact"), ("ddpcr", "exact"), ("qpcr", "sigma")])
def test_stderr_matches_sd_over_seeds(assay, method):
    runs = [ekld([0, 2, 9, 30], assay, method=method, seed=seed, trials=512) for seed in range(60)]
    reported_stderr = np.sqrt(np.mean([run.stderr**2 for run in runs]))
    assert np.std([run.bits for run in runs], ddof=1) == pytest.approx(reported_stderr, rel=0.3)


@pytest.mark.parametrize(
    ("days", "ddpcr", "qpcr"), [((1, 2, 7, 15), 4.60, 3.25), ((0, 7, 14, 56), 3.76, 2.52)]
)
def test_ekld_matches_expected_values_with_visit_variation(days, ddpcr, qpcr):
    assert ekld(days, DdPCR(visit_sd=0.3)).bits == pytest.approx(ddpcr, abs=0.08)
    assert ekld(days, QPCR(visit_sd=0.3)).bits == pytest.approx(qpcr, abs=0.08)


def test_ekld_matches_expected_value_for_one_well():
    assert ekld([1, 2, 7, 15], DdPCR(0.15, visit_sd=0)).bits == pytest.approx(4.2, abs=0.1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 120), min_size=2, max_size=9, unique=True), st.sampled_from(["qpcr", "ddpcr"]))
def test_adding_day_does_not_lower_ekld(days, assay):
    full, reduced = ekld(days, assay), ekld(days[1:], assay)
    assert full.bits > reduced.bits - 3 * np.hypot(full.stderr, reduced.stderr)


def test_ekld_depends_on_seed_but_not_on_day_order_or_container():
    assert ekld([14, 0, 56, 7]) == ekld(np.array([0.0, 7, 14, 56])) == ekld("0, 7, 14, 56")
    assert ekld([0, 7], seed=1).bits != ekld([0, 7], seed=2).bits


@pytest.mark.parametrize(
    "assay",
    [
        QPCR(0.001, visit_sd=0),
        QPCR(1000, 0.1, visit_sd=2),
        DdPCR(1000, 100, 50, visit_sd=0),
        DdPCR(0.001, visit_sd=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("days", [[0], [730], range(691, 731)], ids=["first", "last", "forty"])
def test_ekld_is_finite_at_parameter_limits(assay, days):
    result = ekld(days, assay, trials=128)
    assert 0 <= result.bits < 30
    assert np.isfinite(result.klds).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"days": []}, "at least one"),
        ({"days": [1, 1]}, "twice"),
        ({"days": [-61]}, r"^Each sample day must be a whole number from -60 to 730, not -61\.$"),
        ({"days": [731]}, r"^Each sample day must be a whole number from -60 to 730, not 731\.$"),
        ({"days": [1.5]}, "whole number"),
        ({"days": [float("nan")]}, "whole number"),
        ({"days": range(10**12)}, "at most 40"),
        ({"days": 7}, "list"),
        ({"assay": "pcr"}, "assay"),
        ({"prior": (1, 2)}, "Prior"),
        ({"method": "fast"}, "'exact', 'sigma', 'published'"),
        ({"seed": -1}, "seed"),
    ],
)
def test_ekld_error_names_invalid_argument(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ekld(**{"days": [0, 7], **arguments})

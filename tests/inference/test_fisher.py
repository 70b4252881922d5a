"""Fisher matrices and the Laplace approximation against direct computation."""

import numpy as np
import pytest

from hivdash import QPCR, DdPCR, Prior
from hivdash.inference.cohort import Cohort, SimulationContext
from hivdash.inference.fisher import compute_precision_matrix, compute_visit_roots
from hivdash.inference.laplace import LaplaceApproximation
from hivdash.inference.random_streams import Stream
from testkit import oracles


@pytest.mark.slow
@pytest.mark.parametrize(
    "assay",
    [QPCR(visit_sd=0), QPCR(5, visit_sd=0), DdPCR(visit_sd=0), DdPCR(background=1, visit_sd=0)],
    ids=repr,
)
def test_fisher_matrix_equals_score_covariance(assay):
    days, rng, step = np.array([0.0, 2, 9, 30]), np.random.default_rng(0), 1e-4
    perturbed_log_mu = np.log(
        assay.million_cells * oracles.compute_concentration(step * np.hstack([np.eye(5), -np.eye(5)]), days)
    )
    mu = assay.million_cells * oracles.compute_concentration(np.zeros((5, 1)), days)
    readings = oracles.simulate_readings(assay, np.repeat(mu, 15_000, axis=1), rng)
    log_likelihoods = assay.compute_log_likelihood(readings[:, None], perturbed_log_mu[:, :, None]).sum(
        axis=0
    )
    expected = np.cov((log_likelihoods[:5] - log_likelihoods[5:]) / (2 * step))

    actual = compute_precision_matrix(compute_visit_roots(Prior(), assay, np.zeros((5, 1)), days[:, None]))[
        ..., 0
    ] - np.eye(5)
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.abs((actual - expected) / scale).max() < 0.05


@pytest.mark.parametrize(
    "schedules",
    [
        [(-7, 0, 3, 9), (0, 1, 3, 9), (0, 3, 9, 30), (-14, 0, 3, 9)],
        [(2,), (9,), (-3,)],
        [(0, 1, 2), (3, 4, 5)],
        [(0, 5, 9)],
    ],
    ids=["one visit moves", "the only visit moves", "nothing shared", "one schedule"],
)
def test_laplace_equals_half_mean_log_determinant(schedules):
    cohort = Cohort.from_context(
        SimulationContext.from_arguments("ddpcr", None, 0), 0, 64, Stream.GENETIC_SEARCH
    )
    expected = []
    for days in schedules:
        roots = compute_visit_roots(cohort.prior, cohort.assay, cohort.x, np.array(days, float)[:, None]).T
        expected.append(np.log2(np.linalg.det(np.eye(5) + roots.mT @ roots)).mean() / 2)
    assert LaplaceApproximation(cohort, 30)(np.array(schedules)) == pytest.approx(expected)

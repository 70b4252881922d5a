"""The papers' posterior: Metropolis-within-Gibbs chains, summarised as a Gaussian (Cannon et al. 2017, II.E-F).

All participants' chains advance together. Updating one parameter at a time mixes slowly on the ridge between A and R,
so a sweep updates one principal axis of the posterior at a time, with ln A measured from that ridge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hivdash.core.arrays import Array, compute_cholesky, compute_log_determinant
from hivdash.inference import importance_sampling
from hivdash.inference.cohort import Cohort
from hivdash.inference.proposal import Proposal

CHAIN_COUNT = 2
MAX_RHAT = 1.05
MIN_ESS = 100.0
_SWEEPS_PER_BLOCK = 100  # block means give the effective sample size
_MIN_BLOCKS, _MAX_BLOCKS = 16, 64
_DIAGNOSTIC_QUANTILE = 0.1  # the share of participants whose diagnostics are worse than those reported


class ChainSummary(NamedTuple):
    """Posterior moments in standardised coordinates, with the chains' convergence diagnostics."""

    mean: Array  # (5, participants)
    covariance: Array  # (5, 5, participants)
    rhat: float
    ess: float

    @property
    def converged(self) -> bool:
        return self.rhat <= MAX_RHAT and self.ess >= MIN_ESS


def compute_gaussian_kld(mean: Array, covariance: Array) -> Array:
    """Return KL(Normal(`mean`, `covariance`) || standard normal) in nats: equation 15 of 2017, signs corrected."""
    second_moment = np.einsum("ii...->...", covariance) + (mean**2).sum(axis=0)
    return 0.5 * (second_moment - len(mean)) - compute_log_determinant(compute_cholesky(covariance))


def compute_limiting_kld(draws: importance_sampling.PosteriorDraws) -> Array:
    """Return the limit of the chains' Gaussian KLD in nats, computed much faster from importance `draws`."""
    mean = draws.compute_mean(draws.x.astype(np.float64))
    offsets = draws.x - mean[:, None]
    covariance = np.einsum("imt,jmt->ijt", offsets * draws.weights, offsets)
    return compute_gaussian_kld(mean, covariance + 1e-9 * np.eye(5)[:, :, None])


class _GibbsSampler:
    """The state of every chain, (5, CHAIN_COUNT, participants), for the readings of `cohort` on `days`."""

    def __init__(self, cohort: Cohort, days: Sequence[int]) -> None:
        observations = cohort.simulate_observations(days)
        self._rng = np.random.default_rng(cohort.seed)
        self._proposal = Proposal(observations, cohort.x[:, None])
        points = cohort.summarise_posteriors(
            observations, lambda draws: draws.resample(64), importance_sampling.EXTENDED_ROUNDS
        )
        ridge_coordinates = points.copy()
        ridge_coordinates[0] = self._proposal.fill_first_coordinate(points, points[0, :0])[1]
        offsets = ridge_coordinates - ridge_coordinates.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(np.einsum("imt,jmt->tij", offsets, offsets) / 63)
        self._axes = (axes * np.sqrt(variances.clip(1e-8))[:, None]).T[:, :, None].astype(np.float32)
        self._step_sizes = np.full((5, 1, len(observations)), 2.4, np.float32)
        self._state = ridge_coordinates[:, 16 :: 64 // CHAIN_COUNT].copy()
        self._x, self._log_posterior = self._evaluate_state(self._state)

    def _evaluate_state(self, state: Array) -> tuple[Array, Array]:
        """Return x and the unnormalised log posterior for `state`, whose first row is the residual from the ridge."""
        x = state.copy()
        log_likelihood, _ = self._proposal.fill_first_coordinate(x, state[0])
        return x, log_likelihood - 0.5 * np.einsum("ict,ict->ct", x, x)

    def run_block(self, tune: bool = False) -> Array:
        """Run one block and return x, (sweeps, 5, CHAIN_COUNT, participants). `tune` adapts the step sizes."""
        trace = np.empty((_SWEEPS_PER_BLOCK, *self._x.shape))
        for sweep in range(_SWEEPS_PER_BLOCK):
            jumps = self._rng.standard_normal(self._x.shape, np.float32) * self._step_sizes
            acceptance_margins = self._rng.standard_exponential(self._x.shape, np.float32)
            for axis in range(5):
                state = self._state + self._axes[axis] * jumps[axis]
                x, log_posterior = self._evaluate_state(state)
                accept = log_posterior + acceptance_margins[axis] > self._log_posterior
                self._state, self._x = np.where(accept, state, self._state), np.where(accept, x, self._x)
                self._log_posterior = np.where(accept, log_posterior, self._log_posterior)
                if tune:
                    self._step_sizes[axis] *= np.exp(0.1 * (accept.mean(axis=0) - 0.4))
            trace[sweep] = self._x
        return trace


def run_chains(cohort: Cohort, days: Sequence[int]) -> ChainSummary:
    """Run the chains of `cohort` on `days` until they converge, or for _MAX_BLOCKS blocks."""
    sampler = _GibbsSampler(cohort, days)
    sampler.run_block(tune=True)
    means, second_moments = [], []
    while True:
        trace = sampler.run_block()
        means.append(trace.mean(axis=0))
        second_moments.append(np.einsum("sict,sjct->ijt", trace, trace) / (_SWEEPS_PER_BLOCK * CHAIN_COUNT))
        if len(means) >= _MIN_BLOCKS and len(means) % 2 == 0:
            chains = _compute_diagnostics(np.array(means), np.mean(second_moments, axis=0))
            if chains.converged or len(means) >= _MAX_BLOCKS:
                return chains


def _compute_diagnostics(means: Array, second_moments: Array) -> ChainSummary:
    """Return the moments, split R-hat and batch-means effective sample size, by each participant's worst parameter.

    `means` is (blocks, 5, CHAIN_COUNT, participants), and `second_moments` is (5, 5, participants).
    """
    mean = means.mean(axis=(0, 2))
    covariance = second_moments - mean[:, None] * mean + 1e-9 * np.eye(5)[:, :, None]
    total_variance = np.einsum("iit->it", covariance)
    half_means = means.reshape(2, -1, *means.shape[1:]).mean(axis=1)
    within_variance = np.maximum(total_variance - half_means.var(axis=(0, 2)), 1e-12)
    rhat = np.sqrt(1 + half_means.var(axis=(0, 2), ddof=1) / within_variance).max(axis=0)
    ess = (len(means) * CHAIN_COUNT * total_variance / means.var(axis=(0, 2), ddof=1).clip(1e-12)).min(axis=0)
    return ChainSummary(
        mean,
        covariance,
        float(np.quantile(rhat, 1 - _DIAGNOSTIC_QUANTILE)),
        float(np.quantile(ess, _DIAGNOSTIC_QUANTILE)),
    )

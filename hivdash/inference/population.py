"""A normal population fitted to participants whose own values are uncertain, by expectation-maximisation.

Coordinates are standardised by the initial prior, so the fit shrinks toward the standard normal. For mean m,
covariance S and v degrees of freedom, the log prior is -(COVARIANCE_WEIGHT (ln det S + tr S^-1) + MEAN_WEIGHT v
sum(ln(1 + m^2 / v))) / 2.
"""

from typing import NamedTuple

import numpy as np

from hivdash.core.arrays import Array, compute_shifted_exp

MEAN_WEIGHT = 2.0
COVARIANCE_WEIGHT = 4.0
"""The number of participants that the prior counts as, for the mean and for the covariance."""
# heavy tails, so that shrinkage vanishes where the data clearly disagree
_MEAN_PRIOR_DEGREES_OF_FREEDOM = 2.0


class WeightedSamples(NamedTuple):
    """Each participant's likelihood as weighted points: sum(exp(log_weights) f(points)) integrates it against f.

    `points` is (dimensions, points, participants), and `log_weights` is (points, participants).
    """

    points: Array
    log_weights: Array


class Normal(NamedTuple):
    """A multivariate normal population in standardised coordinates."""

    mean: Array
    covariance: Array

    @classmethod
    def standard(cls, dimension_count: int) -> Normal:
        return cls(np.zeros(dimension_count), np.eye(dimension_count))

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density at `points`, (dimensions, ...)."""
        lower = np.linalg.cholesky(self.covariance)
        whiten = np.linalg.inv(lower)
        scores = whiten.astype(points.dtype) @ points.reshape(len(lower), -1)
        scores -= (whiten @ self.mean).astype(points.dtype)[:, None]
        constant = float(np.log(np.diag(lower) * np.sqrt(2 * np.pi)).sum())
        return -0.5 * np.einsum("in,in->n", scores, scores).reshape(points.shape[1:]) - constant

    def compute_log_prior(self) -> float:
        """Return the penalty that `take_em_step` adds to the log likelihood."""
        covariance_penalty = np.linalg.slogdet(self.covariance)[1] + np.trace(np.linalg.inv(self.covariance))
        return -0.5 * (
            COVARIANCE_WEIGHT * covariance_penalty
            + MEAN_WEIGHT
            * _MEAN_PRIOR_DEGREES_OF_FREEDOM
            * np.log1p(self.mean**2 / _MEAN_PRIOR_DEGREES_OF_FREEDOM).sum()
        )

    def compute_posterior(self, samples: WeightedSamples) -> tuple[Array, Array]:
        """Return the posterior weights of `samples` under this population, and each participant's log evidence."""
        weights, max_log_weight = compute_shifted_exp(
            samples.log_weights + self.compute_log_density(samples.points)
        )
        total = weights.sum(axis=0)
        return weights / total, np.log(total, dtype=np.float64) + max_log_weight

    def take_em_step(self, samples: WeightedSamples, weights: Array, membership: Array) -> Normal:
        """Return the population after one EM step on `samples`.

        `weights` are from `compute_posterior`. `membership` is each participant's probability of belonging here.
        """
        dtype, dimension_count = samples.points.dtype, len(self.mean)
        offsets = samples.points.reshape(dimension_count, -1) - self.mean.astype(dtype)[:, None]
        weighted = offsets * (weights * np.where(membership > 1e-9, membership, 0).astype(dtype)).ravel()
        count, total, squares = membership.sum(), weighted.sum(axis=1), weighted @ offsets.T

        precision = np.linalg.inv(self.covariance)
        shrinkage = (
            MEAN_WEIGHT * _MEAN_PRIOR_DEGREES_OF_FREEDOM / (_MEAN_PRIOR_DEGREES_OF_FREEDOM + self.mean**2)
        )
        step = np.linalg.solve(
            count * precision + np.diag(shrinkage), precision @ total - shrinkage * self.mean
        )
        squares = squares - np.outer(step, total) - np.outer(total, step) + count * np.outer(step, step)
        covariance = ((squares + squares.T) / 2 + COVARIANCE_WEIGHT * np.eye(dimension_count)) / (
            count + COVARIANCE_WEIGHT
        )
        return Normal(self.mean + step, covariance)


def average_normals(normals: list[Normal]) -> Normal:
    """Return the normal whose mean and covariance are the averages of those of `normals`."""
    return Normal(*(np.mean(moments, axis=0) for moments in zip(*normals, strict=True)))

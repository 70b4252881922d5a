"""Poisson and binomial quantiles of normal noise, so that the same noise gives nearby counts at nearby means.

The count is the smallest k with P(K <= k) >= ndtr(noise).
"""

import numpy as np
from scipy.special import ndtr

from hivdash.core.arrays import Array

# Above this mean, a Cornish-Fisher expansion puts every cumulative probability within 0.001.
_MAX_SUMMED_MEAN = 12.0
_TERMS_PER_BLOCK = 6  # terms summed between removals of the finished counts


def compute_count_quantile(mean: Array, noise: Array, trial_count: float = np.inf) -> Array:
    """Return the binomial count at the quantile ndtr(`noise`), or the Poisson count if `trial_count` is infinite.

    `mean` is at most `trial_count` / 2. SciPy's `ppf` gives the same counts, but takes longer than a whole estimate.
    """
    counts, is_small = np.empty(mean.shape), mean < _MAX_SUMMED_MEAN
    for mask, compute_quantile in ((is_small, _sum_to_quantile), (~is_small, _approximate_quantile)):
        index = np.flatnonzero(mask)
        counts.ravel()[index] = compute_quantile(mean.take(index), noise.take(index), trial_count)
    return counts


def _approximate_quantile(mean: Array, noise: Array, trial_count: float) -> Array:
    """Return the quantile by a second-order Cornish-Fisher expansion, with p = `mean` / `trial_count`."""
    p = mean / trial_count
    skew = 1 - 2 * p
    sd = np.sqrt(mean * (1 - p))
    second_order = noise * ((1 - 6 * p * (1 - p)) * (noise**2 - 3) / 24 - skew**2 * (2 * noise**2 - 5) / 36)
    counts = np.rint(mean + sd * noise + skew * (noise**2 - 1) / 6 + (second_order - noise / 24) / sd)
    return counts.clip(0, trial_count)


def _sum_to_quantile(mean: Array, noise: Array, trial_count: float) -> Array:
    """Return the quantile by summing the probability mass function, with p = `mean` / `trial_count`."""
    p = mean / trial_count
    mass = np.exp(-mean if np.isinf(trial_count) else trial_count * np.log1p(-p))
    remainder, ratio = ndtr(noise) - mass, mean / (1 - p)
    counts, index = np.zeros(len(mean)), np.arange(len(mean))
    for block_start in range(1, 60, _TERMS_PER_BLOCK):
        unfinished = np.flatnonzero(remainder > 0)
        if not len(unfinished):
            break
        index, mass, remainder, ratio = (
            index[unfinished],
            mass[unfinished],
            remainder[unfinished],
            ratio[unfinished],
        )
        increments = np.zeros(len(index), np.uint8)
        for count in range(block_start, block_start + _TERMS_PER_BLOCK):
            increments += remainder > 0
            mass *= ratio
            mass *= (1 - (count - 1) / trial_count) / count
            remainder -= mass
        counts[index] += increments
    return counts

"""Fisher's one-sided exact test within strata of attendance, for many trials at once.

Given each stratum's margins, its number of intensified responders is hypergeometric. The statistic is their sum,
as in the exact Cochran-Mantel-Haenszel test, and its distribution is their convolution.
"""

import numpy as np
from scipy.special import gammaln

from hivdash.core.arrays import Array

STRATUM_COUNT = 3


def assign_strata(missed_counts: Array) -> Array:
    """Return each participant's stratum: 0, 1 or 2 for no, one or more missed visits."""
    return np.minimum(missed_counts, STRATUM_COUNT - 1)


def compute_fisher_p_values(calls: Array, strata: Array, intensified_count: int) -> Array:
    """Return each trial's probability of at least its number of intensified responders, if the arm has no effect.

    `calls` (1 for a responder) and `strata` are (participants, trials), with the `intensified_count` first.
    """
    is_responder = calls > 0
    pmf = np.ones((1, calls.shape[1]))
    log_factorials = gammaln(np.arange(len(calls) + 1) + 1.0)

    def compute_log_binomial(total: Array, subset_size: Array) -> Array:
        clipped = subset_size.clip(0, total)
        value = log_factorials[total] - log_factorials[clipped] - log_factorials[total - clipped]
        return np.where(subset_size == clipped, value, -np.inf)

    for stratum in range(strata.max(initial=0) + 1):
        members = strata == stratum
        size, responders, intensified = (
            mask.sum(axis=0) for mask in (members, members & is_responder, members[:intensified_count])
        )
        counts = np.arange(np.minimum(responders, intensified).max() + 1)[:, None]
        log_combinations = compute_log_binomial(responders, counts) + compute_log_binomial(
            size - responders, intensified - counts
        )
        pmf = _convolve_columns(pmf, np.exp(log_combinations - compute_log_binomial(size, intensified)))
    observed = is_responder[:intensified_count].sum(axis=0)
    return np.minimum((pmf * (np.arange(len(pmf))[:, None] >= observed)).sum(axis=0), 1)


def _convolve_columns(first: Array, second: Array) -> Array:
    """Return the convolution of each column of `first` with the same column of `second`."""
    shorter, longer = sorted((first, second), key=len)
    result = np.zeros((len(first) + len(second) - 1, first.shape[1]))
    for shift, row in enumerate(shorter):
        result[shift : shift + len(longer)] += row * longer
    return result

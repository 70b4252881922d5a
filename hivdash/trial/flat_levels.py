"""The distribution of the 2-LTR level of flat participants, who do not respond."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hivdash.core.arrays import Array, LookupTable
from hivdash.inference.random_streams import Stream, generate_cohort_noise
from hivdash.model.prior import Prior

_PATIENT_COUNT = 4096
_MAX_NORMAL_SCORE = 5  # SDs from the median
_POINTS_PER_SD = 16


class LevelDistribution:
    """A distribution of ln(circles per million PBMC), given by its values at the standard normal SCORES."""

    SCORES = np.linspace(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE, 2 * _MAX_NORMAL_SCORE * _POINTS_PER_SD + 1)

    def __init__(self, log_c: Array) -> None:
        self._lookup = LookupTable(log_c)

    def __call__(self, score: Array) -> Array:
        """Return the log level at each normal `score`."""
        return self._lookup((score + _MAX_NORMAL_SCORE) * _POINTS_PER_SD)


class FlatBaseline(NamedTuple):
    """Flat participants' circles per million PBMC: the prior's baseline, with another median or log SD if given."""

    median: float | None = None
    sd: float | None = None


@lru_cache(maxsize=32)
def build_flat_distribution(prior: Prior, flat: FlatBaseline) -> LevelDistribution:
    """Return the baseline distribution of `prior`, with the overrides in `flat`.

    The baseline is nearly lognormal, so its log is fitted as a cubic polynomial in the normal score.
    """
    baselines = prior.compute_log_concentration(
        generate_cohort_noise(0, Stream.MODEL, _PATIENT_COUNT, 0, 1).patients, np.zeros(1)
    )
    cubic = np.polynomial.Polynomial.fit(
        ndtri((np.arange(_PATIENT_COUNT) + 0.5) / _PATIENT_COUNT), np.sort(baselines), 3
    )
    scores = LevelDistribution.SCORES
    spread = np.maximum.accumulate(cubic(scores) - cubic(0.0)) if flat.sd is None else flat.sd * scores
    return LevelDistribution(spread + (cubic(0.0) if flat.median is None else np.log(flat.median)))

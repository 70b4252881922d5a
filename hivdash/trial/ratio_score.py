"""The ratio test's score: a participant's level in the first two weeks over her level before the dose."""

import numpy as np

from hivdash.core.arrays import Array
from hivdash.trial.samples import Samples

LAST_DAY = 14
ADDED_COPIES = 0.5


def is_ratio_day(days: Array) -> Array:
    """Return whether each of `days` is after the dose and no later than LAST_DAY."""
    return (days > 0) & (days <= LAST_DAY)


def _select_windows(samples: Samples) -> tuple[Array, Array]:
    """Return which samples are before the dose, and which on days 1 to LAST_DAY."""
    return samples.drawn & (samples.days <= 0), samples.drawn & is_ratio_day(samples.days)


def has_ratio_readings(samples: Samples) -> Array:
    """Return whether each participant has both a baseline and a reading on days 1 to LAST_DAY."""
    before, after = _select_windows(samples)
    return before.any(axis=0) & after.any(axis=0)


def compute_ratio_scores(samples: Samples) -> Array:
    """Return ln(mean copies on days 1 to 14 + 0.5) - ln(mean copies before the dose + 0.5), or 0 without both.

    Where the cells differ between `samples`, both means are scaled to the participant's average sample.
    """
    before, after = _select_windows(samples)
    has_readings = has_ratio_readings(samples)

    def sum_visits(values: Array, visits: Array) -> Array:
        return np.where(has_readings, (values * visits).sum(axis=0), 1)

    in_either_window = before | after
    average_cells = sum_visits(samples.million_cells, in_either_window) / sum_visits(
        np.ones(1), in_either_window
    )
    level_after, level_before = (
        sum_visits(samples.copies, visits) / sum_visits(samples.million_cells, visits)
        for visits in (after, before)
    )
    return np.log(
        (level_after * average_cells + ADDED_COPIES) / (level_before * average_cells + ADDED_COPIES)
    )

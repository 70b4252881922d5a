"""Readings as levels to plot, and the days on which fitted curves are drawn beside them."""

from typing import NamedTuple

import numpy as np

from hivdash.core.arrays import Array
from hivdash.lab_files.readings import Reading
from hivdash.model.assays import Assay

_CURVE_DAY_COUNT = 48


class ReadingPoint(NamedTuple):
    """A reading as a level to plot.

    Attributes
    ----------
    day : float
        Days since the first dose.
    level : float
        Copies per million cells, or the limit if `below`.
    below : bool
        Whether the reading is only known to be below `level`.
    doubted : bool
        Whether the reading is more likely wrong than right, and so has almost no weight in a pilot fit.
    """

    day: float
    level: float
    below: bool
    doubted: bool = False


def compute_curve_days(visit_days: Array) -> Array:
    """Return the days on which to evaluate curves over `visit_days`, densest just after the dose."""
    first_day, last_day = min(visit_days.min(), 0), max(visit_days.max(), 1)
    return np.unique(np.append(first_day, last_day * np.linspace(0, 1, _CURVE_DAY_COUNT) ** 2.5))


def to_reading_point(reading: Reading, assay: Assay) -> ReadingPoint:
    """Convert `reading` to copies per million cells. `assay` gives the cells if a droplet count states none."""
    level = reading.value
    if reading.droplets:
        copies = assay.replace(droplets=reading.droplets).to_copies(np.array(reading.value))
        level = float(copies) / (reading.million_cells or assay.million_cells)
    return ReadingPoint(reading.day, level, reading.below)

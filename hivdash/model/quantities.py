"""Clinical quantities derived from a responder's parameters, in natural units."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from hivdash.core.arrays import Array
from hivdash.model.kinetics import LOG_LIMIT, PROBIT_LIMIT, ConcentrationCurve
from hivdash.model.schedule import LAST_DAY


class Quantity(NamedTuple):
    """The display label and unit of a quantity."""

    label: str
    unit: str


QUANTITIES = {
    "peak": Quantity("Peak 2-LTR level", "per million PBMC"),
    "baseline": Quantity("Baseline 2-LTR level", "per million PBMC"),
    "half_life": Quantity("2-LTR half-life", "days"),
    "eta": Quantity("Drug effect (η)", "share of infections blocked"),
    "one_minus_r": Quantity("Ongoing replication, as 1 − R", "smaller is stronger"),
    "amplitude": Quantity("Response size, A / (1 − R)", "per million PBMC"),
    "a": Quantity("Production (A)", "per million PBMC"),
    "phi": Quantity("Circle formation without drug (φ)", "relative to with it"),
}
PARAMETER_QUANTITIES = ("a", "phi", "one_minus_r", "eta", "half_life")
"""The quantity that shows each of the five parameters."""


def compute_curve_peak(curve: ConcentrationCurve) -> tuple[Array, Array]:
    """Return the day on which `curve` is highest, up to LAST_DAY, and ln(c / A) on that day."""
    day = np.fmin(curve.compute_peak_day(), LAST_DAY)
    return day, np.maximum(curve.compute_log_level(day), np.log(curve.start))


def compute_log_peak(z: Array, death_rate: float) -> Array:
    """Return ln of the highest level that patients `z` reach, in circles per million PBMC."""
    return z[0] + compute_curve_peak(ConcentrationCurve.from_parameters(z, death_rate))[1]


def compute_log_quantities(z: Array, death_rate: float) -> Array:
    """Return the logs of QUANTITIES, along the first axis, for patients `z`, (5, ...)."""
    z = z.clip(-LOG_LIMIT, LOG_LIMIT)
    log_one_minus_r = np.log(ndtr(-z[2].clip(-PROBIT_LIMIT, PROBIT_LIMIT)))
    log_half_life = np.log(np.log(2)) - z[4]
    log_eta = np.log(ndtr(z[3].clip(-PROBIT_LIMIT, PROBIT_LIMIT)))
    return np.stack(
        [
            compute_log_peak(z, death_rate),
            z[0] + z[1] - log_one_minus_r,
            log_half_life,
            log_eta,
            log_one_minus_r,
            z[0] - log_one_minus_r,
            z[0],
            z[1],
        ]
    )

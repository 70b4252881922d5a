"""A prior expressed as five clinical features that determine a responder's curve, each with its range."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hivdash.core.arrays import Array
from hivdash.core.sobol import SOBOL_BITS, generate_sobol_integers
from hivdash.model.kinetics import ConcentrationCurve
from hivdash.model.prior import Prior, to_prior
from hivdash.model.quantities import Quantity, compute_curve_peak
from hivdash.model.schedule import LAST_DAY

RESPONSE_FEATURES = {
    "baseline": Quantity("Baseline", "per million PBMC"),
    "fold_rise": Quantity("Rise", "times baseline"),
    "peak_day": Quantity("Peak day", "days after the first dose"),
    "fall": Quantity("Fall", "half-life in days"),
    "late_level": Quantity("Late level", "times baseline"),
}
_RANGE_QUANTILES = (0.025, 0.975)
_PATIENT_COUNT = 8192
_CHART_PATIENT_COUNT = 1024  # enough for a chart
_PEAK_TOLERANCE = 1e-6  # a peak this close to the baseline or the late level is not one


class Span(NamedTuple):
    """The typical value and 95% range of one response feature, in that feature's unit.

    Attributes
    ----------
    typical : float
        The median patient's value.
    low, high : float
        The ends of the range that holds 95% of the prior's patients.
    """

    typical: float
    low: float
    high: float


class Response(NamedTuple):
    """The features of responders' 2-LTR curves, each with `typical`, `low` and `high`.

    The peak is the highest level up to day 730. So a curve that never rises has a `fold_rise` of 1 on a `peak_day`
    of 0, and one that never declines has a `peak_day` of 730.

    Attributes
    ----------
    baseline : Span
        Circles per million PBMC before the first dose.
    fold_rise : Span
        The peak, as a multiple of the patient's own baseline.
    peak_day : Span
        Days from the first dose to the peak.
    fall : Span
        The half-life, in days, with which the curve settles.
    late_level : Span
        The level at which it settles, as a multiple of the patient's own baseline.
    """

    baseline: Span
    fold_rise: Span
    peak_day: Span
    fall: Span
    late_level: Span

    @property
    def has_rise(self) -> bool:
        """Whether the median patient's circles rise above the baseline."""
        return self.fold_rise.typical > 1 + _PEAK_TOLERANCE

    @property
    def has_peak(self) -> bool:
        """Whether the median patient's circles rise and then fall."""
        has_fall = self.fold_rise.typical > self.late_level.typical * (1 + _PEAK_TOLERANCE)
        return self.has_rise and has_fall and self.peak_day.typical < LAST_DAY


def response(prior: Prior | None = None) -> Response:
    """Return the baseline, fold rise, peak day, fall and late level that a prior assumes.

    Parameters
    ----------
    prior : Prior or None, default None
        The prior to read. None is the default prior.

    Returns
    -------
    Response
        `baseline` (per million PBMC), `fold_rise` (times baseline), `peak_day`, `fall` (a half-life in days) and
        `late_level` (times baseline), each with `typical`, `low` and `high`.

    Raises
    ------
    InputError
        If `prior` is neither a `Prior` nor None.
    """
    return _compute_response(to_prior(prior))


@lru_cache(maxsize=64)
def _compute_response(prior: Prior) -> Response:
    typical = compute_features(prior.mean[:, None], prior.death_rate)[:, 0]
    patients = compute_features(prior.to_z(_generate_standard_patients()), prior.death_rate)
    low, high = np.quantile(patients, _RANGE_QUANTILES, axis=1)
    return Response(*(Span(*span) for span in np.column_stack([typical, low, high]).tolist()))


def compute_features(z: Array, death_rate: float) -> Array:
    """Return the values of RESPONSE_FEATURES, along the first axis, for patients `z`, (5, ...)."""
    curve = ConcentrationCurve.from_parameters(z, death_rate)
    day, log_level = compute_curve_peak(curve)
    fold_rise = np.exp(log_level - np.log(curve.start))
    return np.stack(
        [np.exp(z[0]) * curve.start, fold_rise, day, curve.fall_half_life, curve.end / curve.start]
    )


def compute_level_quantiles(prior: Prior, days: Array, probabilities: Array) -> Array:
    """Return the quantiles of circles per million PBMC under `prior`, shape (`probabilities`, `days`)."""
    log_levels = prior.compute_log_concentration(
        _generate_standard_patients()[:, None, :_CHART_PATIENT_COUNT], days[:, None]
    )
    return np.exp(np.quantile(log_levels, probabilities, axis=1))


@cache
def _generate_standard_patients() -> Array:
    """Return standard normal Sobol points, (5, _PATIENT_COUNT)."""
    return ndtri(generate_sobol_integers(5, _PATIENT_COUNT) / 2**SOBOL_BITS + 0.5 / _PATIENT_COUNT)

"""2-LTR circles after an integrase inhibitor is added on day 0 (Cannon et al. 2017, equation 1).

Solved from steady state, the circles per million PBMC on day t >= 0 are

    g    = 1 - (1 - eta) R        lam   = death_rate g
    c_0  = A phi / (1 - R)        c_inf = A (phi + eta - phi eta) / g
    c(t) = c_inf + (c_0 - c_inf) e^(-delta t)
           + c_inf delta eta R / (1 - R) (e^(-delta t) - e^(-lam t)) / (lam - delta)

A patient is z = (ln A, ln phi, probit R, probit eta, ln delta), along the first axis of an array.
Results keep the precision of z: the estimators pass float32 for speed.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, log_ndtr, ndtr, ndtri

from hivdash.core.arrays import Array, LookupTable, clamp_min

PROBIT_LIMIT = 8.0
LOG_LIMIT = 25.0
_STEPS_PER_PROBIT = 64
_LOG_NDTR = LookupTable(
    log_ndtr(np.linspace(-PROBIT_LIMIT, PROBIT_LIMIT, int(2 * PROBIT_LIMIT * _STEPS_PER_PROBIT) + 1))
)


def _to_probability(probit: Array) -> Array:
    if probit.dtype == np.float32:  # scipy's ndtr would take a third of an estimate's time
        return np.exp(
            _LOG_NDTR((probit.clip(-PROBIT_LIMIT, PROBIT_LIMIT) + PROBIT_LIMIT) * _STEPS_PER_PROBIT)
        )
    return ndtr(probit.clip(-PROBIT_LIMIT, PROBIT_LIMIT))


def _compute_clipped_exp(log_value: Array) -> Array:
    return np.exp(log_value.clip(-LOG_LIMIT, LOG_LIMIT))


class ConcentrationCurve(NamedTuple):
    """A trajectory per unit of A: it relaxes from `start` to `end`, plus a transient of initial slope `rise`.

    `circle_decay` is delta and `cell_decay` is lam, both per day.
    """

    start: Array
    end: Array
    rise: Array
    circle_decay: Array
    cell_decay: Array

    @classmethod
    def from_parameters(cls, z: Array, death_rate: float) -> ConcentrationCurve:
        """Build the curves of patients `z`, (5, ...), with the infected cells' `death_rate` per day."""
        phi, delta = _compute_clipped_exp(z[1]), _compute_clipped_exp(z[4])
        # 1 - R is tiny, so it is never computed by subtraction.
        one_minus_r, eta = _to_probability(-z[2]), _to_probability(z[3])
        blocked_fraction = eta * (1 - one_minus_r)
        g = one_minus_r + blocked_fraction
        end = (eta + phi * (1 - eta)) / g
        return cls(
            phi / one_minus_r, end, end * delta * blocked_fraction / one_minus_r, delta, death_rate * g
        )

    @property
    def fall_half_life(self) -> Array:
        """The half-life, in days, with which the curve settles: that of the slower of its two rates."""
        return np.log(2) / np.minimum(self.circle_decay, self.cell_decay)

    def compute_peak_day(self) -> Array:
        """Return the day of the curve's maximum: 0 if it never rises, and infinity if it never declines."""
        slope = np.maximum(self.rise + self.circle_decay * (self.end - self.start), 0)
        with np.errstate(all="ignore"):
            equal_rates_day = slope / self.rise / self.cell_decay  # if both rates were equal
            gap = equal_rates_day * (self.circle_decay - self.cell_decay)
            return equal_rates_day * np.where(gap == 0, 1, np.log1p(np.maximum(gap, -1)) / gap)

    def compute_log_level(self, days: Array) -> Array:
        """Return ln(c / A) on `days`, which broadcast against the patients."""
        delta = self.circle_decay
        # Equal rates are a removable singularity: hold them a rounding error's square root apart.
        gap = self.cell_decay - delta
        gap = np.copysign(np.maximum(np.abs(gap), delta * np.sqrt(np.finfo(delta.dtype).eps)), gap)
        negated_days = -np.maximum(days, 0)
        circles = np.exp(negated_days * delta)
        transient = negated_days * (delta + gap)
        np.exp(transient, out=transient)
        np.subtract(circles, transient, out=transient)
        transient *= self.rise / gap
        level = 1 - circles
        level *= self.end
        level += transient
        circles *= self.start
        level += circles
        return np.log(clamp_min(level, 1e-30), out=level)


def compute_log_concentration(z: Array, days: Array, death_rate: float) -> Array:
    """Return ln(circles per million PBMC) on `days`, broadcast against `z[0]`. Before day 0 it is the baseline."""
    return ConcentrationCurve.from_parameters(z, death_rate).compute_log_level(days) + z[0]


def compute_rise_shape(elapsed_days: Array, first_rate: Array, second_rate: Array) -> Array:
    """Return |e^(-first_rate t) - e^(-second_rate t)| at t = `elapsed_days`, scaled to a peak of 1.

    It is 0 up to day 0. The rates are per day and must differ, and the three arguments broadcast.
    """
    slower, gap = np.minimum(first_rate, second_rate), np.abs(first_rate - second_rate)
    elapsed, peak_day = np.maximum(elapsed_days, 0), np.log1p(gap / slower) / gap
    height, peak = (t * np.exp(-slower * t) * exprel(-gap * t) for t in (elapsed, peak_day))
    return height / peak


def compute_twin(z: Array, death_rate: float) -> Array:
    """Return the other patient with exactly the same trajectory as `z`, or NaN where there is none.

    The curve is a sum of two exponentials, and readings cannot identify which rate belongs to the circles and which
    to the infected cells. So a posterior can have two modes, and this maps one to the other.
    """
    start, end, rise, delta, lam = ConcentrationCurve.from_parameters(z, death_rate)
    slope = rise + delta * (end - start)
    g = delta / death_rate
    with np.errstate(all="ignore"):
        one_minus_r = g * end / (start + slope / lam)
        eta = (g - one_minus_r) / (1 - one_minus_r)
        ratio = start + slope / (lam * eta)
        twin_z = np.stack(
            [
                z[0] + np.log(ratio * one_minus_r),
                np.log(start / ratio),
                -ndtri(one_minus_r),
                ndtri(eta),
                np.log(lam),
            ]
        )
    return np.where(np.isfinite(twin_z).all(axis=0), twin_z, np.nan)


def to_z(natural: Array) -> Array:
    """Convert `natural` = (A, phi, R, eta, delta), along the first axis, to z."""
    a, phi, r, eta, delta = natural
    return np.stack([np.log(a), np.log(phi), ndtri(r), ndtri(eta), np.log(delta)])


def to_natural(z: Array) -> Array:
    """Convert `z` to (A, phi, R, eta, delta), along the first axis."""
    return np.stack([np.exp(z[0]), np.exp(z[1]), ndtr(z[2]), ndtr(z[3]), np.exp(z[4])])

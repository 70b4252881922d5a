"""The prior distribution of responders' parameters, and its presets."""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import field_validator

from hivdash.core.arrays import Array
from hivdash.core.errors import FieldError, InputError, ItemName
from hivdash.core.validation import InputModel, require_float, validate_float
from hivdash.model import kinetics

ParameterTuple = tuple[float, float, float, float, float]
PARAMETER_NAMES = ("A", "phi", "R", "eta", "delta")
MEDIAN_LIMITS = ((1e-5, 1e4), (1e-7, 1.0), (1e-3, 1 - 1e-9), (1e-4, 1 - 1e-4), (1e-4, 20.0))
SD_LIMITS = (1e-9, 4.0)
_MAX_ROUNDING_ERROR = 2e-4  # of ln c: below the noise of any reading

# Two per parameter, in the order of `Prior.compute_sigma_points`: the positive offsets, then the negative.
SIGMA_PATIENTS = (
    "Median patient",
    "High production",
    "High baseline",
    "Strong replication",
    "Strong drug effect",
    "Short half-life",
    "Low production",
    "Low baseline",
    "Weak replication",
    "Weak drug effect",
    "Long half-life",
)


def _validate_five_values(values: Any, name: str) -> list[Any]:
    """Return `values` as a list. Raise `InputError` for `name` unless there are five."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not isinstance(values, list | tuple) or len(values) != 5:
        raise InputError(f"{name} needs five values, in the order {', '.join(PARAMETER_NAMES)}.")
    return list(values)


class Prior(InputModel):
    """A normal distribution on z = (ln A, ln phi, probit R, probit eta, ln delta) of a responder.

    The defaults are a reconstruction: see docs/methods.md. Instances are immutable: `replace(**changes)` returns a
    changed copy.

    Parameters
    ----------
    median : sequence of 5 floats, default (0.25, 0.0012, 0.9992, 0.27, 0.48)
        Medians in natural units of A (production, per million PBMC; 1e-5 to 1e4), φ (circle formation without the
        drug, relative to with it; 1e-7 to 1), R (ongoing replication; 0.001 to 1 - 1e-9), η (drug effect; 0.0001 to
        0.9999) and δ (decay rate of circles, per day; 0.0001 to 20).
    sd : sequence of 5 floats, default (1.2, 0.3, 0.5, 0.8, 0.2)
        Standard deviations on the log or probit scale, in the same order; 1e-9 to 4.
    correlation : array_like of shape (5, 5) or None, default None
        Correlation matrix of z, symmetric and positive definite. None means independent parameters.
    death_rate : float, default 1.0
        Death rate of infected cells, per day; 0.01 to 20.

    Raises
    ------
    InputError
        If an argument has the wrong shape or is outside its range.
    """

    median: ParameterTuple = (0.25, 0.0012, 0.9992, 0.27, 0.48)
    sd: ParameterTuple = (1.2, 0.3, 0.5, 0.8, 0.2)
    correlation: (
        tuple[ParameterTuple, ParameterTuple, ParameterTuple, ParameterTuple, ParameterTuple] | None
    ) = None
    death_rate: Annotated[float, require_float("The infected-cell death rate (death_rate)", 0.01, 20)] = 1.0

    @field_validator("median", mode="before")
    @classmethod
    def _check_median(cls, values: Any) -> Any:
        triples = zip(_validate_five_values(values, "median"), PARAMETER_NAMES, MEDIAN_LIMITS, strict=True)
        return [validate_float(value, f"The median of {name}", *limits) for value, name, limits in triples]

    @field_validator("sd", mode="before")
    @classmethod
    def _check_sd(cls, values: Any) -> Any:
        pairs = zip(_validate_five_values(values, "sd"), PARAMETER_NAMES, strict=True)
        return [validate_float(value, f"The sd of {name}", *SD_LIMITS) for value, name in pairs]

    @field_validator("correlation", mode="before")
    @classmethod
    def _check_correlation(cls, rows: Any) -> Any:
        if rows is None:
            return None
        rows = [
            _validate_five_values(row, ItemName("Each row of correlation"))
            for row in _validate_five_values(rows, "correlation")
        ]
        matrix = np.array(
            [[validate_float(cell, "A correlation", -1 - 1e-9, 1 + 1e-9) for cell in row] for row in rows]
        )
        if not np.allclose(matrix, matrix.T) or not np.allclose(np.diag(matrix), 1):
            raise FieldError("correlation", "symmetric, with ones on its diagonal.")
        if np.linalg.eigvalsh(matrix)[0] < 1e-6:
            raise InputError(
                "These correlations cannot all hold at once (the matrix is not positive definite). "
                "Move the largest ones toward 0."
            )
        return None if np.array_equal(matrix, np.eye(5)) else matrix.tolist()

    @property
    def mean(self) -> Array:
        """The mean of z."""
        return _compute_moments(self).mean

    @property
    def covariance(self) -> Array:
        """The covariance of z."""
        return _compute_moments(self).covariance

    @property
    def factor(self) -> Array:
        """F in z = mean + F x, with x standard normal. It is upper triangular, so x[0] moves only ln A."""
        return _compute_moments(self).factor

    def to_z(self, x: Array) -> Array:
        """Convert standardised coordinates `x`, (5, ...), to z."""
        z = self.factor.astype(x.dtype) @ x.reshape(5, -1)
        z += self.mean.astype(x.dtype)[:, None]
        return z.reshape(x.shape)

    def to_x(self, z: Array) -> Array:
        """Convert `z`, (5, ...), to standardised coordinates."""
        return (_compute_moments(self).inverse @ (z.reshape(5, -1) - self.mean[:, None])).reshape(z.shape)

    def compute_sigma_points(self) -> Array:
        """Return z of the 11 sigma patients, (5, 11): the mean, and the mean ± sqrt(5) Cholesky columns."""
        offsets = np.sqrt(5) * np.linalg.cholesky(self.covariance)
        return self.mean[:, None] + np.hstack([np.zeros((5, 1)), offsets, -offsets])

    def promote_precision(self, x: Array) -> Array:
        """Return patients `x`, in double precision if single precision is inaccurate for this prior's curves."""
        return x if _is_single_precision_accurate(self) else x.astype(np.float64, copy=False)

    def compute_log_concentration(self, x: Array, days: Array) -> Array:
        """Return ln(circles per million PBMC) on `days` for patients `x` in standardised coordinates, (5, ...)."""
        promoted_x = self.promote_precision(x)
        log_c = kinetics.compute_log_concentration(self.to_z(promoted_x), days, self.death_rate)
        return log_c if promoted_x is x else log_c.astype(x.dtype)


@lru_cache(maxsize=64)
def _is_single_precision_accurate(prior: Prior) -> bool:
    """Return whether float32 curves of `prior` are within _MAX_ROUNDING_ERROR of float64 curves.

    Very slow decay makes a curve a small difference of exponentials, whose rounding error would act as a signal.
    """
    z = prior.to_z(np.random.default_rng(0).standard_normal((5, 256))).astype(np.float32)
    days = np.array([[1], [30]], np.float32)
    single, double = (
        kinetics.compute_log_concentration(patients, days, prior.death_rate)
        for patients in (z, z.astype(float))
    )
    return bool(np.quantile(np.abs(single - double), 0.99) < _MAX_ROUNDING_ERROR)


class _Moments(NamedTuple):
    """The mean and covariance of z, the covariance's upper triangular factor, and that factor's inverse."""

    mean: Array
    covariance: Array
    factor: Array
    inverse: Array


@lru_cache(maxsize=64)
def _compute_moments(prior: Prior) -> _Moments:
    """Return the moments of `prior` as cached, read-only arrays."""
    sd = np.array(prior.sd)
    correlation = np.eye(5) if prior.correlation is None else np.array(prior.correlation)
    upper = np.linalg.cholesky(correlation[::-1, ::-1])[::-1, ::-1]
    mean = kinetics.to_z(np.array(prior.median))
    moments = _Moments(mean, correlation * np.outer(sd, sd), sd[:, None] * upper, np.linalg.inv(upper) / sd)
    for array in moments:
        array.flags.writeable = False
    return moments


class Preset(NamedTuple):
    """A named prior, with the text that states its `origin`."""

    label: str
    prior: Prior
    origin: str


PRESETS = {
    "default": Preset(
        "Default",
        Prior(),
        "The default prior is a reconstruction: the papers do not print theirs, so it was fitted to Table 4"
        " of Cannon et al. 2018 and to a peak near day 3. Its 2-LTR half-life is 1.4 days.",
    ),
    "slow": Preset(
        "Slow decay",
        Prior(median=(0.87, 0.0012, 0.9992, 0.27, 0.024)),
        "The slow-decay prior is the reconstructed default with the 29-day half-life observed by Murray et"
        " al. 2012, and production set to give the baseline of 1.3 circles per million PBMC in Malatinkova et"
        " al. 2015.",
    ),
    "modest": Preset(
        "Modest rise",
        Prior(median=(5, 0.03, 0.97, 0.27, 0.48), sd=(1.2, 0.3, 0.1, 0.3, 0.2)),
        "The modest-rise prior is an assumption, not an estimate: circles rise about 5-fold from 5 per million"
        " PBMC and return.",
    ),
}


def to_prior(prior: Prior | None) -> Prior:
    """Return `prior`, or the default prior for None. Raise `InputError` for any other type."""
    if prior is None:
        return PRESETS["default"].prior
    if not isinstance(prior, Prior):
        raise InputError("prior must be a hivdash.Prior, or None for the default.")
    return prior

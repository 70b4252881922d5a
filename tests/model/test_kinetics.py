"""The closed-form kinetics, compared with an ODE solver and reference values."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import ndtr

from hivdash import Prior
from hivdash.model import kinetics
from hivdash.model.quantities import QUANTITIES, compute_log_quantities
from testkit import oracles

DAYS = np.array([0, 0.5, 1, 3, 7, 14, 56, 336.0])


def solve_ode(z, death_rate):
    """Integrate equation 1 of the 2017 paper for patient `z` from steady state, with k × y_e = A delta / R."""
    a, phi, _, eta, delta = kinetics.to_natural(z)
    one_minus_r = ndtr(-z[2])
    r, inflow = 1 - one_minus_r, a * delta / (1 - one_minus_r)

    def compute_derivatives(_, state):
        cells, circles = state
        production = (phi * (1 - eta) + eta) * r * death_rate * cells
        return [inflow - (one_minus_r + eta * r) * death_rate * cells, production - delta * circles]

    start = [inflow / (death_rate * one_minus_r), a * phi / one_minus_r]
    return solve_ivp(compute_derivatives, (0, DAYS[-1]), start, "LSODA", DAYS, rtol=1e-11, atol=1e-14).y[1]


def test_concentration_matches_reference_values():
    z = kinetics.to_z(np.array([0.5, 0.002, 0.998, 0.4, 0.47]))[:, None]
    curve = np.exp(kinetics.compute_log_concentration(z, np.array([0, 1, 3, 7, 14.0]), 1.0))
    assert curve == pytest.approx([0.5, 30.84837026, 38.65788032, 16.2132019, 2.03290529], rel=1e-8)


@pytest.mark.parametrize("relative_rate_gap", [None, 0.0, 1e-12, 1e-8, -1e-6, 1e-3])
def test_closed_form_matches_ode_solver_across_prior(relative_rate_gap):
    rng = np.random.default_rng(0)
    for z in Prior().to_z(1.3 * rng.standard_normal((5, 12))).T:
        death_rate = rng.uniform(0.3, 2)
        if relative_rate_gap is not None:
            lam = death_rate * (ndtr(-z[2]) + ndtr(z[3]) * ndtr(z[2]))
            z[4] = np.log(lam * (1 + relative_rate_gap))
        assert np.exp(kinetics.compute_log_concentration(z[:, None], DAYS, death_rate)) == pytest.approx(
            solve_ode(z, death_rate), rel=3e-6
        )


def test_single_precision_error_is_below_one_percent():
    x = np.random.default_rng(1).standard_normal((5, 5000))
    single_precision = Prior().compute_log_concentration(
        x.astype(np.float32), DAYS[:, None].astype(np.float32)
    )
    assert single_precision.dtype == np.float32
    assert np.abs(single_precision - np.log(oracles.compute_concentration(x, DAYS))).max() < 0.01


def test_concentration_before_day_0_equals_baseline():
    curve = kinetics.compute_log_concentration(
        Prior().compute_sigma_points(), np.array([[-30.0], [0.0]]), 1.0
    )
    assert np.array_equal(curve[0], curve[1])


def test_twin_has_different_parameters_and_same_curve():
    z = Prior().to_z(np.random.default_rng(2).standard_normal((5, 200)))
    twins = kinetics.compute_twin(z, 1.0)
    exists = np.isfinite(twins[0])
    assert exists.mean() > 0.9
    assert np.abs(twins - z)[:, exists].max(axis=0).min() > 1e-4
    first, second = (
        kinetics.compute_log_concentration(patients[:, exists], DAYS[:, None], 1.0) for patients in (z, twins)
    )
    assert first == pytest.approx(second, abs=1e-6)


def test_median_patient_quantities_match_expected_values():
    actual = dict(
        zip(QUANTITIES, np.exp(compute_log_quantities(Prior().mean[:, None], 1.0))[:, 0], strict=True)
    )
    peak = oracles.compute_concentration(np.zeros((5, 1)), np.linspace(0, 10, 1000)).max()
    expected = {
        "peak": peak,
        "baseline": 0.375,
        "half_life": np.log(2) / 0.48,
        "eta": 0.27,
        "one_minus_r": 0.0008,
    }
    assert actual == pytest.approx({**expected, "amplitude": 312.5, "a": 0.25, "phi": 0.0012}, rel=0.005)

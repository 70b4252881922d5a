"""The description, table and chart of the assumed response."""

import json

import numpy as np
import plotly.graph_objects as go
import pytest

from hivdash import Prior, with_response
from hivdash.reporting.response import (
    build_response_chart,
    build_response_table,
    describe_effect,
    describe_response_ranges,
)
from testkit import oracles
from testkit.legal import draw_legal_prior


def test_effect_description_matches_input_values():
    prior = with_response(baseline=5, fold_rise=8, peak_day=3, fall=4, late_level=1)
    assert describe_effect(prior) == (
        "a typical responder's 2-LTR circles rise 8-fold from 5 per million PBMC to a peak on day 3, then fall"
        " back to baseline with a half-life of 4 days"
    )
    assert "fall to 2 times baseline" in describe_effect(with_response(prior, late_level=2))
    assert "rise 1.04-fold" in describe_effect(with_response(prior, fold_rise=1.04))
    rows = build_response_table(with_response(prior, "high", baseline=80)).text_rows()
    assert [row[1] for row in rows] == ["5", "8", "3", "4", "1"]
    assert rows[0][3] == "80"


def test_effect_description_omits_peak_for_monotonic_curve():
    flat, increasing = Prior(median=(0.25, 1, 0.9, 0.27, 0.48)), Prior(median=(0.25, 0.001, 0.3, 0.5, 0.05))
    assert "do not rise" in describe_effect(flat)
    assert "day 0 means no rise" in describe_response_ranges(flat)
    assert "no peak" in describe_effect(increasing)
    assert "not turned down" in describe_response_ranges(increasing)
    assert "means" not in describe_response_ranges(Prior())


def test_response_text_preserves_typed_digits():
    prior = with_response(fold_rise=125.5)
    assert "rise 125.5-fold" in describe_effect(prior)
    assert build_response_table(prior).text_rows()[1][1] == "125.5"


def test_response_chart_matches_oracle_curve_and_band():
    outer_band, _, typical, markers = build_response_chart(Prior(), 365).figure["data"]
    days = np.maximum(typical["customdata"], 0)
    assert typical["y"] == pytest.approx(
        oracles.compute_concentration(np.zeros((5, 1)), days)[:, 0], rel=1e-3
    )
    assert markers["y"][1] == pytest.approx(max(typical["y"]), rel=0.01)
    levels = oracles.compute_concentration(np.random.default_rng(0).standard_normal((5, 4000)), days)
    upper, lower = np.reshape(outer_band["y"], (2, -1, 1))
    assert ((levels < upper) & (levels > lower[::-1])).mean(axis=1) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("seed", range(20))
def test_response_chart_and_description_are_finite_for_valid_priors(seed):
    prior = draw_legal_prior(np.random.default_rng(seed))
    assert go.Figure(json.loads(json.dumps(build_response_chart(prior, 365).figure, allow_nan=False))).data
    assert not {"nan", "inf"} & set(describe_effect(prior).replace("-", " ").split())

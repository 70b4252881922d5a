"""Charts, tables and the summary of a pilot fit."""

import plotly.graph_objects as go
import pytest

from hivdash.pilot import fit_pilot, read_upload
from hivdash.reporting import pilot as pilot_report
from hivdash.reporting.parts import Chart
from testkit.pilots import simulate_flat_pilot

PILOT_CSV = b"""id,arm,-7,0,2,7,14,28
<b>A</b>,active,1,ND,40,22,<5,1
=A+B,control,0,0,0,0,0,0
Erratic,active,900,0,5000,0,900,0
"""


@pytest.fixture(scope="module")
def fit():
    return fit_pilot(read_upload(PILOT_CSV, "pilot.csv"))


def test_pilot_charts_are_valid_figures(fit):
    parts = [*pilot_report.build_prior_parts(fit), pilot_report.build_participants_chart(fit, 1)]
    assert [len(go.Figure(part.figure).data) for part in parts if isinstance(part, Chart)] == [4, 2, 9]


def test_participant_names_are_escaped_in_labels_and_csv(fit):
    labels = [
        annotation["text"]
        for annotation in pilot_report.build_participants_chart(fit, 1).figure["layout"]["annotations"]
    ]
    assert labels[1] == "<b>&lt;b&gt;A&lt;/b&gt;</b><br>Responder: over 99%"
    assert "\n'=A+B,Control" in pilot_report.build_participants_table(fit).to_csv()


def test_poor_fit_is_ranked_first_with_outliers_marked(fit):
    name, finding, *_ = pilot_report.build_participants_table(fit).rows[0]
    assert name == "Erratic"
    assert finding.endswith("poor fit")
    assert "x" in pilot_report.build_participants_chart(fit, 1).figure["data"][2]["marker"]["symbol"]


@pytest.mark.slow
def test_fit_summary_reports_no_evidence_for_flat_pilot():
    flat_fit = fit_pilot(read_upload(simulate_flat_pilot(5, 0.7, (0, 7, 14, 56), 30).encode(), "flat.csv"))
    assert pilot_report.describe_fit(flat_fit).text.startswith("These data hold no convincing evidence")
    assert "assumes no drift or batch effect" in pilot_report.describe_fit(flat_fit).text


def test_fit_summary_omits_drift_assumption_with_controls(fit):
    assert pilot_report.describe_fit(fit).text.endswith(
        "Changes common to both arms are not counted as a response."
    )


def test_readings_table_distinguishes_non_detects_from_censored_values():
    rows = pilot_report.build_readings_table(read_upload(PILOT_CSV, "pilot.csv")).rows
    assert [row[3] for row in rows[:6]] == ["1", "not detected", "40", "22", "below 5", "1"]

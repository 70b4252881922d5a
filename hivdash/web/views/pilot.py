"""The view that fits a lab's pilot data, and adopts the fitted prior and responder share."""

from typing import Any
from urllib.parse import quote

import dash_mantine_components as dmc
from dash import ClientsideFunction, Input, Output, clientside_callback, html

from hivdash.core.validation import parse_model
from hivdash.design.schema import Design
from hivdash.design.selection import BOTH_ASSAY_FIELDS
from hivdash.jobs.tasks.pilot import FIT_TASK, PREVIEW_TASK, PilotTaskResult
from hivdash.lab_files.simulated_files import TEMPLATE, build_example_csv
from hivdash.model.assays import ASSAYS
from hivdash.model.assays.base import DEFAULT_VISIT_SD
from hivdash.reporting import pilot as figures
from hivdash.reporting.assumptions import get_prior_name
from hivdash.reporting.parts import Sentence
from hivdash.web import controls
from hivdash.web.job_panel import JobPanel
from hivdash.web.state.stores import register_store
from hivdash.web.view import View
from hivdash.web.views.findings import build_findings
from hivdash.web.views.upload import Upload

_UPLOAD = Upload("pilot", PREVIEW_TASK)
_PANEL = JobPanel(FIT_TASK, "Fit", auto=True)


def _build_fit_settings(design: Design) -> dict[str, Any]:
    """Return the fields of `design` that a fit reads, as they were before any fit was adopted.

    Starting from the adopted prior and visit variation would count the data twice.
    """
    assays = {assay.name: assay.replace(visit_sd=DEFAULT_VISIT_SD) for assay in design.assays}
    return BOTH_ASSAY_FIELDS.to_request(design.replace(prior=design.before_pilot or design.prior, **assays))


clientside_callback(
    ClientsideFunction("hivdash", "pilotAssay"),
    Output("pilot-assay", "value"),
    Output("pilot-assay", "disabled"),
    Input(_UPLOAD.ready, "data", allow_optional=True),
    Input(register_store("pilot-header-assay", lambda design: design.assay), "data"),
)
clientside_callback(
    ClientsideFunction("hivdash", "pilotRequest"),
    Output(_PANEL.request, "data"),
    Input(_UPLOAD.ready, "data", allow_optional=True),
    Input("pilot-assay", "value", allow_optional=True),
    Input(register_store("pilot-settings", _build_fit_settings), "data"),
)


def _draw_summary(data: Any) -> list[Any]:
    """Render the headline, adopt button, warnings and prior of the serialized fit `data`."""
    result = parse_model(PilotTaskResult, data)
    fit, source = result.fit, "simulated" if result.simulated else "pilot"
    changes: dict[str, Any] = {f"{result.assay_name}.visit_sd": round(fit.visit_sd, 2)}
    if fit.shows_response:
        changes |= {
            "prior": fit.prior.model_dump(mode="json"),
            "before_pilot": fit.before.model_dump(mode="json"),
            "source": source,
            "share_source": source,
            "plan.responder_share": round(fit.responder_share, 3),
        }
    adopted_fields = "prior, share and visit variation" if fit.shows_response else "visit variation"
    adopt_button = controls.build_edit_button(
        f"Adopt this {'simulated ' if result.simulated else ''}{adopted_fields}",
        ("apply", changes),
        next_view="assumptions",
        primary=True,
        id="pilot-adopt",
    )
    basis_text = f"Earlier prior: {get_prior_name(fit.before).lower()}. {result.assay}."
    headline = figures.describe_fit(fit).text
    parts = [
        Sentence(f"Simulated example. {headline}" if result.simulated else headline),
        html.Div([adopt_button, html.Span(basis_text, className="hint")], className="wide row"),
        *_draw_file_notes(result),
        *(Sentence(warning, "warning") for warning in fit.warnings),
        *figures.build_prior_parts(fit),
    ]
    return _UPLOAD.wrap_for_token(result.token, parts)


def _draw_file_notes(result: PilotTaskResult) -> list[Any]:
    """Render notes on a denominator other than PBMC, and on the background that `result` suggests."""
    parts: list[Any] = []
    if result.fit.denominator != "PBMC":
        text = (
            f"These readings, and so every level of this fit, are per million {result.fit.denominator}. "
            f"If you adopt it, count the cells assayed as {result.fit.denominator} too."
        )
        parts.append(Sentence(text, "warning"))
    if result.background is not None:
        use_button = controls.build_edit_button(
            "Use this background", ("apply", {"ddpcr.background": result.background})
        )
        text = f"The negative control wells suggest {result.background:g} false-positive droplets a reading."
        parts.append(html.Div([use_button, html.Span(text, className="hint")], className="wide row"))
    return parts


def _draw_participants(data: Any, page: Any) -> list[Any]:
    """Return the participants' chart for `page` of the serialized fit `data`, and the page count."""
    result = parse_model(PilotTaskResult, data)
    return [
        _UPLOAD.wrap_for_token(result.token, [figures.build_participants_chart(result.fit, page)]),
        figures.count_pages(result.fit),
    ]


def _draw_table(data: Any) -> list[Any]:
    result = parse_model(PilotTaskResult, data)
    return _UPLOAD.wrap_for_token(result.token, [figures.build_participants_table(result.fit)])


def _build_download_link(label: str, file_name: str, csv_text: str) -> html.A:
    return html.A(
        label, href=f"data:text/csv;charset=utf-8,{quote(csv_text)}", download=file_name, className="button"
    )


_OUTPUT = build_findings("pilot", _PANEL, _draw_summary, _draw_participants, _draw_table)
_CARD = _UPLOAD.build_card(
    dmc.Select(
        id="pilot-assay",
        label="Measured by",
        data=[{"value": name, "label": assay.label} for name, assay in ASSAYS.items()],
        w=110,
        allowDeselect=False,
    ),
    html.Span(className="push"),
    _build_download_link("Template", "pilot-template.csv", TEMPLATE),
    _build_download_link("Example file", "pilot-simulated-example.csv", build_example_csv()),
)
VIEW = View(
    "pilot",
    "Pilot data",
    "What does our own pilot say?",
    [_CARD, _PANEL.build_controls(), _PANEL.wrap_output(_OUTPUT)],
    [_UPLOAD.panel, _PANEL],
)

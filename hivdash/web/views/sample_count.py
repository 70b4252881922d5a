"""The view of information and cost as functions of the number of samples."""

from dash import html

from hivdash.design.schema import Design
from hivdash.design.selection import UNIT_FIELDS, FieldSelection
from hivdash.jobs.tasks import design as tasks
from hivdash.model.schedule import PUBLISHED_SCHEDULES
from hivdash.planning.sample_count import SampleCurve
from hivdash.reporting.parts import Part, Units
from hivdash.reporting.sample_count import build_sample_curve_parts
from hivdash.web import controls
from hivdash.web.view import TaskPresenter, View
from hivdash.web.views.shared_controls import build_baseline_switch


def _draw_curve(curve: SampleCurve, design: Design) -> list[Part]:
    return build_sample_curve_parts(
        curve, design.costs, design.trial_to_match, design.assay, Units(design.units)
    )


_PRESENTER = TaskPresenter(
    tasks.SAMPLE_CURVE,
    SampleCurve,
    UNIT_FIELDS + FieldSelection("assay", "costs", "trial_to_match"),
    SampleCurve,
)
_RESULT = _PRESENTER.build_block(
    _draw_curve, lambda curve, design: _draw_curve(curve, design)[1:]
)  # a partial result has no verdict
_SETTINGS = controls.build_card(
    controls.build_row(
        controls.build_number_input("search.fewest", "Fewest samples", width=115),
        controls.build_number_input("search.most", "Most samples", width=115),
        build_baseline_switch("samples"),
        controls.build_number_input("costs.visit", "Cost of a visit", width=130),
        controls.build_number_input("costs.qpcr", "Cost of a qPCR", width=130),
        controls.build_number_input("costs.ddpcr", "Cost of a ddPCR", width=130),
        controls.build_select("trial_to_match", "Trial to match", list(PUBLISHED_SCHEDULES), width=130),
        html.Span("The costs are placeholders: enter your own, in any currency.", className="hint"),
    ),
)
VIEW = View("samples", "Number of samples", "How many samples?", [_SETTINGS, _RESULT], [_PRESENTER.panel])

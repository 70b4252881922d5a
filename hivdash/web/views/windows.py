"""The view of visit windows, and of the loss from shifted and missed visits."""

from hivdash.jobs.tasks import design as tasks
from hivdash.planning.windows.search import AttendanceOutlook, VisitWindows
from hivdash.reporting.parts import Units
from hivdash.reporting.windows import build_attendance_parts, build_windows_parts
from hivdash.web import controls
from hivdash.web.view import TaskPresenter, View

_PRESENTER = TaskPresenter(tasks.WINDOWS, VisitWindows, partial_type=AttendanceOutlook)
_RESULT = _PRESENTER.build_block(
    lambda result, design: build_windows_parts(result, design.assay, Units(design.units)),
    lambda result, design: build_attendance_parts(result, design.assay, Units(design.units)),
)
_SETTINGS = controls.build_card(
    controls.build_row(
        controls.build_number_input("slips.window", "Visits slip by up to (days)", width=185),
        controls.build_percent_input(
            "slips.miss_chance", "Chance of missing a visit", 200, placeholder="As in Participants"
        ),
        controls.build_number_input("slips.tolerance", "Loss allowed per visit (bits)", width=200),
        controls.build_percent_input("slips.power_tolerance", "Power lost per visit, at most", 200),
    )
)
VIEW = View(
    "windows",
    "Visit windows",
    "What if visits slip or are missed?",
    [_SETTINGS, _RESULT],
    [_PRESENTER.panel],
)

"""Expected precision in natural units."""

from hivdash.design.selection import FieldSelection
from hivdash.jobs.tasks import design as tasks
from hivdash.planning.precision import Precision
from hivdash.reporting.precision import build_precision_parts
from hivdash.web.view import TaskPresenter, View

_PRESENTER = TaskPresenter(tasks.PRECISION, Precision, display_fields=FieldSelection())
_RESULT = _PRESENTER.build_block(lambda result, design: build_precision_parts(result, design.assay))
VIEW = View(
    "precision",
    "Precision",
    "What will I learn about a responder?",
    [_RESULT],
    [_PRESENTER.panel],
)

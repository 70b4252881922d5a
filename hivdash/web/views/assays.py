"""The cross-assay comparison of Cannon et al. 2017."""

from hivdash.jobs.tasks import design as tasks
from hivdash.papers.studies import PartialStudy, Study
from hivdash.reporting.papers import build_assay_study_parts, build_partial_study_parts
from hivdash.reporting.parts import Units
from hivdash.web.view import TaskPresenter, View
from hivdash.web.views.shared_controls import build_search_settings

_PRESENTER = TaskPresenter(tasks.ASSAY_STUDY, Study, partial_type=PartialStudy)
_RESULT = _PRESENTER.build_block(
    lambda study, design: build_assay_study_parts(study, Units(design.units)),
    lambda searches, design: build_partial_study_parts(searches, Units(design.units)),
)
VIEW = View(
    "assays",
    "Two assays",
    "What do I lose if the lab changes assay?",
    [build_search_settings("assays"), _RESULT],
    [_PRESENTER.panel],
)

"""The five criteria of Cannon et al. 2018."""

from hivdash.jobs.tasks import design as tasks
from hivdash.papers.studies import PartialStudy, Study
from hivdash.reporting.papers import build_criteria_study_parts, build_partial_study_parts
from hivdash.reporting.parts import Units
from hivdash.web.view import TaskPresenter, View
from hivdash.web.views.shared_controls import build_search_settings

_PRESENTER = TaskPresenter(tasks.CRITERIA_STUDY, Study, partial_type=PartialStudy)
_RESULT = _PRESENTER.build_block(
    lambda study, design: build_criteria_study_parts(study, design.assay, Units(design.units)),
    lambda searches, design: build_partial_study_parts(searches, Units(design.units)),
)
VIEW = View(
    "criteria",
    "Five criteria",
    "Do the classical criteria do as well as EKLD?",
    [build_search_settings("criteria"), _RESULT],
    [_PRESENTER.panel],
)

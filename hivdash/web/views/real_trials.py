"""The view that compares past trials' results with the predictions of the design's assumptions."""

from hivdash.jobs.tasks import design
from hivdash.papers.real_trials import Findings, RealTrials
from hivdash.reporting.real_trials import build_finding_parts, build_real_trial_parts
from hivdash.web.view import TaskPresenter, View

_PRESENTER = TaskPresenter(design.REAL_TRIALS, RealTrials, partial_type=Findings)
VIEW = View(
    "real-trials",
    "Real trials",
    "Do my assumptions predict what past trials found?",
    [
        _PRESENTER.build_block(
            lambda result, _: build_real_trial_parts(result), lambda result, _: build_finding_parts(result)
        )
    ],
    [_PRESENTER.panel],
)

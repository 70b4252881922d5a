"""The tasks of the Pilot data view. Both are private."""

from dataclasses import replace
from typing import Any, Literal

from hivdash.core.progress import Progress
from hivdash.core.validation import FrozenModel, InputModel
from hivdash.design.selection import BOTH_ASSAY_FIELDS
from hivdash.jobs import Task
from hivdash.jobs.tasks.upload import PreviewTaskResult, UploadSource, preview_source
from hivdash.lab_files.simulated_files import build_example_csv
from hivdash.pilot.fit import PilotFit, fit_pilot
from hivdash.reporting.assumptions import describe_assay


class PilotFitRequest(InputModel):
    """The readings in `source`, the `assay` that measured them, and the design's assays, prior and seed."""

    source: UploadSource = UploadSource()
    assay: Literal["qpcr", "ddpcr"] = "ddpcr"
    design: dict[str, Any]


class PilotTaskResult(FrozenModel):
    """The `fit` to the upload identified by `token`. `assay` describes the assay with the fitted visit SD.

    `background` is the estimate from the file's negative wells, or None if there is none or the fit used that
    value.
    """

    fit: PilotFit
    token: str
    simulated: bool
    assay_name: str
    assay: str
    background: float | None


def run_preview(source: UploadSource, progress: Progress) -> PreviewTaskResult:
    """Return the preview of `source`."""
    progress(0.3, "Reading")
    return preview_source(source, build_example_csv)


def run_fit(request: PilotFitRequest, progress: Progress) -> PilotTaskResult:
    """Fit the mixture model to the readings in `request`."""
    pilot = request.source.read_pilot(build_example_csv)
    design = BOTH_ASSAY_FIELDS.parse_request(request.design).replace(assay=request.assay)
    background = None if pilot.background is None else round(pilot.background, 2)
    # The assay that is selected on the page overrides the one that the file names.
    fit = fit_pilot(
        replace(pilot, assay=None), design.context.assay, design.prior, design.seed, progress=progress
    )
    return PilotTaskResult(
        fit=fit,
        token=request.source.token,
        simulated=request.source.is_example,
        assay_name=request.assay,
        assay=describe_assay(design.context.assay.replace(visit_sd=round(fit.visit_sd, 2))),
        background=None if background == design.ddpcr.background else background,
    )


PREVIEW_TASK = Task("pilot-read", UploadSource, run_preview, private=True)
FIT_TASK = Task("pilot", PilotFitRequest, run_fit, private=True)

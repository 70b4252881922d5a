"""Tables 4 and 5 of Cannon et al. 2018 beside our values, under the default prior and the papers' assays."""

from typing import NamedTuple

import numpy as np

from hivdash.core.deadlines import allocate_first_phase, iterate_until_deadline
from hivdash.core.progress import NULL_PROGRESS, Progress
from hivdash.core.validation import FrozenModel
from hivdash.inference.ekld import Method
from hivdash.model.assays import ASSAYS
from hivdash.model.schedule import PUBLISHED_SCHEDULES, Days, Schedule
from hivdash.optimization.optimize import optimize
from hivdash.papers.claims import Claim, Evidence, check_claims
from hivdash.papers.studies import PAPER_CRITERIA, PAPER_RULES, to_paper_assay
from hivdash.planning.compare import compare

CAVEAT = (
    "The papers do not print their prior. Ours was fitted to Table 4, so agreement there is calibration, and"
    " only Table 5 is a test. The papers' figures correspond to the published method; the other two give"
    " higher values."
)


class _PaperRow(NamedTuple):
    """A row of the paper's `table`: a schedule and its bits under each assay."""

    table: int
    days: Days
    qpcr: float
    ddpcr: float


_PAPER_ROWS = {
    "EKLD 6": _PaperRow(4, (1, 2, 3, 11, 27, 46), 3.83, 6.62),
    "D 6": _PaperRow(4, (0, 1, 2, 4, 11, 26), 3.80, 6.50),
    "T 6": _PaperRow(4, (1, 2, 3, 4, 5, 6), 3.28, 6.46),
    "A 6": _PaperRow(4, (0, 1, 4, 9, 27, 28), 3.51, 6.24),
    "E 6": _PaperRow(4, (0, 2, 4, 10, 26, 27), 3.52, 6.24),
    "Buzon": _PaperRow(4, PUBLISHED_SCHEDULES["Buzon"].days, 2.48, 3.46),
    "EKLD 4": _PaperRow(5, (1, 2, 15, 16), 3.16, 6.02),
    "D 4": _PaperRow(5, (0, 2, 6, 12), 2.82, 5.37),
    "T 4": _PaperRow(5, (2, 3, 4, 5), 2.69, 5.50),
    "A 4": _PaperRow(5, (1, 4, 5, 12), 3.04, 5.83),
    "E 4": _PaperRow(5, (0, 3, 5, 46), 2.90, 5.10),
    "Hatano": _PaperRow(5, PUBLISHED_SCHEDULES["Hatano"].days, 2.43, 3.68),
}


class ReproductionEntry(FrozenModel):
    """The bits of one schedule under one assay: as printed in `table` (`paper`), and as computed (`ours`)."""

    table: int
    schedule: str
    days: Schedule
    assay: str
    paper: float
    ours: float


class Reproduction(FrozenModel):
    """The reproduced tables and claims. If `timed_out`, `claims` is empty and `entries` may be incomplete."""

    method: Method
    entries: tuple[ReproductionEntry, ...]
    claims: tuple[Claim, ...]
    converged: bool
    timed_out: bool

    def compute_rms_error(self, table: int) -> float:
        """Return the root-mean-square difference from the paper's `table`, in bits."""
        return float(
            np.sqrt(
                np.mean([(entry.ours - entry.paper) ** 2 for entry in self.entries if entry.table == table])
            )
        )


def reproduce(method: str = "published", seed: int = 0, progress: Progress = NULL_PROGRESS) -> Reproduction:
    """Score the papers' schedules and our own optima by `method`, and test each qualitative claim."""
    searches = {
        f"{assay} {sample_count}": (sample_count, assay, "ekld")
        for assay in ASSAYS
        for sample_count in (4, 8)
    }
    searches |= {f"our {name} 6": (6, "qpcr", name) for name in PAPER_CRITERIA}
    optima, search_progress = {}, allocate_first_phase(progress, 0.5)
    for index, (name, (sample_count, assay, criterion)) in enumerate(
        iterate_until_deadline(searches.items(), search_progress)
    ):
        step = search_progress.select_step(index, len(searches)).with_label("Repeating the papers' searches")
        optima[name] = optimize(
            sample_count,
            to_paper_assay(assay),
            seed=seed,
            criterion=criterion,
            rules=PAPER_RULES,
            progress=step,
        )

    assays = [to_paper_assay(name) for name in ASSAYS]
    search_timed_out = search_progress.is_timed_out
    paper_schedules = {name: row.days for name, row in _PAPER_ROWS.items()}
    optimal_schedules = {name: optimum.days for name, optimum in optima.items() if not name.startswith("our")}
    schedules = (
        paper_schedules
        | optimal_schedules
        | {name: PUBLISHED_SCHEDULES[name].days for name in ("Lewin", "Weekly")}
    )
    step = progress.select_range(0.5, 0.9).with_label("Scoring the schedules")
    scored = compare(schedules, assays, method=method, seed=seed, details=(), progress=step)
    step = progress.select_range(0.9, 1).with_label("Checking the claims")
    exact, sigma = (
        compare(
            paper_schedules,
            assays,
            method=check_method,
            seed=seed,
            details=(),
            progress=step.select_step(index, 2),
        )
        for index, check_method in enumerate(("exact", "sigma"))
    )
    entries = (
        ReproductionEntry(
            table=row.table,
            schedule=name,
            days=row.days,
            assay=assay,
            paper=getattr(row, assay),
            ours=score.bits,
        )
        for name, row in _PAPER_ROWS.items()
        if name not in scored.left_out
        for assay, score in scored[name].scores.items()
    )
    timed_out = search_timed_out or any(comparison.timed_out for comparison in (scored, exact, sigma))
    return Reproduction(
        method=scored.method,
        entries=tuple(entries),
        claims=() if timed_out else check_claims(Evidence(scored, optima, exact, sigma)),
        converged=not scored.unconverged_names,
        timed_out=timed_out,
    )

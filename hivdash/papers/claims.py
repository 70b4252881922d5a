"""The qualitative claims of the two papers, each as a computed test.

"Beats" means by more than two paired standard errors. Where a paper's wording is loose, the threshold that
stands for it is part of the claim's evidence.
"""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from hivdash.core.validation import FrozenModel
from hivdash.model.assays import ASSAYS
from hivdash.model.schedule import format_days
from hivdash.optimization.optimize import Optimum
from hivdash.planning.compare import Comparison

ASSAY_NAMES = tuple(ASSAYS)
_COMPARABLE_BITS = 0.25  # the threshold for "comparable" and "not much better"
_CONVERGENCE_BITS = 0.05
_GENERATION_COUNT = 60


class Verdict(NamedTuple):
    """The outcome of one claim. `evidence` has a {} for each of `amounts` (bits), for display in any unit."""

    holds: bool
    evidence: str
    amounts: tuple[float, ...] = ()


class Claim(FrozenModel):
    """A claim of the paper of year `paper`, with the fields of its `Verdict`."""

    paper: int
    text: str
    holds: bool
    evidence: str
    amounts: tuple[float, ...]


class Evidence(NamedTuple):
    """The results that test the claims.

    `scored` has the papers' schedules and our optima ("qpcr 4" and so on) by the chosen method. `exact` and `sigma`
    have the papers' schedules by those methods.
    """

    scored: Comparison
    optima: dict[str, Optimum]
    exact: Comparison
    sigma: Comparison

    def get_bits(self, name: str, assay: str) -> float:
        """Return the bits of the schedule `name` under `assay`."""
        return self.scored[name].scores[assay].bits

    def compute_margins(
        self, better: Sequence[str], worse: Sequence[str], assays: Sequence[str]
    ) -> list[tuple[float, float]]:
        """Return (difference in bits, standard error) for each combination of `better`, `worse` and `assays`."""
        return [
            self.scored[first].scores[assay].minus(self.scored[second].scores[assay])
            for first, second, assay in product(better, worse, assays)
        ]

    def check_superiority(self, better: Sequence[str], worse: Sequence[str], *assays: str) -> Verdict:
        """Test that each schedule in `better` beats each in `worse` under all `assays`."""
        return _check_margins(self.compute_margins(better, worse, assays))

    def check_equivalence(self, first: Sequence[str], second: Sequence[str], assay: str) -> Verdict:
        """Test that the schedules in `first` and `second` differ by at most _COMPARABLE_BITS under `assay`."""
        gap = max(abs(gap) for gap, _ in self.compute_margins(first, second, [assay]))
        return Verdict(
            gap <= _COMPARABLE_BITS, "Largest gap: {}, where {} is allowed.", (gap, _COMPARABLE_BITS)
        )


def _check_margins(margins: Sequence[tuple[float, float]]) -> Verdict:
    """Test that every difference in `margins` exceeds twice its standard error."""
    gap, error = min(margins, key=lambda margin: margin[0] - 2 * margin[1])
    return Verdict(gap > 2 * error, "Weakest lead: {}, where over {} is needed.", (gap, 2 * error))


def check_claims(evidence: Evidence) -> tuple[Claim, ...]:
    """Return the claims of both papers, tested against `evidence`."""
    return tuple(
        Claim(paper=paper, text=text, **verdict._asdict())
        for paper, claims in ((2017, _check_claims_2017(evidence)), (2018, _check_claims_2018(evidence)))
        for text, verdict in claims.items()
    )


def _check_claims_2017(evidence: Evidence) -> dict[str, Verdict]:
    """Return the verdict on each claim of Cannon et al. 2017, keyed by its text."""
    four_sample_names, eight_sample_names = ["qpcr 4", "ddpcr 4"], ["qpcr 8", "ddpcr 8"]
    min_ddpcr_gain = min(
        evidence.get_bits(row.name, "ddpcr") - evidence.get_bits(row.name, "qpcr")
        for row in evidence.scored.rows
    )
    weekly_gain = evidence.get_bits("Weekly", "ddpcr") - max(
        evidence.get_bits(row.name, "qpcr") for row in evidence.scored.rows
    )
    spread = {
        assay: float(
            np.ptp([evidence.get_bits(name, assay) for name in (*eight_sample_names, "Lewin", "Weekly")])
        )
        for assay in ASSAY_NAMES
    }
    histories = [
        np.array(evidence.optima[name].history) for name in (*four_sample_names, *eight_sample_names)
    ]
    late_gain = max(float(history[-1] - history[_GENERATION_COUNT - 1]) for history in histories)
    best_schedules = [
        candidate.days for name in four_sample_names for candidate in evidence.optima[name].best
    ]
    early_share, day_26_share = (
        float(np.mean([any(day in span for day in days) for days in best_schedules]))
        for span in (range(4), range(19, 34))
    )
    return {
        "ddPCR gives more information than qPCR on every schedule.": Verdict(
            min_ddpcr_gain > 0,
            "Smallest lead: {}.",
            (min_ddpcr_gain,),
        ),
        "The best eight samples beat the best four, under both assays.": evidence.check_superiority(
            eight_sample_names, four_sample_names, *ASSAY_NAMES
        ),
        f"The genetic algorithm has converged after {_GENERATION_COUNT} generations.": Verdict(
            late_gain <= _CONVERGENCE_BITS,
            "Largest later gain: {}, where {} is allowed.",
            (late_gain, _CONVERGENCE_BITS),
        ),
        "Most of the best four-sample schedules use the first three days, and a day within a week of day 26.": Verdict(
            min(early_share, day_26_share) > 0.5,
            f"{early_share:.0%} and {day_26_share:.0%} of them do.",
        ),
        "With four samples, each assay does best on the schedule optimised for it.": _check_margins(
            evidence.compute_margins(["qpcr 4"], ["ddpcr 4"], ["qpcr"])
            + evidence.compute_margins(["ddpcr 4"], ["qpcr 4"], ["ddpcr"])
        ),
        "Under ddPCR, both optimised four-sample schedules beat Hatano's.": evidence.check_superiority(
            four_sample_names, ["Hatano"], "ddpcr"
        ),
        "Under qPCR, neither is much better than Hatano's.": evidence.check_equivalence(
            four_sample_names, ["Hatano"], "qpcr"
        ),
        "Under ddPCR, Lewin's schedule is comparable to the optimised eight.": evidence.check_equivalence(
            eight_sample_names, ["Lewin"], "ddpcr"
        ),
        "Under qPCR, Lewin's schedule beats the optimised eight.": evidence.check_superiority(
            ["Lewin"], eight_sample_names, "qpcr"
        ),
        "Lewin's and the optimised eight beat weekly sampling, under both assays.": evidence.check_superiority(
            [*eight_sample_names, "Lewin"], ["Weekly"], *ASSAY_NAMES
        ),
        "Under ddPCR, four optimised samples beat eight weekly ones.": evidence.check_superiority(
            four_sample_names, ["Weekly"], "ddpcr"
        ),
        "Weekly sampling with ddPCR beats every schedule with qPCR.": Verdict(
            weekly_gain > 0,
            "Smallest lead: {}.",
            (weekly_gain,),
        ),
        "The choice of eight days matters less under qPCR than under ddPCR.": Verdict(
            spread["qpcr"] < spread["ddpcr"],
            "Best less worst: {} against {}.",
            (spread["qpcr"], spread["ddpcr"]),
        ),
    }


def _check_claims_2018(evidence: Evidence) -> dict[str, Verdict]:
    """Return the verdict on each claim of Cannon et al. 2018, keyed by its text."""

    def list_six_sample_names(letters: str) -> list[str]:
        return [f"{letter} 6" for letter in letters]

    def list_four_sample_names(letters: str) -> list[str]:
        return [f"{letter} 4" for letter in letters]

    optimal_days = {name: evidence.optima[f"our {name} 6"].days for name in ("ekld", *"ADET")}
    with_baseline = [name for name in optimal_days if 0 in optimal_days[name]]
    gaps = [
        [
            comparison[first.name].scores[assay].minus(comparison[second.name].scores[assay])
            for comparison in (evidence.exact, evidence.sigma)
        ]
        for assay in ASSAY_NAMES
        for first, second in combinations(evidence.exact.rows, 2)
        if len(first.days) == len(second.days)
    ]
    reversal_count = sum(
        exact * sigma < 0 and abs(exact) > 2 * exact_error and abs(sigma) > 2 * sigma_error
        for (exact, exact_error), (sigma, sigma_error) in gaps
    )
    return {
        "Every optimal six-sample schedule beats Buzon's.": evidence.check_superiority(
            ["EKLD 6", *list_six_sample_names("DTAE")], ["Buzon"], *ASSAY_NAMES
        ),
        "Every optimal four-sample schedule beats Hatano's.": evidence.check_superiority(
            ["EKLD 4", *list_four_sample_names("DTAE")], ["Hatano"], *ASSAY_NAMES
        ),
        "Four EKLD-optimal samples beat Buzon's six.": evidence.check_superiority(
            ["EKLD 4"], ["Buzon"], *ASSAY_NAMES
        ),
        "The paper's six EKLD days beat its four classical schedules.": evidence.check_superiority(
            ["EKLD 6"], list_six_sample_names("DTAE"), *ASSAY_NAMES
        ),
        "The paper's four EKLD days beat the classical ones under qPCR.": evidence.check_superiority(
            ["EKLD 4"], list_four_sample_names("DTAE"), "qpcr"
        ),
        "The paper's four EKLD days beat the classical ones under ddPCR.": evidence.check_superiority(
            ["EKLD 4"], list_four_sample_names("DTAE"), "ddpcr"
        ),
        "D is the best classical criterion for six samples.": evidence.check_superiority(
            list_six_sample_names("D"), list_six_sample_names("TAE"), *ASSAY_NAMES
        ),
        "A is the best classical criterion for four samples.": evidence.check_superiority(
            list_four_sample_names("A"), list_four_sample_names("DTE"), *ASSAY_NAMES
        ),
        "Under qPCR, T is the worst criterion for six samples and for four.": _check_margins(
            evidence.compute_margins(list_six_sample_names("DAE"), list_six_sample_names("T"), ["qpcr"])
            + evidence.compute_margins(list_four_sample_names("DAE"), list_four_sample_names("T"), ["qpcr"])
        ),
        "Under ddPCR, T beats A and E for six samples.": evidence.check_superiority(
            list_six_sample_names("T"), list_six_sample_names("AE"), "ddpcr"
        ),
        "Under ddPCR, T beats D and E for four samples.": evidence.check_superiority(
            list_four_sample_names("T"), list_four_sample_names("DE"), "ddpcr"
        ),
        "Under ddPCR, E is the worst criterion for four samples.": evidence.check_superiority(
            list_four_sample_names("DTA"), list_four_sample_names("E"), "ddpcr"
        ),
        "The T criterion picks consecutive days in the first week.": Verdict(
            optimal_days["T"][-1] - optimal_days["T"][0] == 5 and optimal_days["T"][-1] <= 7,
            f"Our search picks {format_days(optimal_days['T'])}.",
        ),
        "With six samples A, D and E take a baseline on day 0, and EKLD and T do not.": Verdict(
            with_baseline == ["A", "D", "E"],
            f"In our searches day 0 is taken by: {', '.join(with_baseline) or 'none'}.",
        ),
        "The 11 sigma patients rank schedules as the whole prior does.": Verdict(
            reversal_count == 0,
            f"{reversal_count} of {len(gaps)} pairs clearly change order.",
        ),
    }

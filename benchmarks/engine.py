"""Time and memory of every feature through Python, on one core: python -m benchmarks.engine

Each case runs in a fresh process, whose peak memory is reported, after one small score per assay has built the
likelihood tables. Seeds differ between repeats, so nothing comes from a cache.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import hivdash
from benchmarks.support import (
    draw_random_days,
    draw_random_prior,
    estimate_reference_bits,
    pin_to_one_core,
    print_table,
)
from hivdash import QPCR, DdPCR, Rules
from hivdash.design.schema import Design
from hivdash.inference.cohort import SimulationContext
from hivdash.model.prior import PRESETS
from hivdash.protocol import build_protocol

ASSAYS = (QPCR, DdPCR)
RNG = np.random.default_rng(2027)
PRIORS = {"default": hivdash.Prior(), "slow decay": PRESETS["slow"].prior, "random": draw_random_prior(RNG)}
SIX_DAYS, FORTY_DAYS = draw_random_days(RNG, 6, 86), draw_random_days(RNG, 40, 730)
# samples, last day, million cells, prior
INPUTS = [
    (1, 30, 1, "default"),
    (6, 86, 1, "default"),
    (20, 86, 1, "default"),
    (40, 730, 1, "default"),
    (6, 30, 0.1, "default"),
    (6, 86, 10, "default"),
    (6, 730, 1, "slow decay"),
    (6, 86, 1, "random"),
    (40, 730, 10, "random"),
]
CLINIC_RULES = Rules(closed_weekdays=(5, 6), required=(0,)).with_us_limits()
SCHEDULES = {"A": SIX_DAYS, "B": (0, 1, 2, 6, 10, 26), **dict(list(Design().schedules.items())[1:])}
FEATURES: dict[str, Callable[[Any], Any]] = {
    "`ekld`, sigma method": lambda assay: hivdash.ekld(SIX_DAYS, assay, method="sigma"),
    "`ekld`, published method": lambda assay: hivdash.ekld(SIX_DAYS, assay, method="published"),
    "`optimize`, E criterion": lambda assay: hivdash.optimize(6, assay, criterion="E"),
    "`optimize`, detection, 4 samples": lambda assay: hivdash.optimize(4, assay, criterion="detection"),
    "`optimize`, detection": lambda assay: hivdash.optimize(6, assay, criterion="detection"),
    "`optimize`, published method": lambda assay: hivdash.optimize(6, assay, method="published"),
    "`compare`, six schedules, every column": lambda assay: hivdash.compare(SCHEDULES, assay),
    "`rule_cost`, 5 samples, weekday clinic": lambda assay: hivdash.rule_cost(5, CLINIC_RULES, assay),
    "`sample_value`": lambda assay: hivdash.sample_value(SIX_DAYS, assay),
    "`sample_value`, 40 samples": lambda assay: hivdash.sample_value(FORTY_DAYS, assay, last_day=730),
    "`sample_curve`, 2 to 12": lambda assay: hivdash.sample_curve(2, 12, assay),
    "`visit_windows`": lambda assay: hivdash.visit_windows(SIX_DAYS, assay),
    "`visit_windows`, 40 samples": lambda assay: hivdash.visit_windows(FORTY_DAYS, assay),
    "`precision`": lambda assay: hivdash.precision(SIX_DAYS, assay),
    "`precision`, 40 samples": lambda assay: hivdash.precision(FORTY_DAYS, assay),
    "`detection`": lambda assay: hivdash.detection(SIX_DAYS, assay),
    "`detection`, 40 samples, 0.1% false positives": lambda assay: hivdash.detection(
        FORTY_DAYS, assay, false_positive_rate=0.001
    ),
    "`tradeoff`": lambda assay: hivdash.tradeoff(6, assay),
    "`robustness`, four priors": lambda assay: hivdash.robustness(SIX_DAYS, assay=assay),
    "`compare_criteria`": lambda assay: hivdash.compare_criteria(6, assay),
    "the report's figures": lambda assay: build_protocol(Design(days=SIX_DAYS, assay=assay.name)),
}


def measure_seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def initialize_worker() -> None:
    """Pin the process to one core, and build each assay's likelihood table."""
    pin_to_one_core()
    for assay in ASSAYS:
        hivdash.ekld([1], assay(), trials=128)


def measure_score_and_search(index: int, assay_type: Any) -> tuple[float, float, float, float]:
    """Return the seconds and error (bits) of `ekld`, the seconds of `optimize` and the peak MB for `INPUTS[index]`."""
    sample_count, last_day, million_cells, prior_name = INPUTS[index]
    assay, prior, rng = assay_type(million_cells), PRIORS[prior_name], np.random.default_rng(index)
    schedules = [draw_random_days(rng, sample_count, last_day) for _ in range(9)]
    score_seconds = np.median(
        [
            measure_seconds(partial(hivdash.ekld, days, assay, prior, seed=seed))
            for seed, days in enumerate(schedules)
        ]
    )
    search_seconds = measure_seconds(
        lambda: hivdash.optimize(sample_count, assay, prior, rules=Rules(last_day))
    )
    megabytes = get_peak_megabytes()
    error = hivdash.ekld(schedules[0], assay, prior).bits - estimate_reference_bits(
        schedules[0], SimulationContext(assay, prior, 0)
    )
    return float(score_seconds), error, search_seconds, megabytes


def measure_feature(name: str, assay_type: Any) -> tuple[float, float]:
    """Return the seconds and peak megabytes of `FEATURES[name]` with the default assay of `assay_type`."""
    return measure_seconds(lambda: FEATURES[name](assay_type())), get_peak_megabytes()


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, initialize_worker, maxtasksperchild=1) as pool:

        def measure_input_rows() -> Iterator[list[object]]:
            for index, case in enumerate(INPUTS):
                score_seconds, error, search_seconds, megabytes = np.array(
                    [pool.apply(measure_score_and_search, (index, assay_type)) for assay_type in ASSAYS]
                ).T
                pairs = ((1000 * score_seconds, ".0f"), (error, "+.2f"), (search_seconds, ".1f"))
                yield [
                    *case,
                    *(f"{qpcr:{spec}} / {ddpcr:{spec}}" for (qpcr, ddpcr), spec in pairs),
                    f"{megabytes.max():.0f}",
                ]

        def measure_feature_rows() -> Iterator[list[object]]:
            for name in FEATURES:
                seconds, megabytes = np.array(
                    [pool.apply(measure_feature, (name, assay_type)) for assay_type in ASSAYS]
                ).T
                yield [name, *(f"{duration:.2f}" for duration in seconds), f"{megabytes.max():.0f}"]

        print("Pairs are qPCR / ddPCR.")
        header = [
            "Samples",
            "Last day",
            "Million cells",
            "Prior",
            "`ekld` (ms)",
            "Its error (bits)",
            "`optimize` (s)",
            "Peak MB",
        ]
        print_table(header, measure_input_rows())
        print_table(
            ["Feature (6 samples unless stated)", "qPCR (s)", "ddPCR (s)", "Peak MB"], measure_feature_rows()
        )


if __name__ == "__main__":
    main()

"""Accuracy of the estimators against independent values and larger runs: python -m benchmarks.accuracy"""

import csv
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hivdash
from benchmarks.support import (
    draw_random_days,
    draw_random_prior,
    estimate_reference_bits,
    pin_to_one_core,
    print_table,
)
from hivdash.inference.cohort import Cohort, SimulationContext
from hivdash.inference.importance_sampling import EXHAUSTIVE_ROUNDS
from hivdash.inference.random_streams import Stream
from hivdash.papers.studies import to_paper_assay
from testkit import oracles
from testkit.legal import draw_legal_case

REFERENCE_PATH = Path(__file__).parents[1] / "tests" / "samples" / "reference.csv"


def compare_with_reference() -> Iterator[list[object]]:
    """Yield each method's RMS and maximum error against `REFERENCE_PATH`, and its maximum time, by assay."""
    with REFERENCE_PATH.open() as file:
        rows = list(csv.DictReader(file))
    for method, column in (("exact", "exact"), ("sigma", "sigma"), ("published", "gaussian")):
        for assay in ("qpcr", "ddpcr"):
            errors, seconds = [], []
            for row in (row for row in rows if row["assay"] == assay):
                start = time.perf_counter()
                errors.append(
                    hivdash.ekld(row["days"], to_paper_assay(assay), method=method).bits - float(row[column])
                )
                seconds.append(time.perf_counter() - start)
            yield [
                method,
                assay,
                f"{np.sqrt(np.mean(np.square(errors))):.3f}",
                f"{max(errors, key=abs):+.3f}",
                f"{max(seconds):.2f}",
            ]


def compare_with_larger_runs(case_count: int = 40) -> Iterator[list[object]]:
    """Yield each method's errors against larger runs, in `case_count` random cases (half as many for "sigma")."""
    for method in ("exact", "sigma"):
        rng, errors, unconverged_count = np.random.default_rng(77), [], 0
        for case in range(case_count if method == "exact" else case_count // 2):
            assay = (hivdash.QPCR, hivdash.DdPCR)[case % 2](
                10 ** rng.uniform(-1, 1), visit_sd=rng.choice([0, 0.3])
            )
            prior, days = (
                draw_random_prior(rng),
                draw_random_days(rng, int(rng.choice([1, 2, 3, 4, 6, 10, 20])), 86),
            )
            result = hivdash.ekld(days, assay, prior, method)
            errors.append(
                result.bits
                - estimate_reference_bits(days, SimulationContext(assay, prior, 0), method == "sigma")
            )
            unconverged_count += not result.converged
        yield [
            method,
            len(errors),
            f"{np.sqrt(np.mean(np.square(errors))):.3f}",
            f"{max(errors, key=abs):+.3f}",
            unconverged_count,
        ]


def measure_legal_range(case_count: int = 100) -> Iterator[list[object]]:
    """Yield the errors in `case_count` cases from the whole legal range of the settings.

    The reference is the maximum sampling effort on the same participants.
    """
    errors, seconds, unconverged_count = [], [], 0
    for case in range(1000, 1000 + case_count):
        days, assay, prior = draw_legal_case(case)
        start = time.perf_counter()
        hivdash.ekld(days, assay, prior)
        seconds.append(time.perf_counter() - start)
        result = hivdash.ekld(days, assay, prior, trials=512)
        reference_bits = Cohort.from_context(
            SimulationContext(assay, prior, 0), len(days), 512, Stream.REPORT
        ).compute_mean_bits(days, rounds=EXHAUSTIVE_ROUNDS)
        errors += [result.bits - reference_bits] if result.converged else []
        unconverged_count += not result.converged
    yield [
        case_count,
        f"{np.sqrt(np.mean(np.square(errors))):.3f}",
        f"{max(errors, key=abs):+.3f}",
        unconverged_count,
        f"{max(seconds):.2f}",
    ]


def compare_with_annealing() -> Iterator[list[object]]:
    """Yield the estimates and an annealed reference for Buzon's days with every prior SD at 2, where wells saturate."""
    days, context = (
        (0, 14, 28, 84, 168, 336),
        SimulationContext(to_paper_assay("ddpcr"), hivdash.Prior(sd=(2,) * 5), 0),
    )
    cohort = Cohort.from_context(context, len(days), 512, Stream.REPORT)
    annealed_bits = oracles.compute_annealed_bits(
        cohort.simulate_readings(days).values, days, sd=context.prior.sd
    ).mean()
    default, larger = (
        hivdash.ekld(days, context.assay, context.prior, trials=count) for count in (2048, 32768)
    )
    yield [
        *(f"{result.bits:.2f} ± {result.stderr:.2f}" for result in (default, larger)),
        f"{cohort.compute_mean_bits(days, rounds=EXHAUSTIVE_ROUNDS):.2f}",
        f"{annealed_bits:.2f}",
    ]


def measure_seed_variation() -> Iterator[list[object]]:
    """Yield each assay's reported standard error, and the SD of its estimates over 200 seeds."""
    for assay in ("qpcr", "ddpcr"):
        runs = [hivdash.ekld([1, 2, 3, 11, 27, 46], assay, seed=seed) for seed in range(200)]
        rms_stderr = np.sqrt(np.mean([run.stderr**2 for run in runs]))
        yield [assay, f"{rms_stderr:.4f}", f"{np.std([run.bits for run in runs], ddof=1):.4f}"]


def main() -> None:
    pin_to_one_core()
    warnings.simplefilter("ignore", hivdash.AccuracyWarning)
    print_table(["Method", "Assay", "RMS error", "Worst error", "Slowest (s)"], compare_with_reference())
    print_table(
        ["Method", "Random settings", "RMS error", "Worst error", "Flagged as unsettled"],
        compare_with_larger_runs(),
    )
    print_table(
        ["Legal settings", "RMS error", "Worst error", "Unsettled", "Slowest (s)"], measure_legal_range()
    )
    print_table(
        ["Default", "32,768 participants", "Ours on 512", "Annealing on those"], compare_with_annealing()
    )
    print_table(["Assay", "RMS `stderr`", "SD over 200 seeds"], measure_seed_variation())


if __name__ == "__main__":
    main()

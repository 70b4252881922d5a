"""Helpers that the benchmarks share."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

import hivdash
from hivdash.inference.cohort import Cohort, SimulationContext
from hivdash.inference.importance_sampling import SamplingRound
from hivdash.inference.random_streams import Stream

_REFERENCE_ROUNDS = (
    SamplingRound(1, 16),
    SamplingRound(4, 64),
    SamplingRound(8, 512, 60),
    SamplingRound(16, 4096),
)


def pin_to_one_core() -> None:
    """Limit this process to one thread and, where the platform allows, to one core."""
    threadpool_limits(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def estimate_reference_bits(days: Sequence[int], context: SimulationContext, sigma: bool = False) -> float:
    """Return a reference EKLD of `days` in `context`, in bits; with `sigma`, that of the sigma patients.

    It uses four times the participants and at least sixteen times the draws of a default estimate, from an
    independent random stream.
    """
    return Cohort.from_context(context, len(days), 8192, Stream.CHECK, sigma).compute_mean_bits(
        days, rounds=_REFERENCE_ROUNDS
    )


def draw_random_prior(rng: np.random.Generator) -> hivdash.Prior:
    """Draw from `rng` a prior with medians far from the default's, and SDs of 0.7 to 2.5 times the default's."""
    shortfall, eta, delta = 10 ** rng.uniform(-3.7, -1.5), rng.uniform(0.1, 0.7), 10 ** rng.uniform(-1.6, 0)
    median = (0.25 * np.exp(rng.normal()), 0.002, 1 - shortfall, eta, delta)
    return hivdash.Prior(
        median, np.array(hivdash.Prior().sd) * rng.uniform(0.7, 2.5, 5), None, rng.uniform(0.5, 1.5)
    )


def draw_random_days(rng: np.random.Generator, sample_count: int, last_day: int) -> list[int]:
    """Draw `sample_count` distinct days from 0 to `last_day`. Early days are more probable, as in real schedules."""
    weights = 1 / (np.arange(last_day + 1) + 4)
    return sorted(rng.choice(last_day + 1, sample_count, replace=False, p=weights / weights.sum()).tolist())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` as a Markdown table, flushing each row as it is computed."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

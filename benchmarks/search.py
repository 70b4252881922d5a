"""`optimize` against the papers' genetic algorithm and against a long search: python -m benchmarks.search

Each search's best schedule is rescored on the same 16,384 new participants. The assays and days are the papers'.
"""

import time
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

import hivdash
from benchmarks.support import pin_to_one_core, print_table
from hivdash.core.progress import NULL_PROGRESS
from hivdash.inference.cohort import Cohort, SimulationContext
from hivdash.inference.random_streams import Stream
from hivdash.model.schedule import Days, format_days
from hivdash.optimization import criteria
from hivdash.optimization.genetic import GeneticAlgorithm
from hivdash.optimization.local_search import Criterion, ScheduleSearch, SearchEffort
from hivdash.optimization.search_space import SearchSpace
from hivdash.papers.studies import PAPER_RULES, to_paper_assay

SEED_COUNT = 20


@cache
def rescore_schedule(days: Days, assay: str) -> float:
    """Return the EKLD of `days` with `assay`, in bits, on participants that no search has used."""
    return hivdash.ekld(days, to_paper_assay(assay), seed=999, trials=16384).bits


def run_genetic_search(fitness: Callable[[Days], float], timeout_seconds: float, seed: int) -> Days:
    """Maximize `fitness` with the genetic algorithm alone, through the generation that exceeds `timeout_seconds`."""
    genetic = GeneticAlgorithm(SearchSpace(PAPER_RULES, 6), 20, np.random.default_rng(seed))
    deadline, cached_fitness = time.perf_counter() + timeout_seconds, cache(fitness)
    while time.perf_counter() < deadline:
        children = genetic.ask()
        genetic.tell(children, np.array([cached_fitness(days) for days in children]))
    return genetic.best


def compare_searches(assay: str) -> Iterator[list[object]]:
    """Yield the mean and minimum bits over seeds of three searches with `assay`, each given the same time."""
    names = ["`optimize`", "Papers' algorithm on the Laplace fitness", "Papers' algorithm on `ekld`"]
    results, times = [], []
    for seed in range(SEED_COUNT):
        start = time.perf_counter()
        optimized_days = hivdash.optimize(6, to_paper_assay(assay), rules=PAPER_RULES, seed=seed).days
        times.append(time.perf_counter() - start)
        laplace_fitness = Cohort.from_context(
            SimulationContext.from_arguments(to_paper_assay(assay), None, seed), 6, 512, Stream.REFINEMENT
        ).compute_mean_bits
        ekld_fitness = lambda days: hivdash.ekld(days, to_paper_assay(assay), seed=seed).bits  # noqa: B023, E731
        best_schedules = [
            optimized_days,
            *(run_genetic_search(fitness, times[-1], seed) for fitness in (laplace_fitness, ekld_fitness)),
        ]
        results.append([rescore_schedule(days, assay) for days in best_schedules])
    for name, bits in zip(names, np.array(results).T, strict=True):
        yield [assay, name, f"{np.mean(times):.1f}", f"{bits.mean():.3f}", f"{bits.min():.3f}"]


def compare_with_long_searches() -> Iterator[list[object]]:
    """Yield `optimize` against a search with eight times the participants and ten times the refinement steps."""
    for assay in ("qpcr", "ddpcr"):
        for sample_count in (4, 6, 8):
            context, search_space = (
                SimulationContext.from_arguments(to_paper_assay(assay), None, 5),
                SearchSpace(PAPER_RULES, sample_count),
            )
            criterion = Criterion(
                criteria.build_ekld_criterion(context, search_space).rough,
                Cohort.from_context(context, sample_count, 4096, Stream.REFINEMENT).compute_mean_bits,
            )
            long_search_days = (
                ScheduleSearch(
                    "ekld",
                    criterion,
                    search_space,
                    SearchEffort(climb_count=12, fine_score_count=720),
                    NULL_PROGRESS,
                )
                .run(1)
                .days
            )
            optimum = hivdash.optimize(sample_count, to_paper_assay(assay), rules=PAPER_RULES)
            yield [
                assay,
                sample_count,
                format_days(optimum.days),
                f"{optimum.bits:.2f}",
                f"{rescore_schedule(optimum.days, assay):.2f}",
                f"{rescore_schedule(long_search_days, assay):.2f}",
            ]


def main() -> None:
    pin_to_one_core()
    print_table(
        ["Assay", "Search", "Seconds", "Mean bits", "Worst seed"],
        (row for assay in ("qpcr", "ddpcr") for row in compare_searches(assay)),
    )
    print_table(
        ["Assay", "Samples", "`optimize` finds", "Its `.bits`", "Scored again", "Long search"],
        compare_with_long_searches(),
    )


if __name__ == "__main__":
    main()

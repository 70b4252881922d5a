"""The search, compared with known optima and exhaustive enumeration."""

import time
from itertools import combinations

import numpy as np
import pytest

from hivdash import DdPCR, InputError, Rules, TrialPlan, detection, ekld, optimize
from hivdash.core.progress import Progress
from hivdash.inference.cohort import SimulationContext
from hivdash.optimization import criteria
from hivdash.optimization.genetic import GeneticAlgorithm
from hivdash.optimization.search_space import SearchSpace
from hivdash.papers.studies import to_paper_assay
from testkit import oracles

# From the long searches of benchmarks/search.py, without visit-to-visit variation.
BEST_KNOWN_BITS = {"qpcr": {4: 3.62, 6: 4.15, 8: 4.51}, "ddpcr": {4: 6.57, 6: 7.19, 8: 7.64}}


@pytest.mark.slow
@pytest.mark.parametrize("samples", [4, 6, 8])
@pytest.mark.parametrize("assay", BEST_KNOWN_BITS)
def test_search_reaches_best_known_bits(assay, samples):
    optimum = optimize(samples, to_paper_assay(assay))
    assert optimum.bits == ekld(optimum.days, to_paper_assay(assay)).bits
    assert optimum.bits == pytest.approx(BEST_KNOWN_BITS[assay][samples], abs=0.05)
    assert len(optimum.history) == 100
    assert list(optimum.history) == sorted(optimum.history)
    assert len({candidate.days for candidate in optimum.best}) == 50
    assert optimum.best[0].days == optimum.days


def test_search_matches_best_known_four_ddpcr_days():
    actual_bits, known_bits = (
        ekld(days, to_paper_assay("ddpcr"), seed=7, trials=16384).bits
        for days in (optimize(4, to_paper_assay("ddpcr")).days, [1, 2, 7, 15])
    )
    assert actual_bits > known_bits - 0.02


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["luo", "modest"])
def test_four_optimized_days_halve_size_of_hatano_trial_with_ratio_test(scenario):
    plan = TrialPlan(scenarios=scenario)
    best = detection(optimize(4, criterion="participants", plan=plan).days, plan=plan)
    assert (
        2 * best.participants_per_arm
        <= detection([0, 7, 14, 56], plan=plan, test="ratio").participants_per_arm
    )


def test_search_is_deterministic_for_seed():
    assert optimize(3, generations=10, seed=4) == optimize(3, generations=10, seed=4)


def compute_reference_precision(days):
    """Return the posterior precision for `days` under ddPCR, from the Poisson-like weight of each visit."""
    perturbed_log_levels = np.log(
        oracles.compute_concentration(1e-5 * np.hstack([np.eye(5), -np.eye(5)]), days)
    )
    gradient = (perturbed_log_levels[:, :5] - perturbed_log_levels[:, 5:]) / 2e-5
    copies_per_droplet = oracles.compute_concentration(np.zeros((5, 1)), days) / 20_000
    return np.eye(5) + gradient.T @ (gradient * 20_000 * copies_per_droplet**2 / np.expm1(copies_per_droplet))


@pytest.mark.parametrize("days", [(2, 9), (0, 2, 6, 12), (0, 1, 4, 9, 27, 28)])
def test_classical_criteria_match_reference_computation(days):
    matrix = compute_reference_precision(days)
    expected = {
        "A": -np.trace(np.linalg.inv(matrix)),
        "D": np.log(np.linalg.det(matrix)),
        "T": np.trace(matrix),
        "E": sorted(np.linalg.eigvals(matrix).real)[-min(len(days), 5)],
    }
    for name, value in expected.items():
        score = criteria.build_classical_criterion(
            name, SimulationContext.from_arguments(DdPCR(visit_sd=0), None, 0), 30
        ).rough(np.array([days]))[0]
        assert score == pytest.approx(value, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("assay", ["qpcr", "ddpcr"])
@pytest.mark.parametrize("name", "ADET")
def test_classical_search_matches_exhaustive_enumeration(name, assay):
    all_schedules = np.array(list(combinations(range(31), 4)))
    scores = criteria.build_classical_criterion(
        name, SimulationContext.from_arguments(assay, None, 0), 30
    ).rough(all_schedules)
    optimum = optimize(4, assay, criterion=name, rules=Rules(last_day=30))
    assert optimum.days == tuple(all_schedules[scores.argmax()])
    assert optimum.bits == ekld(optimum.days, assay).bits


@pytest.mark.slow
@pytest.mark.parametrize("samples", [1, 2, 3])
@pytest.mark.parametrize("name", "ADET")
def test_classical_search_finds_unique_optimum_for_few_samples(name, samples):
    assay, rules = DdPCR(visit_sd=0), Rules(first_day=0)
    first, second = (
        optimize(samples, assay, None, seed, criterion=name, rules=rules, generations=10) for seed in (0, 1)
    )
    assert first.days == second.days
    assert first.best[0].fitness > first.best[-1].fitness
    all_schedules = np.array(list(combinations(range(87), samples)))
    scores = criteria.build_classical_criterion(
        name, SimulationContext.from_arguments(DdPCR(visit_sd=0), None, 0), 86
    ).rough(all_schedules)
    assert np.isfinite(scores).all()
    assert first.best[0].fitness == pytest.approx(scores.max())


def test_detection_optimum_is_as_sensitive_as_reference_days():
    optimum = optimize(4, "ddpcr", criterion="detection", generations=30)
    assert detection(optimum.days).sensitivity >= detection([0, 2, 3, 28]).sensitivity
    assert optimum.bits == ekld(optimum.days).bits


def test_sigma_search_reports_sigma_estimate():
    optimum = optimize(3, method="sigma", generations=10)
    assert (optimum.method, optimum.bits) == ("sigma", ekld(optimum.days, method="sigma").bits)


def test_timeout_returns_best_so_far_with_timed_out_flag():
    reports = []
    optimum = optimize(
        6, progress=Progress(lambda *report: reports.append(report), deadline=time.monotonic())
    )
    assert optimum.timed_out
    assert len(optimum.days) == 6
    assert len(optimum.history) == 1
    assert reports[0][2]["history"] == list(optimum.history)


def test_genetic_algorithm_finds_target_schedule():
    target, genetic = {3, 30, 31, 70}, GeneticAlgorithm(SearchSpace(Rules(), 4), 20, np.random.default_rng(0))
    for _ in range(100):
        children = genetic.ask()
        assert [len(child) for child in children] == [4] * 20
        genetic.tell(children, np.array([len(target & set(child)) for child in children]))
    assert set(genetic.best) == target


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": 0}, "1 to 40"),
        ({"samples": 41}, "1 to 40"),
        ({"criterion": "Z"}, "criterion"),
        ({"rules": {"last_day": 3}}, "Rules"),
        ({"generations": 0}, "generations"),
    ],
)
def test_invalid_argument_error_names_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        optimize(**{"samples": 4, **arguments})

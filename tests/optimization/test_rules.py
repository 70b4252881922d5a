"""The clinic's rules, compared with an independent implementation."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hivdash import DdPCR, InputError, Rules, optimize
from hivdash.optimization.criteria import CRITERIA
from hivdash.optimization.search_space import SearchSpace


def build_rules_strategy(last_day):
    days = st.integers(0, last_day)
    return st.builds(
        Rules,
        last_day=st.integers(last_day // 2, last_day),
        first_day=st.sampled_from([0, -3, -14, -60]),
        required=st.lists(days, max_size=2),
        excluded=st.lists(days, max_size=4),
        closed_weekdays=st.lists(st.integers(0, 6), max_size=4),
        first_dose_weekday=st.integers(0, 6),
        min_gap=st.integers(1, 5),
        max_per_week=st.none() | st.integers(1, 3),
        max_ml_per_8_weeks=st.none() | st.sampled_from([5, 30, 50]),
    )


def is_legal_schedule(days, rules):
    """Return whether the sorted `days` satisfy `rules`, checking each rule directly."""

    def count_max_draws(length):
        return max(sum(first <= day < first + length for day in days) for first in days)

    return (
        rules.first_day <= min(days) <= max(days) <= rules.last_day
        and set(rules.required) <= set(days)
        and not set(rules.excluded) & set(days)
        and all((rules.first_dose_weekday + day) % 7 not in rules.closed_weekdays for day in days)
        and all(np.diff(days) >= rules.min_gap)
        and count_max_draws(7) <= (rules.max_per_week or 7)
        and count_max_draws(56) * rules.ml_per_draw <= (rules.max_ml_per_8_weeks or np.inf)
    )


@settings(max_examples=300, derandomize=True, deadline=None)
@given(build_rules_strategy(15), st.integers(1, 5))
def test_search_space_is_rejected_only_when_infeasible(rules, samples):
    exists = any(is_legal_schedule(days, rules) for days in combinations(range(rules.last_day + 1), samples))
    try:
        search_space = SearchSpace(rules, samples)
    except InputError:
        assert not exists
    else:
        rng = np.random.default_rng(0)
        days = search_space.normalize_baselines(
            search_space.to_days(search_space.repair_mask(rng.random(search_space.day_count) < 0.3, rng))
        )
        assert len(days) == samples
        assert is_legal_schedule(days, rules)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(build_rules_strategy(90), st.lists(st.integers(-5, 70), min_size=1, max_size=6, unique=True))
def test_breaches_and_addable_days_match_reference_check(rules, days):
    days = tuple(sorted(days))
    assert is_legal_schedule(days, rules) == (not rules.breaches(days))
    if is_legal_schedule(days, rules):
        free = [day not in days and is_legal_schedule(sorted([*days, day]), rules) for day in range(-20, 100)]
        assert rules.compute_free_mask(days, range(-20, 100)).tolist() == free


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_search_obeys_every_rule(criterion):
    searched_rules = []

    @settings(
        max_examples=4 if criterion in ("detection", "participants") else 10, derandomize=True, deadline=None
    )
    @given(build_rules_strategy(90), st.integers(2, 6))
    def check_search(rules, samples):
        try:
            SearchSpace(rules, samples)
        except InputError:
            return
        optimum = optimize(samples, criterion=criterion, rules=rules, generations=5)
        assert all(
            len(candidate.days) == samples and is_legal_schedule(candidate.days, rules)
            for candidate in optimum.best
        )
        searched_rules.append(rules)

    check_search()
    assert searched_rules


@pytest.mark.parametrize(
    ("rules", "baselines"),
    [
        (Rules(), (-14, -7, 0)),
        (Rules(first_day=-12, min_gap=10), (-10, 0)),
        (Rules(first_day=-3), (-3, 0)),
        (Rules(excluded=(0, -8)), (-9, -1)),
        (Rules(first_day=-21, closed_weekdays=(5, 6)), (-21, -14, -7, 0)),
    ],
)
def test_search_spaces_baselines_apart(rules, baselines):
    optimum = optimize(len(baselines), criterion="D", rules=rules.replace(last_day=0), generations=2)
    assert optimum.days == baselines


@pytest.mark.slow
def test_baselines_are_as_late_as_possible():
    for candidate in optimize(4, criterion="participants", generations=10).best:
        before = [day for day in candidate.days if day <= 0]
        assert before == [-14, -7, 0][3 - len(before) :]


def test_search_finds_only_feasible_schedule():
    rules = Rules(first_day=0, last_day=78, min_gap=2)
    assert optimize(40, criterion="D", rules=rules, generations=2).days == tuple(range(0, 79, 2))


@pytest.mark.parametrize(
    ("rules", "samples", "conflict"),
    [
        (Rules(required=(5,), closed_weekdays=(5, 6)), 3, "Day 5 is a Saturday"),
        (Rules(required=(3,), excluded=(3,)), 3, "Day 3 is excluded"),
        (Rules(required=(100,)), 3, "after the last day"),
        (Rules(required=(1, 2), min_gap=3), 3, "minimum gap of 3"),
        (Rules(required=(1, 2, 3)), 2, "more than 2"),
        (Rules(last_day=40).with_us_limits(), 6, "Only 5 of the 6 samples fit, given the limit of 50 mL"),
        (Rules(last_day=3, first_day=0), 5, "Only 4 of the 5 samples fit, given a last day of 3"),
        (Rules(last_day=3), 7, "Only 6 of the 7 samples fit, given baselines a week apart from day -14"),
        (Rules(closed_weekdays=range(7)), 1, "101 closed"),
    ],
)
def test_infeasible_rules_error_names_conflict(rules, samples, conflict):
    with pytest.raises(InputError, match=conflict):
        optimize(samples, rules=rules)


def test_breach_names_rule_and_days():
    (breach,) = Rules(max_per_week=2).breaches([0, 1, 2, 20])
    assert breach == ((0, 1, 2), "Days 0, 1, 2 break the limit of 2 draws in any 7 days.")


def test_cell_warning_reports_insufficient_draw():
    assert "yields about 2 million" in Rules(ml_per_draw=2).cell_warning(DdPCR(5))
    assert "8.33 million loaded" in Rules(ml_per_draw=5).cell_warning(DdPCR(5))
    assert Rules(ml_per_draw=5).cell_warning(DdPCR(3)) is None


def test_us_limits_apply_without_changing_clinic_limits():
    clinic_rules = Rules(max_per_week=3, max_ml_per_8_weeks=100)
    us_rules = clinic_rules.replace(us_limits=True)
    assert us_rules.windows == clinic_rules.with_us_limits().windows != clinic_rules.windows
    assert us_rules.replace(us_limits=False) == clinic_rules

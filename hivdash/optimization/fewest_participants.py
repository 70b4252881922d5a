"""The search for the days that need the fewest participants, hedged against a late rise."""

from hivdash.core.deadlines import allocate_first_phase, iterate_until_deadline
from hivdash.core.progress import Progress
from hivdash.inference.cohort import SimulationContext
from hivdash.model.schedule import Days
from hivdash.optimization import criteria
from hivdash.optimization.local_search import ScheduleSearch, SearchEffort, SearchResult
from hivdash.optimization.search_space import SearchSpace
from hivdash.trial.hedge import MAX_PARTICIPANT_RATIO, compute_delayed_power, grade_hedge
from hivdash.trial.plan import TrialPlan
from hivdash.trial.sample_size import SampleSizeSolver

_UNHEDGED_EFFORT = SearchEffort(
    generations=0, climb_count=0, fine_score_count=12, finalist_count=1, relative_day_step=0.2
)
_MAX_SIMULATED_SCHEDULES = 12  # of the hedged search's best schedules


def search_fewest_participants(
    context: SimulationContext,
    search_space: SearchSpace,
    plan: TrialPlan,
    effort: SearchEffort,
    progress: Progress,
) -> SearchResult:
    """Return the best days that keep `plan.delayed_power` for at most MAX_PARTICIPANT_RATIO times the participants.

    If no days do, return those within that size that come closest to it. The search ranks days by rough power, so
    both conditions are checked by the simulation that `detection` and `power` report.
    """
    effort = effort._replace(climb_count=2, fine_score_count=60, finalist_count=6, relative_day_step=0.2)
    criterion = criteria.build_size_criterion(context, search_space, plan)
    hedged = ScheduleSearch(
        "participants", criterion, search_space, effort, allocate_first_phase(progress, 0.8)
    ).run(context.seed)
    if not plan.delayed_power:
        return hedged

    unhedged_criterion = criteria.build_size_criterion(context, search_space, plan.replace(delayed_power=0))
    unhedged_progress = progress.select_range(0.8, 0.9).with_label("Checking the cost of the hedge")
    hints = criteria.suggest_starts(search_space, hedged.days)
    unhedged = ScheduleSearch(
        "participants", unhedged_criterion, search_space, _UNHEDGED_EFFORT, unhedged_progress
    ).run(context.seed, hints)
    unhedged_size = SampleSizeSolver(unhedged.days, context, plan).find_size(plan.power)
    if unhedged_size is None:
        return hedged

    def grade_days(days: Days) -> float:
        size = SampleSizeSolver(days, context, plan).find_size(plan.power)
        if size is None or size > MAX_PARTICIPANT_RATIO * unhedged_size:
            return -1
        return grade_hedge(compute_delayed_power(days, context, plan, size), plan)

    winner, best_grade = unhedged.best[0], -1.0
    for candidate in iterate_until_deadline(hedged.best[:_MAX_SIMULATED_SCHEDULES], progress):
        if (grade := grade_days(candidate[0])) > best_grade:
            winner, best_grade = candidate, grade
        if grade == 1:
            break
    if best_grade < 1 and grade_days(unhedged.days) >= best_grade:
        winner = unhedged.best[0]
    others = [candidate for candidate in hedged.best if candidate[0] != winner[0]]
    best = [winner, *others][: len(hedged.best)]
    return SearchResult(winner[0], hedged.history, best, hedged.timed_out or progress.is_timed_out)

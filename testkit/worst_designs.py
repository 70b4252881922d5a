"""Designs with the most expensive legal settings."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from hivdash.model.prior import SD_LIMITS
from hivdash.model.schedule import MAX_SAMPLES
from hivdash.trial.plan import SCENARIO_NAMES
from testkit.load import generate_schedules

WORST_PLAN = {"alpha": 0.0001, "scenarios": SCENARIO_NAMES}


def generate_worst_designs(user: int, new_assays: bool = False) -> Iterator[dict[str, Any]]:
    """Yield expensive designs with an assay unique to `user`. With `new_assays`, each has a different assay."""
    for index, days in zip(count(), generate_schedules(seed=10 + user, sample_count=MAX_SAMPLES)):
        visit_sd = 0.001 * (1 + user) + new_assays * 1e-6 * (1 + index)
        assay = {"million_cells": 1000, "droplets": 10_000_000, "visit_sd": visit_sd}
        yield {"days": days, "prior": {"sd": [SD_LIMITS[1]] * 5}, "ddpcr": assay}

"""Clustering of actual days into visits."""

import numpy as np
import pytest

from hivdash.inference.visit_groups import group_visits


@pytest.mark.parametrize(
    ("schedules", "expected_indices"),
    [
        pytest.param([(0, 2, 3)] * 4, [(0, 1, 2)] * 4, id="consecutive visits stay apart"),
        pytest.param([(0, 2, 14), (0, 2, 14), (-1, 3, 17)], [(0, 1, 2)] * 3, id="late visits join"),
        pytest.param(
            [(0, 2, 14), (0, 2, 14), (0, 2, 90)], [(0, 1, 2), (0, 1, 2), (0, 1, 3)], id="distant day"
        ),
        pytest.param([(0, 14), (0, 14), (0.2, 14)], [(0, 2), (0, 2), (1, 2)], id="the dose separates"),
    ],
)
def test_actual_days_are_grouped_into_visits(schedules, expected_indices):
    days = np.array(schedules, float).T
    groups = group_visits(days, np.ones(days.shape, bool))
    assert list(map(tuple, groups.indices.T)) == expected_indices

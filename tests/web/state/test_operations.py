"""Tests of the relative edits in `OPERATIONS`."""

import pytest

from hivdash import InputError
from hivdash.design.schema import MAX_TITLE_LENGTH, Design
from hivdash.model.schedule import MAX_SAMPLES
from hivdash.web.state.operations import OPERATIONS

DESIGN = Design(days=(0, 3, 10), rules={"required": [3]})


@pytest.mark.parametrize(
    ("name", "value", "expected_days", "expected_locked"),
    [
        ("add_day", 35, (0, 3, 10, 35), (3,)),
        ("remove_day", 10, (0, 3), (3,)),
        ("lock", 10, (0, 3, 10), (3, 10)),
        ("unlock", 3, (0, 3, 10), ()),
    ],
)
def test_operation_is_idempotent(name, value, expected_days, expected_locked):
    edited = OPERATIONS[name](DESIGN, value)
    assert (edited.days, edited.rules.required) == (expected_days, expected_locked)
    assert OPERATIONS[name](edited, value) == edited


@pytest.mark.parametrize(
    ("design", "name", "value", "expected_message"),
    [
        (DESIGN, "remove_day", 3, "Day 3 is locked"),
        (DESIGN, "move_day", [3, 4], "Day 3 is locked"),
        (DESIGN, "move_day", [9, 7], "Day 9 is no longer"),
        (DESIGN, "move_day", [10, 0], "Day 0 has a sample"),
        (Design(days=[5]), "remove_day", 5, "at least one"),
        (Design(days=range(MAX_SAMPLES)), "add_sample", None, "at most"),
    ],
)
def test_inapplicable_operation_raises_input_error(design, name, value, expected_message):
    with pytest.raises(InputError, match=expected_message):
        OPERATIONS[name](design, value)


@pytest.mark.parametrize(
    ("rules", "expected_day"),
    [({}, 17), ({"excluded": [17, 18]}, 19), ({"last_day": 12}, 1), ({"last_day": 0}, 1)],
)
def test_add_sample_prefers_open_day_one_week_later(rules, expected_day):
    design = Design(days=(0, 3, 10), rules=rules)
    assert set(OPERATIONS["add_sample"](design, None).days) == {0, 3, 10, expected_day}


def test_pin_generates_default_names_without_duplicates():
    pin = OPERATIONS["pin"]
    edited = pin(DESIGN, "")
    assert pin(edited, "") == pin(edited, "Plan A") == edited
    assert [pinned.name for pinned in pin(edited.replace(days=[1]), "").pinned] == ["Plan A", "Plan B"]


def test_apply_sets_every_changed_path():
    changes = {"days": [0, 7], "assay": "qpcr", "rules.first_dose_weekday": 2, "plan.power": 0.9}
    assert OPERATIONS["apply"](Design(), changes) == Design(
        days=(0, 7), assay="qpcr", rules={"first_dose_weekday": 2}, plan={"power": 0.9}
    )


def test_mark_copy_truncates_title_of_max_length():
    assert OPERATIONS["mark_copy"](Design(title="x" * MAX_TITLE_LENGTH), None).title.endswith("x (copy)")

"""Parsing of schedules from text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hivdash import InputError
from hivdash.model.schedule import format_days, to_schedule


@pytest.mark.parametrize(
    "text",
    [
        "0, 7, 14, 56",
        "56 14 7 0",
        "0;7;14;56;",
        " Days 0, 7, 14 and 56. ",
        "d0,d7,d14,d56",
        "[0, 7.0, 14, 56]",
        "0\t7\r\n14\u00a056",
    ],
)
def test_schedule_parses_common_formats(text):
    assert to_schedule(text) == (0, 7, 14, 56)


@pytest.mark.parametrize(
    "text", ["-7, -1, 0, 1", "−7 −1 0 1", "–7, –1 to 1", "d-7; -1-1", "-7 to -7, -1 - 1"]
)
def test_schedule_parses_negative_days(text):
    assert to_schedule(text) == (-7, -1, 0, 1)


@pytest.mark.parametrize("text", ["1-3, 9", "1 - 3 9", "1–3,9", "1 to 3 and 9"])
def test_schedule_parses_day_ranges(text):
    assert to_schedule(text) == (1, 2, 3, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0, 7.5", "'7.5' is not a day"),
        ("day-0, day-7", "'day-0' is not a day"),
        ("-61", "-60 to 730"),
        ("week 2", "'week' is not a day"),
        ("1,000", "'000' is not a day"),
        ("9-3", "backwards"),
        ("7, 7", "twice"),
        ("0-40", "at most 40"),
        ("731", "from -60 to 730, not 731"),
        ("1 " * 5000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_schedule_error_names_cause(text, message):
    with pytest.raises(InputError, match=message):
        to_schedule(text)


@pytest.mark.slow
@settings(max_examples=500, derandomize=True)
@given(st.text() | st.text("0123456789 ,;-.dto"))
def test_fuzzed_text_parses_to_valid_schedule_or_is_rejected(text):
    try:
        days = to_schedule(text)
    except InputError:
        return
    assert -60 <= days[0] <= days[-1] <= 730
    assert to_schedule(format_days(days)) == days == tuple(sorted(set(days)))

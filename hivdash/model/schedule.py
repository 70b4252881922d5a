"""Validation and parsing of sample days, and the schedules of the published trials."""

import re
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from hivdash.core.errors import InputError, ItemName, format_value
from hivdash.core.validation import validate_integer

FIRST_DAY, LAST_DAY = -60, 730
MAX_SAMPLES = 40
_MAX_TEXT_LENGTH = 4000

Days = tuple[int, ...]
_EACH_DAY = ItemName("Each day")


def to_sorted_days(days: Any, name: str = _EACH_DAY, max_count: int = LAST_DAY - FIRST_DAY + 1) -> Days:
    """Return `days` as sorted integers, duplicates kept. `name` is the subject of the error for an invalid day.

    Raise `InputError` for more than `max_count` days, or a day outside FIRST_DAY to LAST_DAY.
    """
    if isinstance(days, str):
        days = parse_days(days)
    if not isinstance(days, Iterable) or isinstance(days, bytes | dict) or getattr(days, "ndim", 1) != 1:
        raise InputError(
            f"Give the days as a list of whole numbers, such as [0, 7, 14], not {format_value(days)}."
        )
    days = list(islice(days, max_count + 1))
    if len(days) > max_count:
        raise InputError(f"There can be at most {max_count} sample days. Remove some.")
    return tuple(sorted(validate_integer(day, name, FIRST_DAY, LAST_DAY) for day in days))


def to_schedule(days: Any) -> Days:
    """Return `days` as a schedule: 1 to 40 distinct days, sorted. Raise `InputError` if it is not one."""
    schedule = to_sorted_days(days, ItemName("Each sample day"), MAX_SAMPLES)
    if not schedule:
        raise InputError("A schedule needs at least one sample day, such as 0, 7, 14, 56.")
    for day, next_day in pairwise(schedule):
        if day == next_day:
            raise InputError(f"Day {day} is listed twice. A schedule takes one sample a day, so remove one.")
    return schedule


Schedule = Annotated[Days, BeforeValidator(to_schedule)]


def parse_days(text: str) -> list[int]:
    """Parse `text` such as "0, 7, 14, 56", "days 0 7 and 14", "d-7; d0" or a run such as "1-4"."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise InputError(f"That list of days is longer than {_MAX_TEXT_LENGTH} characters.")
    days: list[int] = []
    normalized = re.sub(
        r"(?<=\d)(?:\s*(?:–|\bto\b)\s*|\s+-\s+)(?=[-–]?\d)", "-", text.lower().replace("−", "-")
    )
    for token in re.split(r"[\s,;&\[\]()]+", normalized.rstrip(". ")):
        if token in ("", "day", "days", "and"):
            continue
        match = re.fullmatch(
            r"(?:day|d)?(?!000|-0)(-?\d{1,6})(?:\.0)?(?:-(-?\d{1,6}))?", token.replace("–", "-")
        )
        if not match:
            raise InputError(
                f"{format_value(token)} is not a day. Type whole days from {FIRST_DAY} to {LAST_DAY},"
                " such as 0, 7, 14, 56."
            )
        first, last = (
            validate_integer(int(day), _EACH_DAY, FIRST_DAY, LAST_DAY)
            for day in (match[1], match[2] or match[1])
        )
        if last < first:
            raise InputError(f"The run {token} goes backwards. Type it as {last} to {first}.")
        days += range(first, last + 1)
    return days


def format_days(days: Iterable[int]) -> str:
    return ", ".join(str(day) for day in days)


class PublishedSchedule(NamedTuple):
    """A published schedule, with a `note` on its source."""

    days: Days
    note: str


PUBLISHED_SCHEDULES = {
    "Hatano": PublishedSchedule((0, 7, 14, 56), "Hatano et al. 2013: ddPCR, 31 participants."),
    "Lewin": PublishedSchedule(
        (0, 1, 3, 7, 14, 28, 56, 84),
        "Rasmussen et al. 2018: 40 participants. The drug stopped on day 56; this model assumes that it"
        " continues.",
    ),
    "Buzon": PublishedSchedule(
        (0, 14, 28, 84, 168, 336),
        "Buzon et al. 2010: 13 of 45 intensified participants showed a transient rise.",
    ),
    "Weekly": PublishedSchedule(
        (0, 7, 14, 21, 28, 35, 42, 49), "The uniform schedule of Cannon et al. 2017."
    ),
}


def find_nearest_published(sample_count: int) -> str:
    """Return the name of the real trial whose number of samples is nearest to `sample_count`."""
    return min(
        ("Hatano", "Buzon", "Lewin"), key=lambda name: abs(len(PUBLISHED_SCHEDULES[name].days) - sample_count)
    )

"""The errors whose messages are shown to users."""

import reprlib
from typing import Any


class InputError(ValueError):
    """Invalid input. A subclass of `ValueError`.

    The message says what to change, and is shown to the user. Any other exception is an internal error, and is
    logged with its traceback.
    """


class ItemName(str):
    """The subject of a `FieldError` that concerns one item of a field, such as "Each day", and not the whole field."""


class FieldError(InputError):
    """The value of `subject` does not meet `requirement`, the rest of a sentence that follows "must be"."""

    def __init__(self, subject: str, requirement: str) -> None:
        super().__init__(subject, requirement)
        self.subject, self.requirement = subject, requirement

    def __str__(self) -> str:
        return f"{self.subject} must be {self.requirement}"


class RangeError(FieldError):
    """The `value` of `subject` is not a number from `low` to `high`."""

    def __init__(self, subject: str, low: float, high: float, value: Any) -> None:
        super().__init__(subject, f"a number from {low:,.10g} to {high:,.10g}, not {format_value(value)}.")
        self.low, self.high = low, high
        self.args = subject, low, high, value  # what pickle passes to __init__


def format_value(value: Any) -> str:
    """Return `value` as an error message quotes it, in at most 60 characters."""
    builtin_value = value.tolist() if hasattr(value, "tolist") else value
    return "empty" if builtin_value in (None, "") else reprlib.repr(builtin_value)[:60]

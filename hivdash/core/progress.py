"""Progress reporting and deadlines for long computations."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Progress:
    """A listener and a deadline. The default ignores reports and has no deadline.

    `listener` receives the fraction done, a short sentence, and a JSON-ready partial result or None. `deadline` is a
    `time.monotonic` value. `start` and `span` map this step's fraction to that of the whole computation.
    """

    listener: Callable[[float, str, Any], None] | None = None
    deadline: float = math.inf
    start: float = 0.0
    span: float = 1.0
    # Shared with every step that is derived from this instance.
    _missed_deadlines: set[float] = field(default_factory=set, repr=False, compare=False)

    def __call__(self, fraction: float, text: str, partial: Any = None) -> None:
        """Report `fraction` of this step as done, with the status `text` and a `partial` result."""
        if self.listener:
            self.listener(self.start + self.span * fraction, text, partial)

    def select_range(self, start: float, end: float) -> Progress:
        """Return the progress of a step that covers the fractions `start` to `end` of this one."""
        return replace(self, start=self.start + self.span * start, span=self.span * (end - start))

    def select_step(self, index: int, count: int) -> Progress:
        """Return the progress of step `index` of `count` equal steps."""
        return self.select_range(index / count, (index + 1) / count)

    def with_label(self, text: str) -> Progress:
        """Return the progress of an inner step that reports `text` and omits its partial results."""
        listener = self.listener
        return replace(
            self, listener=listener and (lambda fraction, _text, _partial: listener(fraction, text, None))
        )

    @property
    def is_timed_out(self) -> bool:
        """Whether the deadline has passed. Reading it records a missed deadline for `is_on_time`."""
        if time.monotonic() >= self.deadline:
            self._missed_deadlines.add(self.deadline)
        return self.deadline in self._missed_deadlines

    @property
    def is_on_time(self) -> bool:
        """Whether neither this nor any step of it, which may have an earlier deadline, has timed out."""
        return not (self.is_timed_out or self._missed_deadlines)


NULL_PROGRESS = Progress()

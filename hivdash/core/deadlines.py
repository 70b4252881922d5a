"""Division of a time limit between the steps of a computation, so that it returns a result by its deadline."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hivdash.core.progress import Progress


def allocate_first_phase(progress: Progress, fraction: float) -> Progress:
    """Return the progress of the first `fraction` of the work, limited to that fraction of the remaining time."""
    now = time.monotonic()
    return replace(progress.select_range(0, fraction), deadline=now + fraction * (progress.deadline - now))


def iterate_until_deadline[T](items: Iterable[T], progress: Progress, min_items: int = 1) -> Iterator[T]:
    """Yield `items` until the deadline of `progress`, and at least `min_items` of them."""
    for index, item in enumerate(items):
        if index >= min_items and progress.is_timed_out:
            return
        yield item

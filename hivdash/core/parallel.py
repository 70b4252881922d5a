"""Mapping a function over items in two threads, until a deadline."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from hivdash.core.progress import NULL_PROGRESS, Progress

_THREAD_COUNT = 2  # more would mostly wait for the GIL, and each allocates its own arrays


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], progress: Progress = NULL_PROGRESS, min_items: int = 1
) -> Iterator[R]:
    """Yield `function(item)` for `items` in order, two at a time, until the deadline of `progress`.

    At least `min_items` are processed. Threads are faster only if `function` works on large arrays.
    """

    def call_before_deadline(index: int, item: T) -> list[R]:
        return [] if index >= min_items and progress.is_timed_out else [function(item)]

    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for results in pool.map(call_before_deadline, count(), items):
            if not results:
                return
            yield results[0]

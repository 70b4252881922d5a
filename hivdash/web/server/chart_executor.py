"""A single thread for the charts that are too fast to need a job.

Each thread retains the memory of its largest calculation, and more threads would slow the live score.
"""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from hivdash.web.server.dash_protocol import get_page_load_id

MAX_CACHED_RESULTS = 16


class ChartExecutor:
    """Queues at most one call per page load and function, and caches results by arguments."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "chart")
        self._call_cached: Callable[..., Any] = lru_cache(MAX_CACHED_RESULTS)(
            lambda function, *arguments: function(*arguments)
        )
        self._latest_futures: WeakValueDictionary[Hashable, Future[Any]] = WeakValueDictionary()
        self._lock = threading.Lock()

    def submit[Result](self, function: Callable[..., Result], *arguments: Hashable) -> Future[Result]:
        """Queue `function(*arguments)`. Call this only inside a Dash callback.

        Cancel the same page load's pending call of `function`, whose result Dash would ignore.
        """
        key = (get_page_load_id(), function)
        with self._lock:
            if superseded := self._latest_futures.get(key):
                superseded.cancel()
            self._latest_futures[key] = future = self._executor.submit(
                self._call_cached, function, *arguments
            )
        return future


CHART_EXECUTOR = ChartExecutor()

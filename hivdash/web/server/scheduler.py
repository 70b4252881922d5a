"""Time-shares one thread among stepwise calculations, so that a fast one never waits for a slow one to finish.

A calculation advances only while a request is waiting for it. A superseded or abandoned one therefore uses no
processor time, and one that is requested again soon resumes where it paused.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

MAX_CACHED_RESULTS = 256
# A paused calculation holds a few megabytes.
MAX_PAUSED_CALCULATIONS = 16
PAUSED_TTL_SECONDS = 10
# Each request starts with this charge, so that a new one with a small share is not scheduled first.
INITIAL_CHARGE_SECONDS = 0.01


@dataclass(eq=False)
class _Calculation[Result]:
    """The state of one generator, shared by all requests for its key."""

    steps: Iterator[Result | None]
    latest_result: Result | None = None
    error: Exception | None = None
    has_started: bool = False
    is_finished: bool = False
    last_request_time: float = 0

    def run_step(self) -> None:
        """Advance `steps` once, and record its value, its end or its exception."""
        self.has_started = True
        try:
            self.latest_result = next(self.steps)
        except StopIteration:
            self.is_finished = True
        except Exception as error:
            self.error, self.is_finished = error, True


@dataclass(eq=False)
class _PendingRequest[Result]:
    """A blocked call of `Scheduler.get_results`."""

    calculations: list[_Calculation[Result]]
    share: float
    charged_seconds: float = INITIAL_CHARGE_SECONDS  # of the thread's time
    finished_event: threading.Event = field(default_factory=threading.Event)

    def get_next_calculation(self) -> _Calculation[Result] | None:
        return next((calculation for calculation in self.calculations if not calculation.is_finished), None)


class Scheduler[Key: Hashable, Result]:
    """A weighted fair scheduler for the generator function `calculate`, whose last yielded value is the result."""

    def __init__(self, calculate: Callable[[Key], Iterator[Result | None]]) -> None:
        self._calculate = calculate
        self._calculations: dict[Key, _Calculation[Result]] = {}
        self._requests: list[_PendingRequest[Result]] = []
        self._condition = threading.Condition()
        # Started lazily, because the fork server also imports the page and must have no threads.
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    def get_results(
        self, keys: Sequence[Key], timeout_seconds: float, share: float = 1
    ) -> list[Result | None]:
        """Calculate `keys` in order for at most `timeout_seconds`. Return their results, with None if unfinished.

        Concurrent requests get the thread's time in proportion to `share`. A calculation's exception is
        re-raised.
        """
        with self._condition:
            if self._thread.ident is None:
                self._thread.start()
            request = _PendingRequest([self._get_or_create_calculation(key) for key in keys], share)
            self._requests.append(request)
            self._notify_finished_requests()
            self._condition.notify()
        request.finished_event.wait(timeout_seconds)
        with self._condition:
            self._requests.remove(request)
            for calculation in request.calculations:
                calculation.last_request_time = time.monotonic()
            self._evict_calculations()
        for calculation in request.calculations:
            if calculation.error:
                raise calculation.error
        return [
            calculation.latest_result if calculation.is_finished else None
            for calculation in request.calculations
        ]

    def _get_or_create_calculation(self, key: Key) -> _Calculation[Result]:
        """Return the calculation for `key`, replacing one that failed."""
        calculation = self._calculations.get(key)
        if calculation is None or calculation.error:
            calculation = self._calculations[key] = _Calculation(self._calculate(key))
        return calculation

    def _notify_finished_requests(self) -> None:
        for request in self._requests:
            if not request.get_next_calculation():
                request.finished_event.set()

    def _evict_calculations(self) -> None:
        """Evict the calculations that no request awaits, except the most recent finished and paused ones."""
        now, calculations = time.monotonic(), self._calculations
        by_recency = sorted(
            calculations.values(), key=lambda calculation: calculation.last_request_time, reverse=True
        )
        finished = [calculation for calculation in by_recency if calculation.is_finished]
        paused = [
            calculation
            for calculation in by_recency
            if calculation.has_started
            and not calculation.is_finished
            and now - calculation.last_request_time < PAUSED_TTL_SECONDS
        ]
        awaited = [calculation for request in self._requests for calculation in request.calculations]
        retained = {*awaited, *finished[:MAX_CACHED_RESULTS], *paused[:MAX_PAUSED_CALCULATIONS]}
        self._calculations = {
            key: calculation for key, calculation in calculations.items() if calculation in retained
        }

    def _run_loop(self) -> None:
        while True:
            self._run_next_step()

    def _run_next_step(self) -> None:
        """Run one step for the request with the least charged time per share, or wait if there is none."""
        with self._condition:
            self._notify_finished_requests()
            waiting = [
                (request, calculation)
                for request in self._requests
                if (calculation := request.get_next_calculation())
            ]
            if not waiting:
                if not self._condition.wait(PAUSED_TTL_SECONDS):
                    self._evict_calculations()
                return
        request, calculation = min(waiting, key=lambda pair: pair[0].charged_seconds / pair[0].share)
        start_time = time.perf_counter()
        calculation.run_step()
        request.charged_seconds += time.perf_counter() - start_time

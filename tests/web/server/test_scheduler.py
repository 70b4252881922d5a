"""The live score's scheduler and the chart executor, with calculations that the tests control."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import Flask

from hivdash.web.server import scheduler
from hivdash.web.server.chart_executor import ChartExecutor
from hivdash.web.server.scheduler import Scheduler
from testkit.servers import wait_for

TIMEOUT_SECONDS = 60


class FakeCalculation:
    """A generator function that finishes an integer key in that many steps, and any key on `finish_event`."""

    def __init__(self):
        self.start_counts, self.step_counts, self.closed_keys = Counter(), Counter(), set()
        self.finish_event = threading.Event()

    def __call__(self, key):
        self.start_counts[key] += 1
        try:
            while not (self.step_counts[key] == key or self.finish_event.is_set()):
                self.step_counts[key] += 1
                time.sleep(0.001)
                yield "rough"
            yield f"answer to {key}"
        finally:
            self.closed_keys.add(key)


@pytest.fixture
def calculation():
    fake_calculation = FakeCalculation()
    yield fake_calculation
    fake_calculation.finish_event.set()


def test_fast_calculation_finishes_while_slow_ones_are_pending(calculation):
    shared_scheduler = Scheduler(calculation)
    with ThreadPoolExecutor(5) as executor:
        blocked_futures = [
            executor.submit(shared_scheduler.get_results, [name], TIMEOUT_SECONDS) for name in "abcde"
        ]
        wait_for(lambda: len(calculation.step_counts) == 5)
        assert shared_scheduler.get_results([3, 4], TIMEOUT_SECONDS) == ["answer to 3", "answer to 4"]
        assert not any(future.done() for future in blocked_futures)
        calculation.finish_event.set()
    assert [future.result() for future in blocked_futures] == [[f"answer to {name}"] for name in "abcde"]


def test_request_with_negligible_share_waits_for_others(calculation):
    slow_step_counts = set()

    def record_slow_steps(key):
        for step in calculation(key):
            if key == 20:
                slow_step_counts.add(calculation.step_counts["slow"])
            yield step

    shared_scheduler = Scheduler(record_slow_steps)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(shared_scheduler.get_results, ["slow"], TIMEOUT_SECONDS, share=1e-9)
        wait_for(lambda: calculation.step_counts["slow"])
        assert shared_scheduler.get_results([20], TIMEOUT_SECONDS) == ["answer to 20"]
        calculation.finish_event.set()
    assert len(slow_step_counts) == 1


def test_equal_keys_are_calculated_once(calculation):
    shared_scheduler = Scheduler(calculation)
    with ThreadPoolExecutor(5) as executor:
        results = list(
            executor.map(lambda _: shared_scheduler.get_results([50, 50], TIMEOUT_SECONDS), range(10))
        )
    assert results == [["answer to 50"] * 2] * 10
    assert calculation.start_counts == {50: 1}


def test_abandoned_calculation_pauses_and_resumes_on_request(calculation):
    shared_scheduler = Scheduler(calculation)
    assert shared_scheduler.get_results([1], TIMEOUT_SECONDS) == ["answer to 1"]
    while not calculation.step_counts["slow"]:
        assert shared_scheduler.get_results([1, "slow"], 0.02) == ["answer to 1", None]
    shared_scheduler.get_results([2], TIMEOUT_SECONDS)  # Any step in progress has finished.
    step_count = calculation.step_counts["slow"]
    shared_scheduler.get_results([30], TIMEOUT_SECONDS)
    assert calculation.step_counts["slow"] == step_count
    calculation.finish_event.set()
    assert shared_scheduler.get_results(["slow"], TIMEOUT_SECONDS) == ["answer to slow"]
    assert calculation.start_counts["slow"] == 1


def test_paused_calculation_is_evicted_after_its_ttl(calculation, monkeypatch):
    monkeypatch.setattr(scheduler, "PAUSED_TTL_SECONDS", 0.05)
    shared_scheduler = Scheduler(calculation)
    while not calculation.step_counts["slow"]:
        shared_scheduler.get_results(["slow"], 0.02)
    assert wait_for(lambda: calculation.closed_keys) == {"slow"}


def test_exception_reaches_caller_and_is_not_cached():
    divisors = iter([0, 2])

    def divide_key(key):
        yield key / next(divisors)

    shared_scheduler = Scheduler(divide_key)
    with pytest.raises(ZeroDivisionError):
        shared_scheduler.get_results([6], TIMEOUT_SECONDS)
    assert shared_scheduler.get_results([6], TIMEOUT_SECONDS) == [3]


def test_chart_executor_cancels_superseded_calls_and_caches_equal_ones():
    executor, computed_numbers, release_event = ChartExecutor(), [], threading.Event()

    def compute_chart(number):
        computed_numbers.append(number)
        release_event.wait(TIMEOUT_SECONDS)
        return -number

    def submit_chart(page_load_id, number):
        with Flask(__name__).test_request_context(query_string={"endId": page_load_id}):
            return executor.submit(compute_chart, number)

    submit_chart("mine", 1)
    wait_for(lambda: computed_numbers)
    superseded, other_page, newest, duplicate = (
        submit_chart("mine", 2),
        submit_chart("theirs", 3),
        submit_chart("mine", 4),
        submit_chart("third", 4),
    )
    release_event.set()
    assert superseded.cancelled()
    assert [future.result() for future in (other_page, newest, duplicate)] == [-3, -4, -4]
    assert computed_numbers == [1, 3, 4]

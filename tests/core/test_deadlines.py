"""Ordering, deadlines and errors of `map_in_threads`."""

import threading

import pytest

from hivdash.core.parallel import map_in_threads
from hivdash.core.progress import Progress


def test_map_in_threads_runs_concurrently_and_preserves_order():
    third_item_started = threading.Event()

    def compute_square(item):
        if item == 0:
            assert third_item_started.wait(30)
        elif item == 2:
            third_item_started.set()
        return item * item

    assert list(map_in_threads(compute_square, range(5))) == [0, 1, 4, 9, 16]


@pytest.mark.parametrize("min_items", [0, 1, 3])
def test_map_in_threads_starts_only_min_items_after_deadline(min_items):
    started = []
    results = list(map_in_threads(started.append, range(9), Progress(deadline=0), min_items))
    assert results == [None] * min_items
    assert sorted(started) == list(range(min_items))


def test_map_in_threads_propagates_error_without_leaking_threads():
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda item: 1 / item, [1, 0, 2]))
    assert set(threading.enumerate()) <= threads

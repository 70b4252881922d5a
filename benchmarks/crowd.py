"""Latency of one user's live score while five others use the worst legal settings: python -m benchmarks.crowd

Each of the five has 40 samples, the widest prior and a distinct assay. The sixth user drags one of six samples at the
defaults.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from benchmarks.support import print_table
from hivdash.trial.plan import DEFAULT_PLAN, MAX_PARTICIPANTS_PER_ARM
from testkit.client import Client
from testkit.load import generate_schedules
from testkit.servers import run_server
from testkit.worst_designs import WORST_PLAN, generate_worst_designs

USER_COUNT = 5
SCORE_COUNT = 150
PAUSE_SECONDS = 0.05
STRIP_INTERVAL_SECONDS = 0.5
BROWSER_CONNECTIONS = 6
TARGET_SECONDS = 0.3

Behaviour = Callable[[Client, int, threading.Event], None]


def simulate_dragging(client: Client, user_index: int, stop_event: threading.Event) -> None:
    """Until `stop_event`, score new days after each response, and send a non-blocking strip request every 0.5 s."""
    designs, is_slow, last_strip_time = generate_worst_designs(user_index), False, 0.0
    with ThreadPoolExecutor(BROWSER_CONNECTIONS - 1) as connections:
        strips = []
        while not stop_event.is_set():
            design = next(designs)
            if time.monotonic() - last_strip_time > STRIP_INTERVAL_SECONDS:
                last_strip_time = time.monotonic()
                strips.append(connections.submit(client.request_gain_strip, design))
            is_slow = "pending" in client.request_score(design, is_slow)
    for strip in strips:
        strip.result().raise_for_status()


def simulate_assay_changes(client: Client, user_index: int, stop_event: threading.Event) -> None:
    """Until `stop_event`, wait for each score and then change an assay setting, which needs a new likelihood table."""
    designs = generate_worst_designs(user_index, new_assays=True)
    while not stop_event.is_set():
        design, is_slow = next(designs), False
        while not stop_event.is_set() and "pending" in client.request_score(design, is_slow):
            is_slow = True


def simulate_sizing(client: Client, user_index: int, stop_event: threading.Event) -> None:
    """Until `stop_event`, request the largest trial's power in all scenarios; an even `user_index` at minimum alpha."""
    plan = {**WORST_PLAN, "alpha": DEFAULT_PLAN.alpha} if user_index % 2 else WORST_PLAN
    designs = generate_worst_designs(user_index)
    while not stop_event.is_set():
        design, is_slow = (
            {**next(designs), "plan": plan, "participants_per_arm": MAX_PARTICIPANTS_PER_ARM},
            False,
        )
        while not stop_event.is_set() and "pending" in client.request_score(design, is_slow, "size"):
            is_slow = True


@contextmanager
def run_background_users(url: str, behaviour: Behaviour | None) -> Iterator[None]:
    """Run `behaviour` against `url` in `USER_COUNT` threads while the context is active. None runs nothing."""
    stop_event = threading.Event()
    with ThreadPoolExecutor(USER_COUNT) as pool:
        futures = [
            pool.submit(behaviour, Client(url), user_index, stop_event)
            for user_index in range(USER_COUNT)
            if behaviour
        ]
        try:
            yield
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def main() -> None:
    rows, targets_met = [], True
    with run_server() as server:
        client, days = Client(server.url), generate_schedules(seed=2)
        behaviours = {
            "absent": None,
            "dragging": simulate_dragging,
            "changing assays": simulate_assay_changes,
            "sizing": simulate_sizing,
        }
        for name, behaviour in behaviours.items():
            seconds: dict[str, list[float]] = {"score": [], "size": []}
            with run_background_users(server.url, behaviour):
                for _ in range(SCORE_COUNT):
                    time.sleep(PAUSE_SECONDS)
                    design = {"days": next(days)}
                    for route, times in seconds.items():
                        start = time.perf_counter()
                        client.wait_for_score(design, route)
                        times.append(time.perf_counter() - start)
            for route, times in seconds.items():
                rows.append(
                    [name, route, *(f"{1000 * value:.0f}" for value in np.percentile(times, [50, 95, 100]))]
                )
            targets_met &= np.percentile(seconds["score"], 95) < TARGET_SECONDS
    print_table(["The five others", "Her", "Median, ms", "95th percentile, ms", "Longest, ms"], rows)
    if not targets_met:
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()

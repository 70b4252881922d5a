"""Jobs over HTTP, on a server with two web workers, two slots and a queue of four."""

import os
import re
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hivdash.jobs import messages
from testkit.client import Client, build_job_body
from testkit.servers import is_alive, wait_for


def create_unique_text():
    return secrets.token_hex(16)


def test_concurrent_users_each_receive_their_own_results(fault_server):
    """Dash's stock manager hangs, responds with 500 or drops results here. Polls reach either worker."""

    def run_jobs(_):
        with Client(fault_server.url) as client:
            texts = [create_unique_text() for _ in range(8)]
            return texts, [client.run_job("echo", {"text": text})["value"]["text"] for text in texts]

    with ThreadPoolExecutor(4) as executor:
        for expected, actual in executor.map(run_jobs, range(4)):
            assert actual == expected


def test_equal_requests_from_two_users_are_separate_jobs(client, fault_server, gate):
    first_job = client.start_job("echo", gate.request)
    second_job = Client(fault_server.url).start_job("echo", gate.request)
    assert first_job.wait_for_partial()["pid"] != second_job.wait_for_partial()["pid"]
    first_job.discard()
    gate.open()
    assert second_job.wait_for_outcome()["state"] == "done"
    assert first_job.wait_for_outcome()["state"] == "cancelled"


def test_job_handles_are_invalid_for_another_page_load(client, fault_server):
    job = client.start_job("echo", {"text": create_unique_text()})
    job.wait_for_outcome()
    assert (
        Client(fault_server.url).post_callback(build_job_body("echo", None), **job.handles).status_code == 204
    )


def test_result_is_readable_repeatedly_and_from_a_new_page_load(client, fault_server):
    request = {"text": create_unique_text(), "seconds": 0}
    job = client.start_job("echo", request)
    outcome = job.wait_for_outcome()
    assert outcome["request"] == request
    assert job.wait_for_outcome() == outcome
    assert Client(fault_server.url).start_job("echo", None, job.id).wait_for_outcome() == outcome
    assert client.start_job("echo", None).wait_for_outcome()["state"] == "unknown"


def test_duplicate_submission_runs_once(client, fault_server, gate):
    job = client.start_job("echo", gate.request)
    pid = job.wait_for_partial()["pid"]
    assert client.start_job("echo", gate.request, job.id).wait_for_partial()["pid"] == pid
    assert fault_server.get_health() == {"status": "ok", "running": 1, "waiting": 0}


def test_job_cancelled_before_submission_never_starts(client, fault_server, gate):
    job_id = create_unique_text()
    client.send_request("DELETE", f"jobs/{job_id}")
    assert client.start_job("echo", gate.request, job_id).get_status()["state"] == "cancelled"
    assert fault_server.is_idle()


def test_queue_is_fifo_and_rejects_job_when_full(client, fault_server, gate):
    jobs = [client.start_job("echo", gate.request) for _ in range(6)]
    for job in jobs[:2]:
        job.wait_for_partial()
    assert [job.get_status().get("place") for job in jobs] == [None, None, 1, 2, 3, 4]
    assert client.run_job("echo", gate.request)["message"] == messages.QUEUE_FULL.format(length=4)

    jobs[3].discard()
    jobs[0].discard()
    jobs[2].wait_for_partial()
    wait_for(lambda: [job.get_status()["place"] for job in jobs[4:]] == [1, 2])
    assert fault_server.get_health() == {"status": "ok", "running": 2, "waiting": 2}
    gate.open()
    assert [job.wait_for_outcome()["state"] == "done" for job in jobs] == [
        False,
        True,
        True,
        False,
        True,
        True,
    ]


def test_cancel_kills_a_busy_process(client, gate):
    job = client.start_job("echo", {**gate.request, "manner": "spin"})
    pid = job.wait_for_partial()["pid"]
    job.discard()
    wait_for(lambda: not psutil.pid_exists(pid))
    assert job.wait_for_outcome()["state"] == "cancelled"


def test_killed_job_reports_failure_and_frees_its_slot(client, gate):
    jobs = [client.start_job("echo", gate.request) for _ in range(2)]
    for job in jobs:
        os.kill(job.wait_for_partial()["pid"], signal.SIGKILL)
    assert [job.wait_for_outcome()["message"] for job in jobs] == [messages.PROCESS_KILLED] * 2
    assert client.run_job("echo", {"text": create_unique_text()})["state"] == "done"


def test_job_process_is_isolated_and_has_low_priority(client, fault_server, gate):
    job = client.start_job("echo", gate.request)
    process = psutil.Process(job.wait_for_partial()["pid"])
    assert process.net_connections("inet") == []
    assert not [file for file in process.open_files() if str(fault_server.cache_dir) in file.path]
    assert process.nice() > 0
    gate.open()
    assert job.wait_for_outcome()["value"]["blas_threads"] == 1
    wait_for(lambda: not is_alive(process.pid))


def test_job_uses_spare_process_and_short_poll_interval(client, fault_server, gate):
    workers = fault_server.list_web_workers()
    # Each web worker has a resource tracker, a fork server and a spare process.
    wait_for(lambda: all(len(worker.children(recursive=True)) == 3 for worker in workers))
    existing_pids = [process.pid for process in fault_server.list_processes()]
    assert client.start_job("echo", gate.request).wait_for_partial()["pid"] in existing_pids
    callbacks = client.send_request("GET", "_dash-dependencies").json()
    assert max(callback["background"]["interval"] for callback in callbacks if callback["background"]) <= 250


def test_cached_result_needs_no_slot(client, gate):
    request = {"text": create_unique_text()}
    first = client.run_job("echo", request)["value"]
    assert client.run_job("auto", request)["value"]["run"] != first["run"]
    for _ in range(2):
        client.start_job("echo", gate.request)
    assert client.start_job("echo", request).get_status()["value"] == first


def test_failure_is_not_cached(client, gate):
    job = client.start_job("echo", gate.request)
    os.kill(job.wait_for_partial()["pid"], signal.SIGKILL)
    assert job.wait_for_outcome()["state"] == "failed"
    gate.open()
    assert client.run_job("echo", gate.request)["state"] == "done"


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"seconds": -1}, "seconds: Input should be greater than or equal to 0."),
        ({"manner": "refuse", "text": "that"}, "Choose something other than that."),
        ({"manner": "miscalculate"}, messages.INTERNAL_ERROR),
        ({"manner": "crash"}, messages.PROCESS_KILLED),
    ],
)
def test_failures_have_user_facing_messages(client, request_, message):
    assert client.run_job("echo", request_)["message"] == message


def test_exception_is_logged_with_traceback_but_without_request(client, fault_server):
    secret = create_unique_text()
    job = client.start_job("echo", {"manner": "raise", "text": secret})
    assert job.wait_for_outcome() == {"job": job.id, "state": "failed", "message": messages.INTERNAL_ERROR}
    assert re.search(
        rf"job echo {job.name[:8]} failed .*KeyError\n(.*\n)*.*raise KeyError", fault_server.read_log()
    )
    assert secret not in fault_server.read_log()


def test_log_records_job_name_run_time_and_queue_time(client, fault_server, gate):
    """Each duration is bounded by the order of events, so the test does not depend on the machine's speed."""
    queue_seconds, run_seconds, rounding_seconds = 0.3, 0.5, 0.005
    blocking_jobs = [client.start_job("echo", gate.request) for _ in range(2)]
    before_submit = time.monotonic()
    job = client.start_job("echo", gate.request)
    time.sleep(queue_seconds)  # A run time that included this would exceed its upper bound.
    before_start = time.monotonic()
    blocking_jobs[0].discard()
    job.wait_for_partial()
    after_start = time.monotonic()
    time.sleep(run_seconds)
    gate.open()
    job.wait_for_outcome()
    after_end = time.monotonic()

    pattern = rf"job echo {job.name[:8]} done after ([\d.]+) s \(waited ([\d.]+) s\)"
    run_time, queue_time = map(float, re.search(pattern, fault_server.read_log()).groups())
    assert run_seconds <= run_time <= after_end - before_start + rounding_seconds
    assert queue_time <= after_start - before_submit + rounding_seconds
    assert job.id not in fault_server.read_log()


@pytest.mark.parametrize("manner", ["sleep", "refuse", "raise"])
def test_private_job_leaves_no_plaintext_on_disk(client, fault_server, manner):
    secret = create_unique_text()
    job = client.start_job("private", {"text": secret, "seconds": 0.4, "manner": manner})
    job.wait_for_outcome()
    job.discard()
    wait_for(fault_server.is_idle)
    assert fault_server.find_files_containing(secret) == []


def test_private_outcome_requires_job_id_and_cookie(client, fault_server):
    job = client.start_job("private", {"text": create_unique_text()})
    outcome = job.wait_for_outcome()
    reloaded = Client(fault_server.url, cookies=client.cookies)
    assert reloaded.start_job("private", None, job.id).wait_for_outcome() == outcome
    # A proxy's log may hold the id.
    assert (
        Client(fault_server.url).start_job("private", None, job.id).wait_for_outcome()["state"] == "unknown"
    )


def test_status_response_has_only_the_public_fields_of_its_state(client, gate):
    jobs = [client.start_job("echo", gate.request) for _ in range(3)]
    jobs[0].wait_for_partial()
    assert set(jobs[0].get_status()) == {"job", "state", "fraction", "text", "partial"}
    assert set(jobs[2].get_status()) == {"job", "state", "place"}
    jobs[2].discard()
    assert set(jobs[2].get_status()) == {"job", "state"}
    gate.open()
    assert set(jobs[0].wait_for_outcome()) == {"job", "state", "request", "value"}


def test_job_receives_results_cached_by_earlier_job(client):
    first, second = create_unique_text(), create_unique_text()
    client.run_job("recalling", {"text": first})
    outcome = client.run_job("recalling", {"text": second})
    assert (outcome["request"], outcome["value"]["text"]) == ({"text": second}, first + second)


def test_only_public_results_are_cached(client, fault_server):
    request = {"text": create_unique_text()}
    assert (
        client.run_job("private", request)["value"]["run"]
        != client.run_job("private", request)["value"]["run"]
    )
    public_text = create_unique_text()
    client.run_job("echo", {"text": public_text})
    assert fault_server.find_files_containing(
        public_text
    )  # Positive control for the searches for private data.

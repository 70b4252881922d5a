"""Jobs on a real Celery worker, with one slot and Celery's heartbeat disabled, over a real Redis."""

import errno
import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from redis import Redis

from hivdash.core.config import Config
from hivdash.jobs import messages
from hivdash.jobs.celery_runner import PEER_TIMEOUT_SECONDS, WORKER_HEARTBEAT_KEY, CeleryRunner
from hivdash.jobs.messages import JobError
from testkit.client import Client
from testkit.servers import FAULT_APP, is_alive, run_celery_worker, run_redis, run_server, wait_for
from testkit.tasks import ECHO


@pytest.fixture(scope="module")
def deployment(program):
    with (
        run_redis(program("redis-server")) as redis,
        run_celery_worker(
            "worker", FAULT_APP, "--without-heartbeat", HIVDASH_REDIS_URL=redis.url, HIVDASH_JOB_SLOTS=1
        ) as worker,
        run_server(FAULT_APP, HIVDASH_REDIS_URL=redis.url) as server,
    ):
        wait_for(server.is_idle)
        yield SimpleNamespace(redis=redis, worker=worker, server=server, client=Client(server.url))


@pytest.mark.slow
def test_jobs_queue_report_cancel_and_finish_on_the_worker(deployment, gate):
    first = deployment.client.start_job("echo", {**gate.request, "manner": "spin"})
    pid = first.wait_for_partial()["pid"]
    assert deployment.worker.process.pid in [parent.pid for parent in psutil.Process(pid).parents()]
    second, third = (
        deployment.client.start_job("echo", {**gate.request, "text": text}) for text in ("2nd", "3rd")
    )
    assert [second.get_status()["place"], third.get_status()["place"]] == [1, 2]

    second.discard()
    first.discard()
    wait_for(lambda: not is_alive(pid))
    assert third.wait_for_partial()["text"] == "3rd"
    gate.open()
    value = third.wait_for_outcome()["value"]
    assert value["text"] == "3rd"
    assert deployment.client.run_job("echo", {**gate.request, "text": "3rd"})["value"] == value


@pytest.mark.parametrize(
    ("manner", "message"),
    [
        ("refuse", "Choose something other than it."),
        ("raise", messages.INTERNAL_ERROR),
        ("crash", messages.PROCESS_KILLED),
    ],
)
def test_failure_messages_match_the_local_runner(deployment, manner, message):
    assert deployment.client.run_job("echo", {"manner": manner, "text": "it"})["message"] == message


def test_worker_refreshes_heartbeat_key_without_celery_heartbeat(deployment):
    redis = Redis.from_url(deployment.redis.url)
    redis.delete(WORKER_HEARTBEAT_KEY)
    wait_for(lambda: redis.exists(WORKER_HEARTBEAT_KEY))
    assert deployment.server.get_health()["status"] == "ok"


def test_private_data_reaches_neither_redis_nor_a_log(deployment, gate):
    secret = secrets.token_hex(16)
    redis = Redis.from_url(deployment.redis.url)
    redis.config_set("appendonly", "yes")  # Redis now writes every command to disk.
    wait_for(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])

    job = deployment.client.start_job("private", {**gate.request, "text": secret})
    job.wait_for_partial()
    gate.open()
    assert job.wait_for_outcome()["value"]["text"] == secret
    job.discard()
    wait_for(deployment.server.is_idle)
    redis.config_set("appendonly", "no")
    assert deployment.redis.find_files_containing("hivdash:order:")
    assert (
        deployment.redis.find_files_containing(secret)
        == deployment.worker.find_files_containing(secret)
        == deployment.server.find_files_containing(secret)
        == []
    )


def test_worker_rejects_job_with_different_code_version(deployment):
    runner = CeleryRunner(Config(redis_url=deployment.redis.url))
    updates = runner.run_task(SimpleNamespace(name="echo", code_version="older"), {}, timeout_seconds=60)
    assert next(filter(None, updates)).message == messages.WORKER_VERSION_MISMATCH
    updates.close()


def test_documented_worker_runs_dashboard_tasks(program):
    with (
        run_redis(program("redis-server")) as redis,
        run_celery_worker("hivdash.web.worker", HIVDASH_REDIS_URL=redis.url),
        run_server(HIVDASH_REDIS_URL=redis.url) as server,
    ):
        client = Client(server.url)
        assert client.run_job("precision", {"days": [0, 7]})["value"]["days"] == [0, 7]
        assert client.run_job("pilot", {"design": {}})["value"]["simulated"]


@pytest.mark.parametrize("operation", ["running job", "new job", "health check"])
def test_unresponsive_redis_costs_less_than_the_documented_timeout(deployment, gate, monkeypatch, operation):
    """Each socket read times out at once, and the test sums the timeouts that would have elapsed."""
    runner, timeouts = CeleryRunner(Config(redis_url=deployment.redis.url)), []
    updates = runner.run_task(ECHO, gate.request, 60)
    if operation == "running job":
        next(filter(None, updates))

    def raise_timeout(connection, *_):
        timeouts.append(connection.gettimeout())
        raise BlockingIOError(errno.EAGAIN, "No data") if timeouts[-1] == 0 else TimeoutError

    with monkeypatch.context() as patch:
        for method in ("recv", "recv_into"):
            patch.setattr(socket.socket, method, raise_timeout)
        with pytest.raises(JobError, match=re.escape(messages.NO_REDIS)):
            runner.check_health() if operation == "health check" else list(updates)
    assert 0 < sum(timeouts) < PEER_TIMEOUT_SECONDS


@pytest.mark.slow
def test_suspended_redis_is_reported_by_jobs_and_health_check(deployment, gate):
    running = deployment.client.start_job("echo", gate.request)
    running.wait_for_partial()
    redis = psutil.Process(deployment.redis.process.pid)
    redis.suspend()
    try:
        new = deployment.client.start_job("echo", gate.request)
        with ThreadPoolExecutor() as pool:
            health = pool.submit(deployment.server.get_health)
            error_messages = [
                running.wait_for_outcome()["message"],
                new.wait_for_outcome()["message"],
                health.result()["status"],
            ]
        assert error_messages == [messages.NO_REDIS] * 3
    finally:
        redis.resume()
    wait_for(deployment.server.is_idle)


@pytest.mark.slow
def test_loss_of_worker_or_redis_is_reported_until_restart(deployment, gate):
    running = deployment.client.start_job("echo", {**gate.request, "manner": "spin"})
    running.wait_for_partial()
    waiting = deployment.client.start_job("echo", gate.request)
    deployment.worker.process.kill()
    wait_for(lambda: not deployment.worker.list_processes())
    assert running.wait_for_outcome()["message"] == messages.WORKER_LOST
    assert (
        waiting.wait_for_outcome()["message"]
        == deployment.server.get_health()["status"]
        == messages.NO_WORKER
    )

    deployment.redis.kill()
    assert deployment.client.run_job("echo", {"text": "stranded"})["message"] == messages.NO_REDIS

    deployment.redis.start()
    deployment.worker.start()
    wait_for(deployment.server.is_idle)
    assert deployment.client.run_job("echo", {"text": "stranded"})["value"]["text"] == "stranded"

"""The local runner when the operating system cannot start a process."""

import errno
from contextlib import closing
from multiprocessing.context import SpawnProcess

import pytest

from hivdash.core.config import Config
from hivdash.jobs import messages
from hivdash.jobs.messages import JobError
from hivdash.jobs.process_runner import LocalRunner
from hivdash.jobs.status import Done
from testkit.tasks import ECHO


def test_jobs_and_health_report_a_launch_failure_until_a_process_starts(monkeypatch):
    def raise_out_of_memory(_):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr(SpawnProcess, "start", raise_out_of_memory)
        runner = LocalRunner(Config(start_method="spawn"), preload=[])
        with pytest.raises(JobError, match=messages.NO_PROCESS):
            next(runner.run_task(ECHO, {}, timeout_seconds=60))
        with pytest.raises(JobError, match=messages.NO_PROCESS):
            runner.check_health()

    runner.check_health()
    with closing(runner.run_task(ECHO, {"text": "recovered"}, timeout_seconds=60)) as updates:
        outcome = next(status for status in updates if isinstance(status, Done))
    assert outcome.value["text"] == "recovered"

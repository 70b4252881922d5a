"""The FIFO queue of unfinished jobs, shared by all web workers.

The process that supervises a job holds a file lock named after it. The operating system releases the lock when
that process dies, so a killed server cannot leak a slot.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import diskcache
from filelock import BaseFileLock, FileLock, Timeout

from hivdash.jobs import messages
from hivdash.jobs.database import Database, translate_disk_errors
from hivdash.jobs.messages import JobError

# Whether each job has started, by its name, oldest first.
QueueState = dict[str, bool]

_STATE_KEY = "jobs"
_LOCK_TIMEOUT_SECONDS = 5  # Another process holds a new job's lock only while testing it.
_MIN_FILE_BYTES = 2**30  # Keeps the state in SQLite: a value file could be replaced during a read.


def _remove_lock(lock: BaseFileLock) -> None:
    lock.release(force=True)
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _read_state(cache: diskcache.Cache) -> QueueState:
    try:
        return json.loads(cache.get(_STATE_KEY, "{}"))
    except ValueError:  # SQLite does not detect corruption within a value.
        return {}


class JobQueue:
    """A queue in `directory` for `slot_count` running jobs and at most `max_waiting` waiting ones."""

    def __init__(self, directory: Path, slot_count: int, max_waiting: int) -> None:
        self.database = Database(directory, eviction_policy="none", disk_min_file_size=_MIN_FILE_BYTES)
        self._lock_directory = directory.with_name("locks")
        self._slot_count = slot_count
        self._max_waiting = max_waiting
        self._held_locks: dict[str, BaseFileLock] = {}

    def read_state(self) -> QueueState:
        return self.database.run_operation(_read_state)

    def check_health(self) -> None:
        """Raise `JobError` if the queue is not writable."""
        self.database.run_operation(lambda cache: cache.set("health", True))

    def enqueue_job(self, job_name: str) -> bool:
        """Enqueue `job_name`. Return False if it is already queued; raise `JobError` if the queue is full."""
        lock = self._create_lock(job_name)

        def append_job(jobs: QueueState) -> None:
            if job_name in jobs or job_name in self._held_locks:
                return
            if len(jobs) >= self._get_capacity(jobs) + self._max_waiting:
                raise JobError(messages.QUEUE_FULL.format(length=self._max_waiting))
            lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
            jobs[job_name] = False

        try:
            self._update_state(append_job)
        except JobError:
            if lock.is_locked:
                _remove_lock(lock)
            raise
        if lock.is_locked:
            self._held_locks[job_name] = lock
        return lock.is_locked

    def mark_started(self, job_name: str) -> None:
        def set_started(jobs: QueueState) -> None:
            if job_name in jobs:
                jobs[job_name] = True

        self._update_state(set_started)

    def remove_job(self, job_name: str) -> None:
        """Release the lock of `job_name`, which this process enqueued, and remove it from the queue."""
        _remove_lock(self._held_locks.pop(job_name))
        self.remove_orphans()

    def remove_orphans(self) -> None:
        """Remove the jobs whose lock no process holds."""
        if self.read_state():
            self._update_state(lambda jobs: None)

    def get_position(self, job_name: str) -> int | None:
        """Return the 1-based position of `job_name` among the waiting jobs, or 0 if it has a slot.

        Return None if the job is not queued or no process holds its lock.
        """
        jobs = self.read_state()
        if job_name not in jobs or not self._is_locked(job_name):
            return None
        return 0 if jobs[job_name] else max(0, list(jobs).index(job_name) + 1 - self._get_capacity(jobs))

    @translate_disk_errors()
    def _is_locked(self, job_name: str) -> bool:
        """Return whether any process holds the lock of `job_name`. Delete the lock file if none does."""
        if job_name in self._held_locks:
            return True
        lock = self._create_lock(job_name)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return True
        _remove_lock(lock)
        return False

    def _get_capacity(self, jobs: QueueState) -> int:
        """Return how many jobs run concurrently. Under Celery this is inferred from how many have started."""
        return max(self._slot_count, sum(jobs.values()))

    def _create_lock(self, job_name: str) -> BaseFileLock:
        return FileLock(self._lock_directory / f"{job_name}.lock", thread_local=False)

    def _update_state(self, mutate_state: Callable[[QueueState], None]) -> None:
        """Remove orphaned jobs and apply `mutate_state` to the rest, in one exclusive transaction."""

        def run_transaction(cache: diskcache.Cache) -> None:
            with cache.transact(retry=False):
                previous_jobs = _read_state(cache)
                jobs = {
                    job_name: started
                    for job_name, started in previous_jobs.items()
                    if self._is_locked(job_name)
                }
                mutate_state(jobs)
                if jobs != previous_jobs:
                    cache.set(_STATE_KEY, json.dumps(jobs))

        self.database.run_operation(run_transaction)

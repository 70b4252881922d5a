"""Supervises each job from submission to outcome, in a thread of the web worker that accepted it."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

from hivdash.core.config import Config
from hivdash.core.errors import InputError
from hivdash.core.logs import logger
from hivdash.core.validation import parse_model
from hivdash.jobs import messages
from hivdash.jobs.encryption import Job
from hivdash.jobs.messages import JobError, to_failed_status
from hivdash.jobs.process_runner import LocalRunner, StatusUpdates
from hivdash.jobs.queue import JobQueue
from hivdash.jobs.status import Cancelled, Done, Failed, Running, Status, Unknown, Waiting
from hivdash.jobs.store import StatusStore
from hivdash.jobs.task import Task
lazy from hivdash.jobs.celery_runner import CeleryRunner

DAY_SECONDS = 24 * 3600
TRANSIENT_TTL_SECONDS = 300
ORPHAN_CHECK_SECONDS = 1
EVICTIONS_PER_TTL = 30
MAX_EVICTION_INTERVAL_SECONDS = 3600
# A waiting job's polling interval grows with its queue position.
POLL_SECONDS_PER_POSITION = 0.03
MAX_POLL_SECONDS = 0.3
LOGGED_NAME_LENGTH = 8  # of a job's name


def _create_runner(config: Config, preload: Sequence[str]) -> LocalRunner | CeleryRunner:
    """Return a Celery runner if `config.redis_url` is set, and otherwise a local one that imports `preload`."""
    if config.redis_url is None:
        return LocalRunner(config, preload)
    try:
        return CeleryRunner(config)
    except ImportError:
        raise SystemExit('HIVDASH_REDIS_URL needs the celery extra: pip install ".[celery]"') from None


def _get_cancellation_key(job: Job) -> str:
    return f"{job.name}/cancelled"


def _get_progress_key(job: Job) -> str:
    return f"{job.name}/progress"


class JobService:
    """One web worker's interface to the shared queue and stores. Job processes import the `preload` modules."""

    def __init__(self, config: Config, preload: Sequence[str] = ()) -> None:
        directory, megabytes = config.cache_dir, config.cache_megabytes
        ttl_seconds = config.cache_days * DAY_SECONDS
        try:
            # Outcomes by job, and cached values by request.
            self._results = StatusStore(directory / "results", megabytes, ttl_seconds)
            # Cancellations and, encrypted, progress and the outcomes of private jobs.
            self._transient = StatusStore(
                directory / "brief", megabytes, min(TRANSIENT_TTL_SECONDS, ttl_seconds)
            )
            self._runner = _create_runner(config, preload)
            self.queue = JobQueue(directory / "queue", self._runner.slot_count, config.queue_length)
        except JobError as error:
            raise SystemExit(
                f"hivdash cannot use {directory} (HIVDASH_CACHE_DIR): {error.__cause__}"
            ) from None
        self._job_seconds = config.job_seconds
        _run_periodically(self.queue.remove_orphans, ORPHAN_CHECK_SECONDS)
        for store in (self._transient, self._results):
            _run_periodically(
                store.evict_entries, min(store.ttl_seconds / EVICTIONS_PER_TTL, MAX_EVICTION_INTERVAL_SECONDS)
            )

    def submit_job(self, job: Job, task: Task, request: Any) -> None:
        """Enqueue `job` to run `task` on `request`, or record its cached result or its failure.

        Idempotent, so a browser can resubmit after a lost response.
        """
        if not isinstance(self.get_status(job), Unknown):
            return
        try:
            parse_model(task.request_model, request)
            if not task.private and (cached_outcome := self._results.get(task.get_cache_key(request))):
                self._record_outcome(job, task, cached_outcome, "from the cache")
            elif self.queue.enqueue_job(job.name):
                threading.Thread(target=self._supervise_job, args=(job, task, request), daemon=True).start()
        except InputError as error:
            self._record_outcome(job, task, Failed(message=str(error)), "on an invalid request")
        except Exception as error:
            self._record_outcome(job, task, to_failed_status(error), "before it was queued")

    def get_status(self, job: Job) -> Status:
        """Return the current status of `job`, without changing it."""
        # Read the queue first. A job stores its outcome before it is dequeued, so one of the reads finds it.
        position = self.queue.get_position(job.name)
        if _get_cancellation_key(job) in self._transient:
            return Cancelled()
        if outcome := self._transient.get(job.name, job.cipher) or self._results.get(job.name):
            return outcome
        if position is None:
            return Unknown(message=messages.JOB_LOST)
        return self._transient.get(_get_progress_key(job), job.cipher) or Waiting(place=position)

    def discard_job(self, job: Job) -> None:
        """Cancel `job`, even if it has not been submitted yet, and delete its private outcome."""
        self._transient.set(_get_cancellation_key(job), Cancelled())
        self._transient.delete(job.name)

    def get_health(self) -> dict[str, int]:
        """Return the counts of running and waiting jobs. Raise `JobError` if a new job could not run."""
        for store in (self._transient, self._results):
            store.set("health", Cancelled())
        self.queue.check_health()
        self._runner.check_health()
        started_flags = list(self.queue.read_state().values())
        return {"running": started_flags.count(True), "waiting": started_flags.count(False)}

    def _supervise_job(self, job: Job, task: Task, request: Any) -> None:
        """Run the queued `job`, store its progress and outcome, and remove it from the queue."""
        queue_time = time.monotonic()
        start_time = None
        outcome: Status = Cancelled()
        try:
            with closing(self._iterate_updates(job, task, request)) as updates:
                for status in updates:
                    if _get_cancellation_key(job) in self._transient:
                        break
                    if isinstance(status, Running):
                        if start_time is None:
                            start_time = time.monotonic()
                            self.queue.mark_started(job.name)
                        self._transient.set(_get_progress_key(job), status, job.cipher)
                    elif status is not None:
                        outcome = status
                        break
                    self._require_position(job)
            if isinstance(outcome, Done):
                outcome.request = request
                # A result truncated by the deadline is not cached: another run may improve on it.
                if outcome.in_time and not task.private:
                    for key in task.get_cache_keys(request):
                        self._results.set(key, outcome)
        except Exception as error:
            outcome = to_failed_status(error)
        end_time = time.monotonic()
        start_time = start_time or end_time
        timing = f"after {end_time - start_time:.2f} s (waited {start_time - queue_time:.2f} s)"
        # On a full disk any of these may fail, and the others must still be tried.
        with suppress(JobError):
            self._record_outcome(job, task, outcome, timing)
        with suppress(JobError):
            self._transient.delete(_get_progress_key(job))
        with suppress(JobError):
            self.queue.remove_job(job.name)
        for store in (self._transient, self._results, self.queue.database):
            store.close()

    def _require_position(self, job: Job) -> int:
        """Return the queue position of `job`. Raise `JobError` if a rebuild lost it, as it then holds no slot."""
        position = self.queue.get_position(job.name)
        if position is None:
            raise JobError(messages.JOB_LOST)
        return position

    def _iterate_updates(self, job: Job, task: Task, request: Any) -> StatusUpdates:
        """Yield None until `job` has a slot, then the runner's statuses for `task` on `request`."""
        while self._runner.slot_count and (position := self._require_position(job)):
            time.sleep(min(POLL_SECONDS_PER_POSITION * position, MAX_POLL_SECONDS))
            yield None
        yield from self._runner.run_task(
            task, task.attach_cached_results(request, self._get_cached_value), self._job_seconds
        )

    def _get_cached_value(self, key: str) -> Any:
        status = self._results.get(key)
        return status.value if isinstance(status, Done) else None

    def _record_outcome(self, job: Job, task: Task, outcome: Status, log_detail: str) -> None:
        """Log `outcome` with `log_detail`, and store it, encrypted if `task` is private."""
        name = job.name[:LOGGED_NAME_LENGTH]
        if isinstance(outcome, Failed) and outcome.cause:
            logger.error("job %s %s failed %s: %s", task.name, name, log_detail, outcome.cause)
        else:
            logger.info("job %s %s %s %s", task.name, name, outcome.state, log_detail)
        if task.private:
            self._transient.set(job.name, outcome, job.cipher)
        else:
            self._results.set(job.name, outcome)


def _run_periodically(action: Callable[[], None], interval_seconds: float) -> None:
    """Call `action` every `interval_seconds` in a daemon thread, ignoring `JobError`."""

    def run_loop() -> None:
        while True:
            with suppress(JobError):
                action()
            time.sleep(interval_seconds)

    threading.Thread(target=run_loop, daemon=True).start()

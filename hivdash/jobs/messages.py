"""The messages that a user sees when a job produces no result."""

from hivdash.core.logs import format_traceback
from hivdash.jobs.status import Failed


class JobError(Exception):
    """A job cannot continue. The message is one of this module's constants."""


INTERNAL_ERROR = "Something went wrong while computing this. The server's log has the details."
PROCESS_KILLED = (
    "The computation was stopped before it finished, perhaps for lack of memory. Please try again."
)
JOB_LOST = (
    "The server lost this computation: it was restarted, its cache was cleared, or its disk is full. "
    "Your design is unchanged. Please try again."
)
TIMED_OUT = (
    "This was stopped because it ran past the server's limit of {seconds:g} seconds. Ask for less work."
)
QUEUE_FULL = "The server is busy and its queue of {length} jobs is full. Please try again in a few minutes."
DISK_ERROR = "The server cannot write to its disk, which may be full. Please tell whoever looks after it."
NO_PROCESS = "The server cannot start a process to compute this. Please tell whoever looks after it."
NO_REDIS = "The server cannot reach its job queue (Redis). Please tell whoever looks after it."
NO_WORKER = "No worker is running to compute this. Please tell whoever looks after the server."
WORKER_LOST = "The worker that was computing this has stopped. Please try again."
WORKER_VERSION_MISMATCH = (
    "A worker runs another version of hivdash than the server. Please tell whoever looks after it."
)


def to_failed_status(error: Exception) -> Failed:
    """Return the status of a job that raised `error`."""
    if isinstance(error, JobError):
        return Failed(message=str(error), cause=f"{error} {error.__cause__ or ''}".strip())
    return Failed(message=INTERNAL_ERROR, cause=format_traceback(error))

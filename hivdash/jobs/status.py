"""The states of a job. The `state` field discriminates them, in JSON too."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter


class Waiting(BaseModel):
    """The job is queued."""

    state: Literal["waiting"] = "waiting"
    place: int  # 1-based queue position; 0 when the job is about to start


class Running(BaseModel):
    """The job is computing. `fraction` is from 0 to 1, and `partial` is its latest partial result as JSON."""

    state: Literal["running"] = "running"
    fraction: float = 0
    text: str = "Starting"
    partial: Any = None


class Done(BaseModel):
    """The job returned `value` for `request`. `in_time` is False if a deadline truncated the computation."""

    state: Literal["done"] = "done"
    request: Any = None
    value: Any
    in_time: bool = True


class Failed(BaseModel):
    """The job produced no result. `message` is for the user."""

    state: Literal["failed"] = "failed"
    message: str
    cause: str | None = None  # for the log; None when the request was invalid


class Cancelled(BaseModel):
    """The browser discarded the job."""

    state: Literal["cancelled"] = "cancelled"


class Unknown(BaseModel):
    """The job died with its server, or its outcome has expired."""

    state: Literal["unknown"] = "unknown"
    message: str


Unfinished = Waiting | Running
Outcome = Done | Failed | Cancelled | Unknown
Status = Unfinished | Outcome

_STATUS: TypeAdapter[Status] = TypeAdapter(Annotated[Status, Field(discriminator="state")])


def encode_status(status: Status) -> bytes:
    return _STATUS.dump_json(status)


def decode_status(content: bytes) -> Status:
    return _STATUS.validate_json(content)


def to_browser_json(status: Status) -> dict[str, Any]:
    """Return the fields of `status` that are sent to the browser."""
    return status.model_dump(exclude={"in_time", "cause"})

"""Job tasks that sleep, spin, fail or crash on request."""

import os
import secrets
import time
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_info

from hivdash.core.deadlines import allocate_first_phase
from hivdash.core.errors import InputError
from hivdash.core.validation import FrozenModel, InputModel
from hivdash.jobs import Task


class EchoRequest(InputModel):
    """A request to echo `text` after `seconds`, or as soon as the file `until` exists."""

    text: str = ""
    seconds: float = Field(default=0, ge=0)
    until: str = ""
    manner: Literal["sleep", "spin", "search", "refuse", "raise", "miscalculate", "crash"] = "sleep"
    padding: int = 0
    share: float = 1  # of the time limit, for a search


class EchoResult(FrozenModel):
    """The echoed text. `run` is a random token that distinguishes a new run from a cached result."""

    text: str
    run: str
    timed_out: bool
    blas_threads: int
    padding: str


def run_echo(request, progress):
    """Wait, fail or crash as `request.manner` specifies, reporting to `progress`, and echo `request.text`."""
    start_time, search_progress = time.monotonic(), allocate_first_phase(progress, request.share)
    progress(0.0, "Echoing", {"pid": os.getpid(), "text": request.text})
    while time.monotonic() - start_time < request.seconds and not (
        request.until and Path(request.until).exists()
    ):
        progress(0.5, "Echoing")
        if request.manner == "search" and search_progress.is_timed_out:
            break
        if request.manner != "spin":
            time.sleep(0.01)
    if request.manner == "refuse":
        raise InputError(f"Choose something other than {request.text}.")
    if request.manner == "raise":
        raise KeyError(request.text)
    if request.manner == "miscalculate":
        np.ones(2) + np.ones(3)
    if request.manner == "crash":
        os._exit(1)
    np.linalg.inv(np.eye(200))
    return EchoResult(
        text=request.text,
        run=secrets.token_hex(8),
        timed_out=search_progress.is_timed_out,
        blas_threads=max((pool["num_threads"] for pool in threadpool_info()), default=1),
        padding="x" * request.padding,
    )


class PreviousTextTask(Task):
    """A task that prefixes its text with the text of the previous job's cached result."""

    def get_cache_keys(self, request):
        return [self.get_cache_key(request), "latest"]

    def attach_cached_results(self, request, look_up):
        return {**request, "text": (look_up("latest") or {"text": ""})["text"] + request["text"]}


PREVIOUS_TEXT = PreviousTextTask("recalling", EchoRequest, run_echo)
ECHO = Task("echo", EchoRequest, run_echo)
AUTO = Task("auto", EchoRequest, run_echo)
PRIVATE = Task("private", EchoRequest, run_echo, private=True)

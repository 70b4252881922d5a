"""Unpack a workbook in a subprocess, since a few kilobytes of input can expand to gigabytes.

The subprocess is a standalone program, not a `multiprocessing` child: that would need a `__main__` guard in the
caller's script, and a job's daemon process cannot start one.
"""

import contextlib
import json
import math
import os
import subprocess
import sys
import threading
from typing import Any

import psutil

from hivdash.core.errors import InputError
from hivdash.lab_files.limits import (
    BASE_WORKBOOK_MEMORY_BYTES,
    MAX_CELLS,
    MAX_SHEETS,
    MAX_TEXT_LENGTH,
    MEMORY_PER_WORKBOOK_BYTE,
    SECONDS_PER_WORKBOOK_BYTE,
    TOO_MANY_CELLS,
    CpuTimeBudget,
)
from hivdash.lab_files.loading import workbook_process

_POLL_INTERVAL_SECONDS = 0.01
_MAX_RESPONSE_BYTES = 48 * 2**20
_SIZE_ADVICE = "Delete any stray cells and long notes, or copy the readings to a new workbook."
_ERROR_MESSAGES = {
    "damaged": "This is not a workbook that can be read: it may be damaged or have a password. "
    "Save it again as .xlsx or as CSV.",
    "sheets": f"The workbook has more than {MAX_SHEETS} sheets. Keep those with the readings.",
    "cells": TOO_MANY_CELLS,
    "extent": "The sheet {!r} reaches row {:,} and column {:,}, which makes the workbook too large. "
    + _SIZE_ADVICE,
    "heavy": f"The workbook unpacks to more than can be read, or is damaged. {_SIZE_ADVICE}",
}


def unpack_workbook(data: bytes, budget: CpuTimeBudget) -> dict[str, Any]:
    """Return the output of workbook_process.py for the workbook `data`, and charge its CPU time to `budget`."""
    budget.extend(SECONDS_PER_WORKBOOK_BYTE * len(data))
    max_memory = BASE_WORKBOOK_MEMORY_BYTES + MEMORY_PER_WORKBOOK_BYTE * len(data)
    limits = map(
        str, (max_memory, math.ceil(budget.remaining_seconds) + 1, MAX_SHEETS, MAX_CELLS, MAX_TEXT_LENGTH)
    )
    with subprocess.Popen(
        [sys.executable, "-P", workbook_process.__file__, *limits],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # it could quote the data
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as child:
        monitor = _ResourceMonitor(child.pid, budget.remaining_seconds, max_memory)
        monitor.start()
        try:
            output, _ = child.communicate(data)
        finally:
            monitor.stop_event.set()
            child.kill()
            monitor.join()
    budget.consume(monitor.cpu_seconds)
    budget.check()
    is_within_limits = child.returncode == 0 and len(output) <= _MAX_RESPONSE_BYTES
    response = json.loads(output) if is_within_limits else {"refusal": ["heavy"]}
    if "refusal" in response:
        error_code, *details = response["refusal"]
        raise InputError(_ERROR_MESSAGES[error_code].format(*details))
    return response


class _ResourceMonitor(threading.Thread):
    """Kills the process `pid` if it exceeds `max_seconds` of CPU time or `max_memory` bytes.

    Only on Linux can the child limit its own memory.
    """

    def __init__(self, pid: int, max_seconds: float, max_memory: int) -> None:
        super().__init__(daemon=True)
        self.pid, self.max_seconds, self.max_memory = pid, max_seconds, max_memory
        self.stop_event = threading.Event()
        self.cpu_seconds = 0.0

    def run(self) -> None:
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(self.pid)
            while not self.stop_event.wait(_POLL_INTERVAL_SECONDS):
                # On Windows, a virtual environment's python.exe starts the real one.
                processes = [*child.children(), child] if psutil.WINDOWS else [child]
                self.cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in processes)
                memory = sum(process.memory_info().rss for process in processes)
                if self.cpu_seconds > self.max_seconds or memory > self.max_memory:
                    for process in processes:
                        process.kill()
                    return

"""The state shared by all steps of one read."""

from typing import NamedTuple

from hivdash.lab_files.limits import CpuTimeBudget
from hivdash.lab_files.options import ReaderOptions


class ReaderContext(NamedTuple):
    """Steps append to `notes` how they interpreted the files. Duplicate notes are allowed."""

    options: ReaderOptions
    budget: CpuTimeBudget
    notes: list[str]

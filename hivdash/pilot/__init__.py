"""Fitting a prior and a responder share to a lab's pilot data."""

from hivdash.lab_files.reader import read_pilot, read_upload
from hivdash.pilot.fit import PilotFit, fit_pilot

__all__ = ["PilotFit", "fit_pilot", "read_pilot", "read_upload"]

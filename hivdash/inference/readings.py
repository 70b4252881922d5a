"""Participants' readings, simulated or real, as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hivdash.core.arrays import Array
from hivdash.lab_files.readings import Participant
from hivdash.model.assays import Assay
from hivdash.model.assays.ddpcr import compute_droplet_copies


@dataclass(frozen=True)
class Readings:
    """Every array is (slots, participants). A participant's slots on one day are replicates.

    A value is the positive droplets out of `droplets`, or where that is 0 the copies in the sample. With `below`,
    the reading is only known to be under its value. `drawn` is False at a missed visit and in an unused slot.
    """

    days: Array
    values: Array
    million_cells: Array
    droplets: Array
    below: Array
    drawn: Array

    @classmethod
    def from_simulation(cls, assay: Assay, days: Array, log_c: Array, noise: Array) -> Readings:
        """Simulate `assay` at `log_c`, ln(circles per million PBMC), with no visit missed.

        `noise` is (channels, visits, participants). `days` and `log_c` broadcast to its last two axes.
        """
        shape = noise.shape[1:]
        values = assay.simulate_readings(np.broadcast_to(log_c, shape) + np.log(assay.million_cells), noise)
        constants: tuple[Any, ...] = (assay.million_cells, assay.partition_count, False, True)
        return cls(
            np.broadcast_to(days, shape),
            values,
            *(np.broadcast_to(constant, shape) for constant in constants),
        )

    @classmethod
    def from_participants(cls, participants: tuple[Participant, ...], assay: Assay) -> Readings:
        """Tabulate the readings of `participants`. `assay` gives the cells of a reading that states none."""
        table = np.zeros(
            (6, max(len(participant.readings) for participant in participants), len(participants))
        )
        table[2] = assay.million_cells
        for column, participant in enumerate(participants):
            for slot, reading in enumerate(participant.readings):
                cells = reading.million_cells or assay.million_cells
                value = reading.value if reading.droplets else reading.value * cells
                table[:, slot, column] = reading.day, value, cells, reading.droplets or 0, reading.below, True
        days, values, million_cells, droplets, below, drawn = table
        return cls(days, values, million_cells, droplets, below > 0, drawn > 0)

    @property
    def copies(self) -> Array:
        """The copies in each sample, or its limit."""
        if not self.droplets.any():
            return self.values
        has_droplets = self.droplets > 0
        return np.where(
            has_droplets,
            compute_droplet_copies(self.values, np.where(has_droplets, self.droplets, 1)),
            self.values,
        )

    def with_attendance(self, attended: Array) -> Readings:
        """Return a copy in which visits are missed where `attended` is False."""
        return replace(self, drawn=self.drawn & attended)

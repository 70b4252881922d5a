"""The likelihood of a batch of participants' readings, with the other inputs of their posteriors."""

from dataclasses import dataclass, replace

import numpy as np

from hivdash.core.arrays import Array
from hivdash.inference.readings import Readings
from hivdash.model.assays import Assay
from hivdash.model.assays.likelihood_table import Likelihood, get_assay_table
from hivdash.model.prior import Prior


@dataclass(frozen=True)
class Observations:
    """A batch of visits, as arrays of (visits, participants).

    `log_cells`, ln(million cells), scales the proposals. `drawn` is False at a missed visit.
    """

    prior: Prior
    assay: Assay
    days: Array
    log_cells: Array
    drawn: Array
    likelihood: Likelihood

    @classmethod
    def from_readings(cls, readings: Readings, assay: Assay, prior: Prior) -> Observations:
        """Wrap `readings` that `assay` simulated. Real ones, with replicates and limits, need `Visits`."""
        days = readings.days.astype(np.float32, order="C")
        log_cells = np.full(days.shape, np.log(assay.million_cells), np.float32)
        drawn = np.ascontiguousarray(readings.drawn)
        likelihood = (
            get_assay_table(assay).build_likelihood(readings.values, assay.million_cells).mask_visits(drawn)
        )
        return cls(prior, assay, days, log_cells, drawn, likelihood)

    def __len__(self) -> int:
        return self.days.shape[1]

    def __getitem__(self, participants: Array) -> Observations:
        # Plain indexing would lay the result out by participant, which slows all arithmetic on it.
        arrays = {name: getattr(self, name).take(participants, 1) for name in ("days", "log_cells", "drawn")}
        return replace(self, likelihood=self.likelihood[:, participants], **arrays)

    def compute_fisher_weight(self, log_c: Array) -> Array:
        """Return each visit's Fisher information about `log_c`, (visits, points, participants)."""
        return (
            get_assay_table(self.assay).compute_fisher_weight(log_c + self.log_cells[:, None])
            * self.drawn[:, None]
        )

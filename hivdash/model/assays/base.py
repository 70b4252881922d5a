"""The abstract base class of assays."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import numpy as np

from hivdash.core.arrays import Array
from hivdash.core.validation import InputModel, require_float

MillionCells = Annotated[float, require_float("Million cells assayed (million_cells)", 0.001, 1000)]
VisitSd = Annotated[float, require_float("Visit-to-visit variation (visit_sd)", 0, 2)]
_MAX_LOG_COPIES = 200  # beyond what any legal prior reaches; it only keeps the arithmetic finite
DEFAULT_VISIT_SD = 0.3
"""The SD of ln(total HIV DNA) about its trend within a person on stable therapy. The papers assume 0."""
NOISE_CHANNELS = 3
"""Standard normal numbers behind one reading: the count, the assay's own noise, and the visit's factor."""


class Assay(InputModel):
    """The distribution of a reading given mu, the mean number of 2-LTR copies in the sample.

    A subclass has the fields `million_cells` and `visit_sd`, and describes one visit without the visit-to-visit
    factor: `simulate_readings` and `hivdash.model.assays.likelihood_table` add that for every assay.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    million_cells: MillionCells = 1.0

    if TYPE_CHECKING:  # a subclass declares it after its own fields, to keep their positions
        visit_sd: float = 0.0

    @property
    def partition_count(self) -> int:
        """The number of partitions whose positives a reading counts, or 0 if a reading is a number of copies."""
        return 0

    @property
    def million_cells_loaded(self) -> float:
        """The millions of cells that the lab must load for `million_cells` to be read."""
        return self.million_cells

    def with_paper_settings(self) -> Self:
        """Return a copy without visit-to-visit variation, as the papers assume."""
        return self.replace(visit_sd=0)

    def simulate_readings(self, log_mu: Array, noise: Array) -> Array:
        """Return readings at `log_mu`, from standard normal `noise` of shape (NOISE_CHANNELS, *log_mu.shape)."""
        return self.measure_samples(
            np.exp(np.minimum(log_mu + self.visit_sd * noise[2], _MAX_LOG_COPIES)), noise
        )

    @abstractmethod
    def measure_samples(self, mu: Array, noise: Array) -> Array:
        """Return readings of samples with `mu` mean copies, from standard normal `noise`. 0 is a non-detect."""

    @abstractmethod
    def compute_log_likelihood(self, readings: Array, log_mu: Array) -> Array:
        """Return the exact log probability of `readings`, or the log density of their logs, at `log_mu`."""

    @abstractmethod
    def locate_peak(self, readings: Array) -> tuple[Array, Array]:
        """Return the approximate ln mu at which the likelihood of `readings` peaks or drops, and its width."""

    @abstractmethod
    def build_reading_grid(self) -> Array:
        """Return increasing readings from 0, so dense that neighbours' likelihoods have nearly the same shape."""

    @abstractmethod
    def to_copies(self, readings: Array) -> Array:
        """Convert `readings` to copies per sample, as a lab reports them."""

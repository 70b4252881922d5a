"""Droplet digital PCR: the reading is the number of positive droplets."""

from math import ceil
from typing import Annotated, ClassVar

import numpy as np
from scipy.special import gammaln

from hivdash.core.arrays import Array
from hivdash.core.validation import require_float, require_integer
from hivdash.model.assays.base import DEFAULT_VISIT_SD, Assay, VisitSd
from hivdash.model.assays.counts import compute_count_quantile

MILLION_CELLS_PER_WELL = 0.15  # about 1 µg of DNA
READ_VOLUME_FRACTION = 0.6  # of a well's volume, which reaches accepted droplets
DROPLETS_PER_WELL = 15_000  # accepted


class DdPCR(Assay):
    """Droplet digital PCR, whose reading is the number of positive droplets.

    Positive droplets ~ Binomial(droplets, 1 - exp(-(mu + background) / droplets)), where mu is the mean number of
    2-LTR copies in the sample. A sample is run in several wells, which are pooled. Instances are immutable:
    `replace(**changes)` returns a changed copy.

    Parameters
    ----------
    million_cells : float, default 1.0
        Millions of cells actually read, that is, in accepted droplets; 0.001 to 1,000.
    droplets : int, default 20000
        Accepted droplets per sample; 100 to 10 million.
    background : float, default 0.0
        Mean number of false-positive droplets per sample; 0 to 50.
    visit_sd : float, default 0.3
        Visit-to-visit variation, as the SD of ln mu; 0 to 2. The papers have 0.

    Attributes
    ----------
    wells : int
        Wells that one sample needs.
    million_cells_loaded : float
        Millions of cells that the lab must load for `million_cells` to be read.

    Raises
    ------
    InputError
        If an argument is outside its range.
    """

    name: ClassVar[str] = "ddpcr"
    label: ClassVar[str] = "ddPCR"
    droplets: Annotated[int, require_integer("droplets", 100, 10_000_000)] = 20_000
    background: Annotated[float, require_float("False-positive droplets (background)", 0, 50)] = 0.0
    visit_sd: VisitSd = DEFAULT_VISIT_SD

    def measure_samples(self, mu: Array, noise: Array) -> Array:
        negative_probability = np.exp(-(mu + self.background) / self.droplets)
        is_mostly_positive = negative_probability < 0.5  # count whichever kind of droplet is rarer
        minority_mean = np.minimum(negative_probability, 1 - negative_probability) * self.droplets
        counts = compute_count_quantile(
            minority_mean, np.where(is_mostly_positive, -noise[0], noise[0]), self.droplets
        )
        return np.where(is_mostly_positive, self.droplets - counts, counts)

    def compute_log_likelihood(self, readings: Array, log_mu: Array) -> Array:
        copies_per_droplet = (np.exp(log_mu) + self.background) / self.droplets
        negatives = self.droplets - readings
        log_binomial_coefficient = gammaln(self.droplets + 1) - gammaln(readings + 1) - gammaln(negatives + 1)
        return (
            log_binomial_coefficient
            + readings * np.log(-np.expm1(-copies_per_droplet))
            - negatives * copies_per_droplet
        )

    def locate_peak(self, readings: Array) -> tuple[Array, Array]:
        positives = readings.clip(1, self.droplets - 1)
        sd = np.sqrt(positives / (1 - positives / self.droplets))
        signal = np.maximum(self.to_copies(positives) - self.background, sd)
        return np.log(signal), sd / signal

    def build_reading_grid(self) -> Array:
        geometric_counts = np.rint(np.geomspace(1, self.droplets / 2, int(32 * np.log(self.droplets))))
        consecutive_counts = np.arange(min(self.droplets, 3 * self.background + 1))
        return np.unique(
            np.concatenate(
                [consecutive_counts, geometric_counts, self.droplets - geometric_counts[::2], [self.droplets]]
            )
        )

    def to_copies(self, readings: Array) -> Array:
        return compute_droplet_copies(readings, self.droplets)

    @property
    def partition_count(self) -> int:
        return self.droplets

    @property
    def million_cells_loaded(self) -> float:
        return self.million_cells / READ_VOLUME_FRACTION

    @property
    def wells(self) -> int:
        """The number of wells that one sample needs, at 0.15 million cells loaded per well."""
        return ceil(round(self.million_cells_loaded / MILLION_CELLS_PER_WELL, 9))


def compute_droplet_copies(positives: Array, droplets: Array | int) -> Array:
    """Return the copies that give `positives` of `droplets`. A saturated sample counts half a droplet as negative."""
    return -droplets * np.log1p(-np.minimum(positives, droplets - 0.5) / droplets)

"""Simulate pilot studies as CSV text: the page's example, and test data with known parameters."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hivdash.core.arrays import Array
from hivdash.model.assays import NOISE_CHANNELS, Assay, DdPCR
from hivdash.model.prior import Prior
from hivdash.model.schedule import PUBLISHED_SCHEDULES

HEADER = "participant,arm,days since first dose,copies per million cells,cells assayed"
TEMPLATE = f"{HEADER}\n" + "".join(
    f"{name},{arm},{day},,\n"
    for name, arm in (("P01", "intensified"), ("P02", "control"))
    for day in PUBLISHED_SCHEDULES["Hatano"].days
)
"""A CSV template with empty readings."""

OTHER_PRIOR = Prior(median=(0.6, 0.0016, 0.9992, 0.4, 0.3), sd=(0.7, 0.3, 0.3, 0.5, 0.25))
"""The population behind the example: a higher baseline and peak than the default, and slower decay."""


class SimulatedPilot(NamedTuple):
    """The `csv` text and the true values of its n participants, in file order.

    `responds` and the flat `level` (copies per million cells) have shape (n,). `z`, shape (5, n), holds the
    parameters on the prior's scale, and applies only to responders.
    """

    csv: str
    responds: Array
    z: Array
    level: Array


def simulate_pilot(
    prior: Prior,
    assay: Assay,
    intensified: int,
    controls: int = 0,
    share: float = 0.3,
    days: Sequence[int] = PUBLISHED_SCHEDULES["Lewin"].days,
    flat_factor: float = 1.0,
    seed: int = 0,
) -> SimulatedPilot:
    """Simulate `intensified` plus `controls` participants from `prior`, measured by `assay` on `days`.

    Exactly `share` of the intensified arm respond. All others stay at `flat_factor` times their baseline.
    `seed` seeds the random generator.
    """
    rng = np.random.default_rng(seed)
    participant_count = intensified + controls
    standard_normals = rng.standard_normal((5, participant_count))
    responds = np.append(rng.permutation(intensified) < round(share * intensified), np.zeros(controls, bool))
    log_level = prior.compute_log_concentration(standard_normals, np.zeros(1)) + np.log(flat_factor)
    log_concentration = np.where(
        responds, prior.compute_log_concentration(standard_normals, np.array(days, float)[:, None]), log_level
    )
    noise = rng.standard_normal((NOISE_CHANNELS, *log_concentration.shape))
    copies = (
        assay.to_copies(assay.simulate_readings(log_concentration + np.log(assay.million_cells), noise))
        / assay.million_cells
    )
    rows = [
        f"Simulated {index + 1},{'intensified' if index < intensified else 'control'},{day},"
        f"{f'{value:.5g}' if value else 'ND'},{assay.million_cells * 1e6:.0f}"
        for index in range(participant_count)
        for day, value in zip(days, copies[:, index], strict=True)
    ]
    return SimulatedPilot(
        "\n".join([HEADER, *rows, ""]), responds, prior.to_z(standard_normals), np.exp(log_level)
    )


@cache
def build_example_csv() -> str:
    """Return CSV text for 24 intensified participants (9 responders) and 8 controls, measured by ddPCR."""
    title = "Simulated example: these are not real participants. Measured by ddPCR\n"
    return title + simulate_pilot(OTHER_PRIOR, DdPCR(), 24, 8, 9 / 24, seed=1).csv

"""Sobol points from tabulated direction numbers (Joe and Kuo 2008), equal to SciPy's.

Importing scipy.stats for them would add 30 MB and half a second to every one of the server's processes.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from hivdash.core.arrays import Array

SOBOL_BITS = 30
_SCRAMBLED_ROW_COUNT = 6  # the table's last rows


@cache
def _load_direction_table() -> Array:
    """Return one row per dimension: its first point, and then its direction numbers."""
    with files(__package__).joinpath("sobol.txt").open() as file:
        return np.loadtxt(file, np.uint32)


def _generate_points(rows: Array, count: int) -> Array:
    """Return the first `count` integer points for `rows` of the direction table, (rows, count)."""
    points = rows[:, :1]
    for direction in rows.T[1 : 1 + (count - 1).bit_length()]:  # Gray code order
        points = np.hstack([points, points[:, ::-1] ^ direction[:, None]])
    return points[:, :count]


def generate_sobol_integers(dimensions: int, count: int) -> Array:
    """Return points times 2^SOBOL_BITS, (`dimensions`, `count`), for up to 128 dimensions and 65,536 points."""
    return _generate_points(_load_direction_table()[:-_SCRAMBLED_ROW_COUNT][:dimensions], count)


def generate_scrambled_sobol(count: int) -> Array:
    """Return points in [0, 1) under one fixed scrambling of the first six dimensions, (6, `count`)."""
    return _generate_points(_load_direction_table()[-_SCRAMBLED_ROW_COUNT:], count) / 2**SOBOL_BITS

"""Sobol points, compared with SciPy's."""

import numpy as np
import pytest
from scipy.stats import qmc

from hivdash.core.sobol import SOBOL_BITS, generate_scrambled_sobol, generate_sobol_integers
from hivdash.model.assays import NOISE_CHANNELS
from hivdash.model.schedule import MAX_SAMPLES

MAX_DIMENSIONS = 5 + NOISE_CHANNELS * (MAX_SAMPLES + 1)


@pytest.mark.parametrize(("dimensions", "log2_count"), [(1, 0), (5, 3), (MAX_DIMENSIONS, 16)])
def test_sobol_points_equal_scipy(dimensions, log2_count):
    expected = qmc.Sobol(dimensions, scramble=False, bits=SOBOL_BITS).random_base2(log2_count)
    assert np.array_equal(generate_sobol_integers(dimensions, 2**log2_count), expected.T * 2**SOBOL_BITS)


def test_scrambled_points_have_low_discrepancy():
    points = generate_scrambled_sobol(1024)
    assert (np.sort(np.floor(points * 1024)) == np.arange(1024)).all()
    assert qmc.discrepancy(points.T) < 0.1 * qmc.discrepancy(np.random.default_rng(0).random((1024, 6)))

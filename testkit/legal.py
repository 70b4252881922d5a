"""Random settings from the whole legal range, with extra probability at each bound."""

import numpy as np

from hivdash import QPCR, DdPCR, Prior
from hivdash.model.prior import MEDIAN_LIMITS, SD_LIMITS
from hivdash.model.schedule import LAST_DAY


def draw_in_range(rng, low, high, typical):
    """Return `low`, `high`, `typical` or a log-uniform value between the bounds, at random."""
    log_uniform = np.exp(rng.uniform(np.log(max(low, 1e-9)), np.log(high)))
    return float(rng.choice([low, high, typical, log_uniform], p=[0.15, 0.2, 0.3, 0.35]))


def draw_legal_prior(rng):
    """Draw a legal prior from `rng`, with correlated parameters in 30% of draws."""
    default_prior = Prior()
    correlation_root = rng.standard_normal((5, 5))
    return Prior(
        [
            draw_in_range(rng, *limits, value)
            for limits, value in zip(MEDIAN_LIMITS, default_prior.median, strict=True)
        ],
        [draw_in_range(rng, *SD_LIMITS, rng.choice([value, 2])) for value in default_prior.sd],
        np.corrcoef(np.hstack([correlation_root, 0.1 * np.eye(5)])) if rng.random() < 0.3 else None,
        draw_in_range(rng, 0.01, 20, 1),
    )


def draw_legal_assay(rng):
    """Draw a legal qPCR or ddPCR assay from `rng`."""
    cells, visit_sd = draw_in_range(rng, 0.001, 1000, 1), draw_in_range(rng, 0, 2, 0.3)
    if rng.random() < 0.5:
        return QPCR(cells, draw_in_range(rng, 0.1, 3, 1), visit_sd)
    return DdPCR(cells, round(draw_in_range(rng, 100, 10**7, 20_000)), draw_in_range(rng, 0, 50, 0), visit_sd)


def draw_legal_days(rng, max_samples=40):
    """Draw a sorted schedule of at most `max_samples` days from `rng`, favouring early days."""
    weights = 1 / (np.arange(LAST_DAY + 1) + 2)
    sample_count = rng.choice([1, 2, 4, 6, max_samples], p=[0.15, 0.15, 0.3, 0.3, 0.1])
    return tuple(
        sorted(
            rng.choice(LAST_DAY + 1, min(sample_count, max_samples), False, weights / weights.sum()).tolist()
        )
    )


def draw_legal_case(seed, max_samples=40):
    """Return the random (days, assay, prior) for `seed`, with at most `max_samples` days."""
    rng = np.random.default_rng(seed)
    return draw_legal_days(rng, max_samples), draw_legal_assay(rng), draw_legal_prior(rng)

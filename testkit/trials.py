"""Trials simulated by the oracles, in the form that the package's statistical tests take."""

import numpy as np

from hivdash.trial.samples import Samples
from testkit import oracles


def create_samples(days, assay, readings, drawn=True, dtype=float):
    """Return `Samples` of `readings`, which have shape (visits, participants) and are on `assay`'s own scale."""
    drawn = np.broadcast_to(drawn, np.shape(readings))
    cells = np.full((len(days), 1), assay.million_cells)
    copies = (assay.to_copies(np.array(readings, float)) * drawn).astype(dtype)
    return Samples(np.array(days, float)[:, None], copies, cells, drawn)


def simulate_participants(participant_count, days, share, assay, prior, plan, rng):
    """Return `Samples` on `days` for `participant_count` participants, who respond with probability `share`."""
    x = rng.standard_normal((5, participant_count))
    curves, baselines = (
        oracles.compute_concentration(x, curve_days, prior.median, prior.sd)
        for curve_days in (np.clip(days, 0, None), [0])
    )
    levels = np.where(rng.random(participant_count) < share, curves, baselines)
    readings = oracles.simulate_readings(assay, assay.million_cells * levels, rng)
    dropped_out = (rng.random(participant_count) < plan.dropout) & (np.array(days)[:, None] > 0)
    return create_samples(
        days, assay, readings, (rng.random(levels.shape) >= plan.miss_chance) & ~dropped_out
    )


def compute_rejections(treated, controls, alpha, rng, permutations=999):
    """Return whether a one-sided permutation test at level `alpha` rejects each trial.

    `treated` and `controls` are scores with shape (trials, participants).
    """
    rejected = []
    for treated_scores, control_scores in zip(treated, controls, strict=True):
        shuffled = rng.permuted(
            np.tile(np.concatenate([treated_scores, control_scores]), (permutations, 1)), axis=1
        )
        exceedance_count = (
            shuffled[:, : len(treated_scores)].sum(axis=1) >= treated_scores.sum() - 1e-9
        ).sum()
        rejected.append((1 + exceedance_count) / (1 + permutations) <= alpha)
    return np.array(rejected)

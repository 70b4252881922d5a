"""Fisher information in standardised coordinates, where the prior's precision is the identity.

A visit contributes w g g^T, where g is the gradient of ln c in x and w is the assay's information about ln c.
"""

import numpy as np

from hivdash.core.arrays import Array
from hivdash.model.assays import Assay
from hivdash.model.assays.likelihood_table import get_assay_table
from hivdash.model.prior import Prior


def linearise_log_concentration(prior: Prior, x: Array, days: Array) -> tuple[Array, Array]:
    """Return ln c, (visits, ...), and its gradient, (5, visits, ...), at patients `x`, (5, ...).

    `days` is (visits, ...), and broadcasts against the patients.
    """
    dtype, x = x.dtype, prior.promote_precision(x)
    step = np.cbrt(np.finfo(x.dtype).eps)
    perturbations = np.eye(5, dtype=x.dtype).reshape(5, 5, *[1] * x.ndim) * step
    perturbations[0] = 0  # ln c is linear in x[0], so that slot evaluates x itself
    log_c = prior.compute_log_concentration(x[:, None, None] + perturbations, days)
    gradient = (log_c - log_c[0]) / step
    gradient[0] = prior.factor[0, 0]
    return log_c[0].astype(dtype, copy=False), gradient.astype(dtype, copy=False)


def compute_visit_roots(prior: Prior, assay: Assay, x: Array, days: Array) -> Array:
    """Return vectors r, (5, visits, patients), such that the Fisher matrix of a visit on `days` at `x` is r r^T."""
    log_c, gradient = linearise_log_concentration(prior, x, days)
    return gradient * np.sqrt(
        get_assay_table(assay).compute_fisher_weight(log_c + np.log(assay.million_cells))
    )


def compute_precision_matrix(roots: Array) -> Array:
    """Return the prior's precision plus all visits' Fisher matrices, (5, 5, ...), from `roots`, (5, visits, ...)."""
    roots = roots.astype(np.float64, copy=False)
    matrix = np.einsum("iv...,jv...->ij...", roots, roots)
    matrix[range(5), range(5)] += 1
    return matrix

"""Ridge regression on features that are made a band of rows at a time."""

from collections.abc import Callable

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.learner import Shape
from featurestore.learning.linalg import bands, gram, solve_positive, squares
from featurestore.learning.targets import Target

BAND = 2048


def ridge_memory(shape: Shape, width: int) -> int:
    """The bytes that `solve_ridge` takes, and the scores of up to as many new rows."""
    rows, side = shape.n if width > shape.n else min(shape.n, BAND), min(shape.n, width)
    return 16 * (side**2 + rows * width) + 24 * (shape.n + width) * shape.classes + 64 * shape.n


def solve_ridge(features: Callable[[slice], Matrix], width: int, target: Target, c: float, balanced: bool) -> Matrix:
    """(I/c + HᵀH)⁻¹ HᵀT, by way of the smaller of HᵀH and HHᵀ. `features` gives new copies of rows of H (n, width)."""
    roots, targets = np.sqrt(target.weights(balanced))[:, None], target.matrix()

    def weighted(band: slice) -> tuple[Matrix, Matrix]:
        rows = features(band)
        if balanced:
            rows *= roots[band].astype(rows.dtype)
        return rows, (targets[band] * roots[band]).astype(rows.dtype, copy=False)

    if width > len(targets):
        rows, aims = weighted(slice(None))
        return rows.T @ solve_positive(_ridged(gram(rows), c, rows.dtype), aims)
    system, sums = np.zeros((width, width)), np.zeros((width, targets.shape[1]))
    for band in bands(len(targets), BAND):
        rows, aims = weighted(band)
        system += squares(rows)
        sums += rows.T @ aims
    return solve_positive(_ridged(system, c, rows.dtype), sums)


def _ridged(system: Matrix, c: float, precision: np.dtype) -> Matrix:
    """A ridge that is below the products' rounding could leave the system singular."""
    system[np.diag_indices(len(system))] += np.maximum(1 / c, 10 * np.finfo(precision).eps * system.diagonal())
    return system

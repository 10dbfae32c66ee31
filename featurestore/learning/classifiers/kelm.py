"""The kernel extreme learning machine."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.kernels import KernelClassifier
from featurestore.learning.learner import Positive, Prediction, Rows, Solution, Training, highest
from featurestore.learning.linalg import solve_positive
from featurestore.learning.statistics import Design, row_weights


@dataclass(unsafe_hash=True, kw_only=True)
class Kelm(KernelClassifier):
    """Outputs K(x, X) (I/C + K)⁻¹ T, with T = ±1 per class. The width is 2p unless given."""

    c: Positive = 100.0

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        if self.kernel == "linear":
            # A float32 Gram matrix of low rank is noisier than I/C, so this one is made in float64.
            weights = solve_ridge(design.rows().astype(np.float64), design, self.c, self.balanced)
            return partial(_by_weights, design, weights)
        width = self.width or 2 * design.p
        kernel = self.similarities(design, width)
        kernel[np.diag_indices(design.n)] += 1 / (self.c * row_weights(design.labels, self.balanced))
        indefinite = self.kernel == "sigmoid" or (self.kernel == "poly" and self.offset < 0)
        weights = (np.linalg.solve if indefinite else solve_positive)(kernel, _targets(design))
        return partial(self._by_kernel, design, width, weights)

    def _by_kernel(self, design: Design, width: float, weights: Matrix, test: Rows) -> Prediction:
        return highest(self.similarities(design, width, test) @ weights)


def solve_ridge(rows: Matrix, design: Design, c: float, balanced: bool) -> Matrix:
    """(I/c + HᵀH)⁻¹ HᵀT, from H (n, k), which is overwritten, by way of the smaller of HᵀH and HHᵀ."""
    roots = np.sqrt(row_weights(design.labels, balanced))[:, None]
    rows *= roots
    targets, wide = _targets(design) * roots, rows.shape[1] > len(rows)
    system = rows @ rows.T if wide else rows.T @ rows
    system[np.diag_indices(len(system))] += 1 / c
    return rows.T @ solve_positive(system, targets) if wide else solve_positive(system, rows.T @ targets)


def _targets(design: Design) -> Matrix:
    return 2 * np.eye(design.classes)[design.labels] - 1


def _by_weights(design: Design, weights: Matrix, test: Rows) -> Prediction:
    return highest(design.queries(test) @ weights)

"""The kernel extreme learning machine."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.kernels import Kernel, KernelClassifier
from featurestore.learning.learner import Linear, Positive, Rows, Solution, Training
from featurestore.learning.linalg import solve_positive
from featurestore.learning.statistics import Design
from featurestore.learning.targets import Classes, Numbers, Prediction, Ticks, highest


@dataclass(unsafe_hash=True, kw_only=True)
class Kelm(KernelClassifier):
    """Outputs K(x, X) (I/C + K)⁻¹ T, with T = ±1 or the numbers less their mean. The width is 2p unless given."""

    c: Positive = 100.0

    targets = Classes, Ticks, Numbers

    def learn(self, training: Training) -> Solution:
        design, target = training.design(self.scaling()), training.target
        if self.kernel == "linear":
            # A float32 Gram matrix of low rank is noisier than I/C, so this one is made in float64.
            weights = solve_ridge(design.rows().astype(np.float64), design, self.c, self.balanced)
            return Linear(design.scalers, weights, np.full(weights.shape[1], target.offset))
        kernel = self.kernel_of(design, 2 * design.p)
        system = kernel.among(design)
        system[np.diag_indices(design.n)] += 1 / (self.c * target.weights(self.balanced))
        indefinite = self.kernel == "sigmoid" or (self.kernel == "poly" and self.offset < 0)
        weights = (np.linalg.solve if indefinite else solve_positive)(system, target.matrix())
        return Dual(kernel, weights, target.offset)


@dataclass(frozen=True, eq=False)
class Dual:
    """Scores K W + b, from W (n, k)."""

    kernel: Kernel
    weights: Matrix
    bias: float

    def __call__(self, test: Rows) -> Prediction:
        return highest(self.kernel(test) @ self.weights + self.bias)


def solve_ridge(rows: Matrix, design: Design, c: float, balanced: bool) -> Matrix:
    """(I/c + HᵀH)⁻¹ HᵀT, from H (n, k), which is overwritten, by way of the smaller of HᵀH and HHᵀ."""
    roots = np.sqrt(design.target.weights(balanced))[:, None]
    rows *= roots
    targets, wide = design.target.matrix() * roots, rows.shape[1] > len(rows)
    system = rows @ rows.T if wide else rows.T @ rows
    system[np.diag_indices(len(system))] += 1 / c
    return rows.T @ solve_positive(system, targets) if wide else solve_positive(system, rows.T @ targets)

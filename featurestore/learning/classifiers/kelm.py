"""The kernel extreme learning machine."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.kernels import Dual, Kernel, KernelClassifier
from featurestore.learning.landmarks import Landmarks, landmarks_memory
from featurestore.learning.learner import Linear, Positive, Shape, Solution, Training
from featurestore.learning.least_squares import ridge_memory, solve_ridge
from featurestore.learning.linalg import PANEL, bands, solve_symmetric, solver, whole
from featurestore.learning.statistics import Design
from featurestore.learning.targets import Classes, Numbers, Ticks

_MOST_ROUNDING = 5e-4
"""How far float32 may move the outputs, as a share of the targets' size."""


@dataclass(unsafe_hash=True, kw_only=True)
class Kelm(KernelClassifier):
    """Outputs K(x, X) (I/C + K)⁻¹ T, with T = ±1 or the numbers less their mean. The width is 2p unless given."""

    c: Positive = 100.0

    targets = Classes, Ticks, Numbers

    def memory(self, shape: Shape) -> int:
        n, p = shape.n, shape.p
        if self.kernel == "linear":
            return ridge_memory(shape, p)
        if count := self.landmarks_for(n):
            return landmarks_memory(self, shape, ridge_memory(shape, count))
        # Whether float32 will do is not known beforehand.
        system = 4 * n * (n + min(n, PANEL)) if self.is_definite else 8 * n**2
        return self.kernel_memory(shape, system + max(8 * n * p, self.shared_memory(n))) + 40 * n * (shape.classes + 2)

    def learn(self, training: Training) -> Solution:
        design, target = training.design(self.scaling()), training.target
        if self.kernel == "linear":
            # A float32 Gram matrix of low rank is noisier than I/C, so this one is made in float64.
            weights = solve_ridge(
                lambda band: design.rows(band).astype(np.float64), design.p, target, self.c, self.balanced
            )
            return Linear(design.scalers, weights, np.full(weights.shape[1], target.offset))
        kernel = self.kernel_of(design, 2 * design.p)
        if self.landmarks_for(design.n):
            landmarks = Landmarks.of(self, design, kernel)
            return landmarks.dual(landmarks.least_squares(self.c, self.balanced), target.offset)
        quick = replace(kernel, quick=True)
        if design.dtype == np.float32 and (quick_weights := self._in_float32(quick, design)) is not None:
            return Dual(quick, quick_weights, target.offset)
        kernel = kernel.in_float64()
        return Dual(kernel, self._solve(kernel, design, target.matrix()), target.offset)

    def _in_float32(self, kernel: Kernel, design: Design) -> Matrix | None:
        """The weights, unless they are so large that rounding in the kernel would show in the outputs.

        Random targets are solved for too. They tell of a system that is nearly singular even if the true ones miss it.
        """
        targets = np.column_stack([design.target.matrix(), np.random.RandomState(0).choice([-1, 1], design.n)])
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            weights = self._solve(kernel, design, targets)
            errors = np.linalg.norm(kernel.rounding()[:, None] * weights, axis=0)
            if (errors <= _MOST_ROUNDING * np.linalg.norm(targets, axis=0) / design.n**0.5).all():
                return weights[:, :-1].astype(np.float64)
        return None

    def _solve(self, kernel: Kernel, design: Design, targets: Matrix) -> Matrix:
        among, ridges = kernel.panels(design), 1 / (self.c * design.target.weights(self.balanced))

        def ridged(band: slice) -> Matrix:
            panel = among(band)
            panel[np.diag_indices(len(panel))] += ridges[band]
            return panel

        if self.is_definite:
            return solver(list(map(ridged, bands(design.n))))(targets)
        return solve_symmetric(whole(ridged, design.n, np.float64), targets)

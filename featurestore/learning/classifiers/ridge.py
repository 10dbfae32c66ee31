"""Ridge regression, with the penalty that predicts each group best from the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Guard, Linear, Positive, Shape, Solution, Training
from featurestore.learning.linalg import solve_ridged, spectrum
from featurestore.learning.statistics import Block, Design
from featurestore.learning.targets import Classes, Numbers, Ticks

_SMALL = 64
"""So few columns cost nothing in float64."""


@dataclass(unsafe_hash=True, kw_only=True)
class Ridge(Classifier):
    """Minimises |X W + b - T|² + penalty |W|², with T = ±1 or the numbers.

    Unless it is given, the penalty is that of `penalties` with the least squared error when each group is left out in
    turn. Classes share one, and each finding has its own.
    """

    penalty: Positive | None = None
    balanced: bool = False

    targets = Classes, Ticks, Numbers

    def memory(self, shape: Shape) -> int:
        rank = min(shape.n, shape.p)
        return (4 * shape.groups + 12) * rank**2 + 12 * shape.n * rank

    def learn(self, training: Training) -> Solution:
        design, target = training.design(self.scaling()), training.target
        weights, targets = target.weights(self.balanced)[:, None], target.matrix()
        means, roots = (weights * targets).mean(axis=0), np.sqrt(weights)
        weighted, centre = design, np.zeros((1, design.p))
        if self.balanced:
            centre = design.transposed_times(weights / design.n).T
            weighted = Design([Block(((design.rows() - centre) * roots).astype(design.dtype))], target, "none")
        solved = self._solve(weighted, (targets - means) * roots, roots, training.guard)
        return Linear(design.scalers, solved, means + target.offset - centre[0] @ solved)

    def _solve(self, design: Design, targets: Matrix, intercept: Matrix, guard: Guard) -> Matrix:
        """W (p, k), for rows and targets (n, k) that are orthogonal to the `intercept` (n, 1)."""
        wide = design.p > design.n
        system = design.gram(design.dtype) if wide else design.squares()
        system = system.astype(np.float64) if self.penalty or len(system) <= _SMALL else system
        aims = targets if wide else design.transposed_times(targets)
        if self.penalty:
            solved = solve_ridged(system, np.full(aims.shape[1], self.penalty), aims)
        else:
            spread, axes = spectrum(system)
            components = axes.T * np.sqrt(spread) if wide else design.rows() @ axes.T
            tried = penalties(design)
            factors = np.column_stack([1 / (spread + tried[:, None]), np.full(len(tried), 1 / design.n)])
            errors = left_out_errors(np.hstack([components, intercept], dtype=axes.dtype), factors, targets, guard)
            errors = errors if isinstance(design.target, Ticks) else errors.sum(axis=1, keepdims=True)
            along = axes @ aims.astype(axes.dtype) / (spread[:, None] + tried[errors.argmin(axis=0)])
            solved = axes.T @ along.astype(axes.dtype)
        return design.transposed_times(solved) if wide else solved


def penalties(design: Design) -> Vector:
    """Two a decade, from a thousandth of the rows' mean squared length to where next to nothing is learnt."""
    return (design.variances().sum() or 1) * 10 ** np.arange(-3, np.log10(design.n) + 1.5, 0.5)


def left_out_errors(components: Matrix, diagonals: Matrix, targets: Matrix, guard: Guard) -> Matrix:
    """Squared errors (fits, k) with each group left out, for T (n, k), Z (n, r) and each fit's diagonal D (fits, r).

    A fit is H T with H = Z D Zᵀ, and a group's residuals had it been left out are (I - H_gg)⁻¹ times its own.
    """
    along = components.T @ targets.astype(components.dtype)
    counted = guard.real & (guard.reserved if guard.reserved.any() else True)
    errors = np.zeros((len(diagonals), targets.shape[1]))
    for rows in _by_size(guard.groups if np.ptp(guard.groups) else np.arange(len(targets))):
        own = components[rows]
        for place, factors in enumerate(diagonals.astype(components.dtype)):
            fitted = own.reshape(rows.size, -1) @ (factors[:, None] * along)
            missed = _had_they_been_left_out(own, factors, targets[rows] - fitted.reshape(*rows.shape, -1))
            errors[place] += np.square(missed[counted[rows]]).sum(axis=0)
    return errors


def _by_size(groups: Indices) -> Iterator[Indices]:
    """For each size m, the rows (groups, m) of the groups that have it."""
    order = groups.argsort(kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    return (order[sizes == size].reshape(-1, size) for size in np.unique(sizes))


def _had_they_been_left_out(own: Array, factors: Vector, residuals: Array) -> Array:
    """(I - Z D Zᵀ)⁻¹ R, for stacks of Z (m, r) and R (m, k). A large group takes Woodbury's form, which is (r, r)."""
    size, rank = own.shape[1:]
    if size <= rank:
        return np.linalg.solve(np.eye(size) - (own * factors) @ own.mT, residuals)
    return np.asarray(residuals + own @ np.linalg.solve(np.diag(1 / factors) - own.mT @ own, own.mT @ residuals))

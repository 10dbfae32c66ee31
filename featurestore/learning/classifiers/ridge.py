"""Ridge regression, with the penalty that predicts each group best from the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Guard, Linear, Positive, Shape, Solution, Training
from featurestore.learning.linalg import inverse_root, solve_ridged
from featurestore.learning.statistics import Block, Design
from featurestore.learning.targets import Classes, Numbers, Ticks

RUNGS = range(-4, 11)
"""The penalties that are tried are 4 to these powers, times the rows' mean squared length."""
_FIRST_RUNG = 2
_SMALL = 256
"""A system of this size costs nothing in float64."""


@dataclass(unsafe_hash=True, kw_only=True)
class Ridge(Classifier):
    """Minimises |X W + b - T|² + penalty |W|², with T = ±1 or the numbers.

    Unless it is given, the penalty goes up or down a ladder while the squared error falls with each group left out in
    turn. Classes share one, and each finding has its own.
    """

    penalty: Positive | None = None
    balanced: bool = False

    targets = Classes, Ticks, Numbers

    def memory(self, shape: Shape) -> int:
        rank = shape.n if 2 * shape.p > shape.n else shape.p
        return (4 * shape.groups + 12) * rank**2 + 12 * shape.n * rank

    def learn(self, training: Training) -> Solution:
        design, target = training.design(self.scaling()), training.target
        weights, targets = target.weights(self.balanced)[:, None], target.matrix()
        means, roots = (weights * targets).mean(axis=0), np.sqrt(weights)
        weighted, centre = design, np.zeros(design.p)
        if self.balanced:
            centre = design.transposed_times(weights / design.n)[:, 0]
            weighted = Design([Block(((design.rows() - centre) * roots).astype(design.dtype))], target, "none")
        problem = _Problem(weighted, (targets - means) * roots, roots / design.n**0.5, training.guard)
        solved = problem.solved(self.penalty) if self.penalty else problem.tuned(isinstance(target, Ticks))
        solved = weighted.transposed_times(solved) if problem.is_dual else solved
        return Linear(design.scalers, solved, means + target.offset - centre @ solved)


class _Problem:
    """Rows X and targets T (n, k) that are orthogonal to the `intercept`, a unit column (n, 1).

    A solution is W (p, k) or, in the dual, the A (n, k) for which W = Xᵀ A.
    """

    def __init__(self, design: Design, targets: Matrix, intercept: Matrix, guard: Guard) -> None:
        self.design, self.targets, self.intercept, self.guard = design, targets, intercept, guard
        self.is_dual = 2 * design.p > design.n
        system = design.gram(design.dtype) if self.is_dual else design.squares()
        self.system = system.astype(np.float64) if len(system) <= _SMALL else system
        self.aims = targets if self.is_dual else design.transposed_times(targets)

    def solved(self, penalty: float) -> Matrix:
        return solve_ridged(self.system.astype(np.float64), np.full(self.aims.shape[1], penalty), self.aims)

    def tuned(self, each_alone: bool) -> Matrix:
        unit, columns = float(self.design.variances().sum()) or 1, range(self.aims.shape[1])
        tried = cache(lambda rung: self._tried(unit * 4.0**rung))

        def best(own: int | slice) -> int:
            return _descent(lambda rung: float(np.sum(tried(rung)[1][own])))

        rungs = list(map(best, columns)) if each_alone else [best(slice(None))] * len(columns)
        return np.column_stack([tried(rung)[0][:, column] for column, rung in enumerate(rungs)])

    def _tried(self, penalty: float) -> tuple[Matrix, Vector]:
        """The solution, and the squared errors (k,) with each group left out.

        The fit is H T, and a group's residuals had it been left out are (I - H_gg)⁻¹ times its own. With c the
        intercept, I - H is penalty U Uᵀ - c cᵀ in the dual, and else I - Z Zᵀ with Z = [X U, c].
        """
        system = self.system.copy()
        system[np.diag_indices(len(system))] += penalty
        try:
            root = inverse_root(system)
        except np.linalg.LinAlgError:
            return self.aims, np.full(self.aims.shape[1], np.inf)
        along = root.T @ self.aims.astype(root.dtype)
        solution = root @ along
        factors = root if self.is_dual else np.hstack([self._rows @ root, self.intercept], dtype=root.dtype)
        residuals = penalty * solution if self.is_dual else self.targets - factors[:, :-1] @ along
        counted = self.guard.real & (self.guard.reserved if self.guard.reserved.any() else True)
        errors = np.zeros(residuals.shape[1])
        for rows in self._by_size:
            own, level = factors[rows], self.intercept[rows]
            if self.is_dual:
                missed = np.linalg.solve(penalty * (own @ own.mT) - level @ level.mT, residuals[rows])
            else:
                missed = _solved_by_complement(own, residuals[rows])
            errors += np.square(missed[counted[rows]]).sum(axis=0)
        return solution, errors

    @cached_property
    def _rows(self) -> Matrix:
        return self.design.rows()

    @cached_property
    def _by_size(self) -> list[Indices]:
        """For each size m, the rows (groups, m) of the groups that have it. A single group is left out row by row."""
        groups = self.guard.groups if np.ptp(self.guard.groups) else np.arange(self.design.n)
        order = groups.argsort(kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _descent(error: Callable[[int], float]) -> int:
    """The rung that the error falls to. A gain of a millionth is no reason to go on."""
    rung = _FIRST_RUNG
    for step in -1, 1:
        while rung + step in RUNGS and error(rung + step) < error(rung) * (1 - 1e-6):
            rung += step
        if rung != _FIRST_RUNG:
            break
    return rung


def _solved_by_complement(own: Array, residuals: Array) -> Array:
    """(I - Z Zᵀ)⁻¹ R, for stacks of Z (m, r) and R (m, k). A large group takes Woodbury's form, which is (r, r)."""
    size, rank = own.shape[1:]
    if size <= rank:
        return np.linalg.solve(np.eye(size) - own @ own.mT, residuals)
    return np.asarray(residuals + own @ np.linalg.solve(np.eye(rank) - own.mT @ own, own.mT @ residuals))

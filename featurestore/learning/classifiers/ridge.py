"""Ridge regression, with the penalty that predicts each group best from the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector
from featurestore.learning.learner import Classifier, Guard, Linear, Positive, Shape, Solution, Training
from featurestore.learning.linalg import inverse_root, solve_ridged
from featurestore.learning.statistics import Block, Design
from featurestore.learning.targets import Classes, Numbers, Ticks

RUNGS = range(-4, 11)
"""The penalties that are tried are 4 to these powers, times the rows' mean squared length."""
_FIRST_RUNG = 2
_MOST_TRIED = 10_000
"""Of more rows than this, only so many are left out in turn. All of them are fitted."""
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

    @property
    def streams(self) -> bool:
        return True

    def memory(self, shape: Shape) -> int:
        if 2 * shape.p > shape.n:
            return (4 * shape.groups + 24) * shape.n**2 + 4 * shape.held * self.balanced
        tried = min(shape.n, _MOST_TRIED) * (24 * shape.p + 40 * shape.classes)
        return super().memory(shape) + (4 * shape.groups + 24) * shape.p**2 + tried

    def learn(self, training: Training) -> Solution:
        problem = _Problem(training.design(self.scaling()), self.balanced, training.guard)
        solved = problem.solved(self.penalty) if self.penalty else problem.tuned(isinstance(training.target, Ticks))
        solved = problem.weighted.transposed_times(solved) if problem.is_dual else solved
        bias = problem.means + training.target.offset - problem.centre @ solved
        return Linear(problem.design.scalers, solved, bias)


class _Problem:
    """Rows X and targets T (n, k), less their weighted means and times the roots of their weights.

    So both are orthogonal to the intercept, a unit column. A solution is W (p, k) or, in the dual, the A (n, k) for
    which W = Xᵀ A.
    """

    def __init__(self, design: Design, balanced: bool, guard: Guard) -> None:
        self.design, self.guard, self.balanced = design, guard, balanced
        self.is_dual, self.weighted = 2 * design.p > design.n, design
        target, weights = design.target, design.target.weights(balanced)
        self.roots, self.centre = np.sqrt(weights)[:, None], np.zeros(design.p)
        if balanced:
            self.centre = design.class_moments()[0].mean(axis=0)
        is_classes = isinstance(target, Classes)
        self.means = 2 * np.bincount(design.labels, weights) / design.n - 1 if is_classes else target.matrix().mean(0)
        if self.is_dual:
            self.weighted = Design([Block(self._rows(slice(None)))], target, "none") if balanced else design
            system, self.aims = self.weighted.gram(design.dtype), self._targets(slice(None))
        elif is_classes:
            system, self.aims = self._of_class_means(np.bincount(design.labels, weights))
        else:
            system, self.aims = design.squares(), design.transposed_times(self._targets(slice(None)))
        self.system = system.astype(np.float64 if len(system) <= _SMALL else design.dtype, copy=False)

    def _of_class_means(self, masses: Array) -> tuple[Matrix, Matrix]:
        """XᵀX and XᵀT, with no look at the rows. The classes' weights sum to their `masses`."""
        design, means = self.design, self.design.class_moments()[0]
        gaps = means - masses @ means / design.n
        sums = gaps.T * masses
        return design.n * design.scatter(True) + sums @ gaps if self.balanced else design.squares(), 2 * sums

    def solved(self, penalty: float) -> Matrix:
        return solve_ridged(self.system.astype(np.float64), np.full(self.aims.shape[1], penalty), self.aims)

    def tuned(self, each_alone: bool) -> Matrix:
        unit, columns = float(self.design.variances().sum()) or 1, range(self.aims.shape[1])
        rows = self._tried_rows()
        left_out = _LeftOut(
            None if self.is_dual else self._rows(rows),
            self._targets(rows),
            self.roots[rows] / self.design.n**0.5,
            _by_size(self.guard.groups[rows] if np.ptp(self.guard.groups) else np.arange(len(rows))),
            self._counted[rows],
        )
        tried = cache(lambda rung: self._tried(unit * 4.0**rung, left_out))

        def best(own: int | slice) -> int:
            return _descent(lambda rung: float(np.sum(tried(rung)[1][own])))

        rungs = list(map(best, columns)) if each_alone else [best(slice(None))] * len(columns)
        return np.column_stack([tried(rung)[0][:, column] for column, rung in enumerate(rungs)])

    def _tried(self, penalty: float, left_out: "_LeftOut") -> tuple[Matrix, Vector]:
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
        solution, (tried, targets, intercept, by_size, counted) = root @ along, left_out
        factors = root if tried is None else np.hstack([tried @ root, intercept], dtype=root.dtype)
        residuals = penalty * solution if self.is_dual else targets - factors[:, :-1] @ along
        errors = np.zeros(residuals.shape[1])
        for rows in by_size:
            own, level = factors[rows], intercept[rows]
            if self.is_dual:
                missed = np.linalg.solve(penalty * (own @ own.mT) - level @ level.mT, residuals[rows])
            else:
                missed = _solved_by_complement(own, residuals[rows])
            errors += np.square(missed[counted[rows]]).sum(axis=0)
        return solution, errors

    @property
    def _counted(self) -> Mask:
        return self.guard.real & (self.guard.reserved if self.guard.reserved.any() else True)

    def _tried_rows(self) -> Indices:
        """All, or those of some seeded groups, of which the ones with a row that counts come first."""
        groups = self.guard.groups
        if self.is_dual or len(groups) <= _MOST_TRIED:
            return np.arange(len(groups))
        names, groups = np.unique(groups, return_inverse=True)
        turns = np.random.RandomState(0).random_sample(len(names)) - (np.bincount(groups, self._counted) > 0)
        return np.sort(turns[groups].argsort(kind="stable")[:_MOST_TRIED])

    def _rows(self, chosen: Indices | slice) -> Matrix:
        rows = self.design.rows(chosen)
        return ((rows - self.centre) * self.roots[chosen]).astype(rows.dtype) if self.balanced else rows

    def _targets(self, chosen: Indices | slice) -> Matrix:
        return (self.design.target.matrix(chosen) - self.means) * self.roots[chosen]


class _LeftOut(NamedTuple):
    """The rows whose groups are left out in turn. The dual needs no `rows`."""

    rows: Matrix | None
    targets: Matrix
    intercept: Matrix
    by_size: list[Indices]
    counted: Mask


def _by_size(groups: Indices) -> list[Indices]:
    """For each size m, the rows (groups, m) of the groups that have it."""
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

"""Logistic regression: the linear probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Linear, Positive, Shape, Solution, Training
from featurestore.learning.statistics import Design, is_tall, times, transposed_times
from featurestore.learning.targets import softmax

_TOLERANCE, _HISTORY = 1e-4, 20
_ROUNDS = 10, 990
"""Steps of the search. Between the rounds, its units follow the classes' curvatures."""


@dataclass(unsafe_hash=True, kw_only=True)
class LogisticRegression(Classifier):
    """Minimises C Σ cross-entropy + |W|² / 2 by L-BFGS. Two classes share one weight vector."""

    c: Positive = 1.0
    balanced: bool = False

    @property
    def streams(self) -> bool:
        return True

    def memory(self, shape: Shape) -> int:
        whitening = (4 * shape.groups + 32) * shape.p**2 * is_tall(shape.n, shape.p)
        return whitening + (50 * _HISTORY * shape.p + 40 * shape.n * (not shape.streamed)) * shape.classes

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        search = _Search(design, design.target.weights(self.balanced) / design.n, 1 / (self.c * design.n))
        if is_tall(design.n, design.p):
            spread, axes = _principal_axes(design)
            for steps in _ROUNDS:
                search.descend(steps, np.append(spread, 1)[:, None] * search.curvatures, axes)
        else:
            search.descend(sum(_ROUNDS), np.append(design.variances(), 1)[:, None], None)
        table = _for_every_class(search.table)
        return Linear(design.scalers, table[:-1], table[-1])


class _Search:
    """For the table (p + 1, k) of weights over a bias. It ends where scikit-learn's would on standardised columns."""

    def __init__(self, design: Design, shares: Vector, penalty: float) -> None:
        self._design, self._shares = design, shares
        self._penalties = np.append(np.full(design.p, penalty), 0)[:, None]
        self._tolerances = _TOLERANCE * np.sqrt(np.append(design.variances() + penalty, 1))[:, None]
        self._is_flat = False
        self.table = np.zeros((design.p + 1, 1 if design.classes == 2 else design.classes))
        self.curvatures = np.full(self.table.shape[1], 1 / design.classes)
        """Each class's mean p (1 - p), which falls far for one that is easy to tell."""

    def descend(self, steps: int, stiffness: Matrix, axes: Matrix | None) -> None:
        """L-BFGS, in units where the loss curves alike every way, from its `stiffness` along the axes or columns."""
        from scipy.optimize import minimize

        start, units = self.table, (stiffness + self._penalties) ** -0.5

        def table_at(flat: Vector) -> Matrix:
            return start + _turned(axes, flat.reshape(start.shape) * units)

        def objective(flat: Vector) -> tuple[float, Vector]:
            loss, gradient = self._loss(table_at(flat))
            return loss, (_turned(None if axes is None else axes.T, gradient) * units).ravel()

        def stop_if_flat(intermediate_result: object) -> None:
            if self._is_flat:
                raise StopIteration

        if not self._is_flat:
            found = minimize(
                objective,
                np.zeros(start.size),
                jac=True,
                method="L-BFGS-B",
                callback=stop_if_flat,
                options={"gtol": 0.0, "maxiter": steps, "maxcor": _HISTORY // 2 if axes is None else _HISTORY},
            )
            self.table = table_at(found.x)

    def _loss(self, table: Matrix) -> tuple[float, Matrix]:
        sums = self._design.summed(partial(_terms, table), self._design.labels, self._shares)
        losses, self.curvatures, gradient = sums[0], sums[1] + 1e-9, sums[2:] + self._penalties * table
        self._is_flat = bool((np.abs(gradient) <= self._tolerances).all())
        return float(losses[0] + (self._penalties * table**2).sum() / 2), gradient


def _terms(table: Matrix, pieces: Sequence[Matrix], labels: Indices, shares: Vector) -> Matrix:
    """Some rows' part (p + 3, k) in the loss, the curvatures and the gradient."""
    chances, truth = softmax(_for_every_class(times(pieces, table[:-1]) + table[-1])), (np.arange(len(labels)), labels)
    free = chances[:, -table.shape[1] :]
    losses, curvatures = np.full(free.shape[1], -shares @ np.log(chances[truth] + 1e-300)), shares @ (free - free**2)
    chances[truth] -= 1
    errors = free * shares[:, None]
    errors[np.abs(errors) < 1e-30] = 0  # denormal numbers would slow the product a hundredfold
    return np.vstack([losses, curvatures, transposed_times(pieces, errors), errors.sum(axis=0)])


def _principal_axes(design: Design) -> tuple[Vector, Matrix]:
    spread, axes = np.linalg.eigh(design.squares().astype(np.float64) / design.n, "U")
    return np.maximum(spread, np.finfo(design.dtype).eps * spread.max()), axes


def _turned(axes: Matrix | None, table: Matrix) -> Matrix:
    return table if axes is None else np.vstack([axes @ table[:-1], table[-1]])


def _for_every_class(values: Matrix) -> Matrix:
    return np.hstack([0 * values, values]) if values.shape[1] == 1 else values

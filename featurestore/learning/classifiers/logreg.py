"""Logistic regression: the linear probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Linear, Positive, Shape, Solution, Training
from featurestore.learning.statistics import times, transposed_times
from featurestore.learning.targets import softmax


@dataclass(unsafe_hash=True, kw_only=True)
class LogisticRegression(Classifier):
    """Minimises C Σ cross-entropy + |W|² / 2 by L-BFGS. Two classes share one weight vector."""

    c: Positive = 1.0
    balanced: bool = False

    @property
    def streams(self) -> bool:
        return True

    def memory(self, shape: Shape) -> int:
        return 0

    def learn(self, training: Training) -> Solution:
        from scipy.optimize import minimize

        design = training.design(self.scaling())
        shares, penalty = design.target.weights(self.balanced) / design.n, 1 / (self.c * design.n)
        # Raw columns differ wildly in size; the search runs in units where they do not.
        units = np.append((design.variances() + penalty) ** -0.5, 1)[:, None]

        def objective(flat: Vector) -> tuple[float, Vector]:
            table = flat.reshape(design.p + 1, -1) * units
            sums = design.summed(partial(_terms, table), design.labels, shares)
            gradient = sums[1:].reshape(table.shape)
            gradient[:-1] += penalty * table[:-1]
            return float(sums[0] + penalty * np.square(table[:-1]).sum() / 2), (gradient * units).ravel()

        start = np.zeros((design.p + 1) * (1 if design.classes == 2 else design.classes))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4, "maxiter": 1000})
        table = _for_every_class(found.x.reshape(design.p + 1, -1) * units)
        return Linear(design.scalers, table[:-1], table[-1])


def _terms(table: Matrix, pieces: Sequence[Matrix], labels: Indices, shares: Vector) -> Vector:
    """Some rows' part in the loss and then in its gradient, for weights over a bias (p + 1, k)."""
    errors, truth = softmax(_for_every_class(times(pieces, table[:-1]) + table[-1])), (np.arange(len(labels)), labels)
    loss = -shares @ np.log(errors[truth] + 1e-300)
    errors[truth] -= 1
    errors = errors[:, -table.shape[1] :] * shares[:, None]
    errors[np.abs(errors) < 1e-30] = 0  # denormal numbers would slow the product a hundredfold
    return np.concatenate([[loss], transposed_times(pieces, errors).ravel(), errors.sum(axis=0)])


def _for_every_class(values: Matrix) -> Matrix:
    return np.hstack([0 * values, values]) if values.shape[1] == 1 else values

"""Logistic regression: the linear probe."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Matrix, Vector
from featurestore.learning.learner import Classifier, Linear, Positive, Shape, Solution, Training
from featurestore.learning.targets import softmax


@dataclass(unsafe_hash=True, kw_only=True)
class LogisticRegression(Classifier):
    """Minimises C Σ cross-entropy + |W|² / 2 by L-BFGS. Two classes share one weight vector."""

    c: Positive = 1.0
    balanced: bool = False

    def memory(self, shape: Shape) -> int:
        return 0

    def learn(self, training: Training) -> Solution:
        from scipy.optimize import minimize

        design = training.design(self.scaling())
        free = slice(1, 2) if design.classes == 2 else slice(design.classes)
        truth = np.arange(design.n), design.labels
        shares, penalty = design.target.weights(self.balanced) / design.n, 1 / (self.c * design.n)
        # Raw columns differ wildly in size; the search runs in units where they do not.
        units = np.append((design.variances() + penalty) ** -0.5, 1)[:, None]

        def unpack(flat: Vector) -> Matrix:
            table = np.zeros((design.p + 1, design.classes))
            table[:, free] = flat.reshape(design.p + 1, -1) * units
            return table

        def objective(flat: Vector) -> tuple[float, Vector]:
            table = unpack(flat)
            weights, logits = table[:-1, free], np.tile(table[-1], (design.n, 1))
            logits[:, free] += design.times(weights)
            errors = softmax(logits)
            loss = penalty * np.square(weights).sum() / 2 - shares @ np.log(errors[truth] + 1e-300)
            errors[truth] -= 1
            errors = errors[:, free] * shares[:, None]
            errors[np.abs(errors) < 1e-30] = 0  # denormal numbers would slow the product a hundredfold
            gradient = np.vstack([design.transposed_times(errors) + penalty * weights, errors.sum(axis=0)])
            return float(loss), (gradient * units).ravel()

        start = np.zeros((design.p + 1) * (free.stop - (free.start or 0)))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4, "maxiter": 1000})
        table = unpack(found.x)
        return Linear(design.scalers, table[:-1], table[-1])

"""The extreme learning machine."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.learner import Classifier, Count, Linear, Positive, Rows, Seed, Shape, Solution, Training
from featurestore.learning.least_squares import BAND, ridge_memory, solve_ridge
from featurestore.learning.linalg import bands
from featurestore.learning.statistics import scaled, side_by_side
from featurestore.learning.targets import Classes, Prediction, Ticks, highest


@dataclass(unsafe_hash=True, kw_only=True)
class Elm(Classifier):
    """Random sigmoid units, W ~ U(-1, 1) and b ~ U(0, 1), under a ridge output."""

    units: Count = 1000
    c: Positive = 0.1
    seed: Seed = 0
    balanced: bool = False

    targets = Classes, Ticks

    def memory(self, shape: Shape) -> int:
        return 4 * shape.p * (3 * self.units + min(shape.n, max(BAND, self.units))) + ridge_memory(shape, self.units)

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        random = np.random.RandomState(self.seed)
        inputs = random.uniform(-1, 1, (design.p, self.units))
        # Scaled so that each unit's input has variance 1, short of where the sigmoid saturates.
        inputs *= (3 / (float(design.norms().mean()) or 1)) ** 0.5
        units = Linear(design.scalers, inputs.astype(design.dtype), random.uniform(0, 1, self.units))
        outputs = solve_ridge(
            lambda band: _activity(units, design.rows(band)), self.units, training.target, self.c, self.balanced
        )
        return Hidden(units, outputs)


@dataclass(frozen=True, eq=False)
class Hidden:
    units: Linear
    outputs: Matrix

    def __call__(self, test: Rows) -> Prediction:
        pieces = scaled(test, self.units.scalers)
        rows = (side_by_side([each[band] for each in pieces]) for band in bands(len(pieces[0]), BAND))
        return highest(np.concatenate([_activity(self.units, each) @ self.outputs for each in rows]))


def _activity(units: Linear, rows: Matrix) -> Matrix:
    """The units' float64 sigmoids (m, units), from scaled rows (m, p)."""
    values: Matrix = rows @ units.weights + units.bias
    values /= 2
    np.tanh(values, out=values)
    values += 1
    values /= 2
    return values

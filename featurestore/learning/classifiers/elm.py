"""The extreme learning machine."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Matrix
from featurestore.learning.classifiers.kelm import solve_ridge
from featurestore.learning.learner import Classifier, Count, Linear, Positive, Rows, Seed, Shape, Solution, Training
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
        return 16 * self.units * (shape.n + shape.p + min(shape.n, self.units))

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        random = np.random.RandomState(self.seed)
        # Scaled so that each unit's input has variance 1, short of where the sigmoid saturates.
        inputs = random.uniform(-1, 1, (design.p, self.units)) * (3 / (float(design.norms().mean()) or 1)) ** 0.5
        bias = random.uniform(0, 1, self.units)
        outputs = solve_ridge(_units(design.times(inputs) + bias), design, self.c, self.balanced)
        return Hidden(Linear(design.scalers, inputs, bias), outputs)


@dataclass(frozen=True, eq=False)
class Hidden:
    units: Linear
    outputs: Matrix

    def __call__(self, test: Rows) -> Prediction:
        return highest(_units(self.units(test).scores) @ self.outputs)


def _units(values: Matrix) -> Matrix:
    return 0.5 + 0.5 * np.tanh(values / 2)

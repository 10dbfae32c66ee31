"""Gaussian naive Bayes."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Matrix, Vector
from featurestore.learning.learner import Classifier, Rows, Solution, Training
from featurestore.learning.statistics import Scaler, log_priors, scaled
from featurestore.learning.targets import Prediction, highest


@dataclass(unsafe_hash=True, kw_only=True)
class NaiveBayes(Classifier):
    """Independent Gaussian columns. A billionth of the largest variance is added to every variance."""

    balanced: bool = False

    @property
    def streams(self) -> bool:
        return True

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        means, variances = design.class_moments()
        variances += 1e-9 * (design.variances().max() or 1)
        bias = log_priors(design.labels, self.balanced) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        return Quadratic(design.scalers, (means / variances).T, (-0.5 / variances).T, bias)


@dataclass(frozen=True, eq=False)
class Quadratic:
    scalers: tuple[Scaler, ...]
    linear: Matrix
    quadratic: Matrix
    bias: Vector

    def __call__(self, test: Rows) -> Prediction:
        # Terms reach a billion for a column that is constant within a class, so float32 would not do.
        rows = np.hstack(scaled(test, self.scalers), dtype=np.float64)
        logits = rows @ self.linear + self.bias
        return highest(logits + np.square(rows, out=rows) @ self.quadratic)

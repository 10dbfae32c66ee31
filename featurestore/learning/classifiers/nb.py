"""Gaussian naive Bayes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Matrix, Vector
from featurestore.learning.learner import Classifier, Prediction, Rows, Solution, Training, highest
from featurestore.learning.statistics import Design, log_priors


@dataclass(unsafe_hash=True, kw_only=True)
class NaiveBayes(Classifier):
    """Independent Gaussian columns. A billionth of the largest variance is added to every variance."""

    balanced: bool = False

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        means, variances = design.class_moments()
        variances += 1e-9 * (max(part.variance.max() for part in design.parts) or 1)
        bias = log_priors(design.labels, self.balanced) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
        return partial(_classify, design, (means / variances).T, (-0.5 / variances).T, bias)


def _classify(design: Design, linear: Matrix, quadratic: Matrix, bias: Vector, test: Rows) -> Prediction:
    # Terms reach a billion for a column that is constant within a class, so float32 would not do.
    rows = design.queries(test).astype(np.float64)
    logits = rows @ linear + bias
    return highest(logits + np.square(rows, out=rows) @ quadratic)

"""k nearest neighbours."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.errors import DataError
from featurestore.learning.learner import (
    BATCH_CELLS,
    Classifier,
    Count,
    Prediction,
    Rows,
    Shape,
    Solution,
    Training,
    highest,
)
from featurestore.learning.statistics import Design, class_weights


@dataclass(unsafe_hash=True, kw_only=True)
class Knn(Classifier):
    """The commonest class among the k rows nearest in Euclidean distance; a tie goes to the lowest class."""

    k: Count = 7
    balanced: bool = False

    def memory(self, shape: Shape) -> int:
        return (4 * shape.groups + 4) * min(BATCH_CELLS, shape.n**2)

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        if design.n < self.k:
            raise DataError(f"knn(k={self.k}) needs {self.k} training rows, but n_samples = {design.n}. Lower k.")
        return partial(self._classify, design)

    def _classify(self, design: Design, test: Rows) -> Prediction:
        remoteness = design.products(test)
        np.subtract(design.norms() / 2, remoteness, out=remoteness)  # half of |q - x|², less a constant per query
        nearest = np.array([row.argpartition(self.k - 1)[: self.k].copy() for row in remoteness])
        votes = np.zeros((len(nearest), design.classes))
        np.add.at(votes, (np.arange(len(nearest))[:, None], design.labels[nearest]), 1)
        votes *= class_weights(design.labels, self.balanced)
        return highest(votes / votes.sum(axis=1, keepdims=True))

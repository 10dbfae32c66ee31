"""A trained network's own prediction."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices
from featurestore.learning.learner import Classifier, Rows, Solution, Training
from featurestore.learning.targets import Prediction, highest


@dataclass(unsafe_hash=True, kw_only=True)
class Argmax(Classifier):
    """Learns nothing: the features are the logits of a network that was trained on these classes."""

    def learn(self, training: Training) -> Solution:
        return Logits(training.target.learnt)


@dataclass(frozen=True, eq=False)
class Logits:
    columns: Indices

    def __call__(self, test: Rows) -> Prediction:
        return highest(test[0].copy()[:, self.columns].astype(np.float64))

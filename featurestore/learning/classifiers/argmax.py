"""A trained network's own prediction."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Indices
from featurestore.learning.learner import Classifier, Prediction, Rows, Solution, Training, highest


@dataclass(unsafe_hash=True, kw_only=True)
class Argmax(Classifier):
    """Learns nothing: the features are the logits of a network that was trained on these classes."""

    def learn(self, training: Training) -> Solution:
        return partial(_classify, training.target.classes)


def _classify(classes: Indices, test: Rows) -> Prediction:
    return highest(test[0].copy()[:, classes].astype(np.float64))

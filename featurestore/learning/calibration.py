"""From any classifier's scores to probabilities that are right as often as they claim to be."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix
from featurestore.learning.learner import Prediction, softmax

_POWERS = (1.0, 0.5, 0.25)
"""1 is temperature scaling. The others tame the few huge leads of a classifier such as naive Bayes."""
_FAINTEST, _SHARPEST = 1e-3, 1e3
"""The least and the most that a typical gap may count, in log odds."""
_MOST_ROWS, _MOST_CELLS = 2000, 200_000


@dataclass(frozen=True)
class Calibration:
    """p_c ∝ exp(-sharpness × gap_c^power), where gap_c is how far class c scores below the predicted one.

    The predicted class is always the likeliest. The default claims nothing, and keeps only the order of the scores.
    """

    sharpness: float = _FAINTEST
    power: float = min(_POWERS)

    @classmethod
    def fit(cls, held_out: Prediction, truth: Indices) -> "Calibration":
        """From predictions for rows (m,) that their models had not seen.

        For each power, the sharpness makes the mean confidence equal the accuracy. The least log loss then decides.
        """
        if not len(truth):
            return cls()
        # Half a hit and half a miss more, so that no run of luck is taken for certainty.
        accuracy = (np.sum(held_out.labels == truth) + 0.5) / (len(truth) + 1)
        step = -(-len(truth) // min(_MOST_ROWS, max(_MOST_CELLS // held_out.scores.shape[1], 500)))
        sample, truth = Prediction(held_out.labels[::step], held_out.scores[::step]), truth[::step]
        gaps = _gaps(sample)

        def loss(calibration: Calibration) -> float:
            return -float(np.log(calibration(sample)[np.arange(len(truth)), truth] + 1e-12).mean())

        return min((cls(_sharpness(gaps**power, accuracy), power) for power in _POWERS), key=loss)

    def __call__(self, prediction: Prediction) -> Matrix:
        """Probabilities (m, classes)."""
        logits = -self.sharpness * _gaps(prediction) ** self.power
        logits[np.arange(len(logits)), prediction.labels] = 1e-9  # a tie goes where the classifier sent it
        return softmax(logits)


def _gaps(prediction: Prediction) -> Matrix:
    """(m, classes): 0 for the predicted class, and infinite for one that was not learnt."""
    own = np.take_along_axis(prediction.scores, prediction.labels[:, None], axis=1)
    return np.maximum(own - prediction.scores, 0)


def _sharpness(gaps: Matrix, accuracy: float) -> float:
    """The a at which the mean of 1 / Σ_c exp(-a gap_c) is the accuracy, by bisection: it rises with a."""
    telling = gaps[(gaps > 0) & np.isfinite(gaps)]
    typical = float(np.median(telling)) if len(telling) else 1.0
    exponents = np.ascontiguousarray(gaps.T / -typical, np.float32)
    low, high = _FAINTEST, _SHARPEST
    for _ in range(12):
        middle = (low * high) ** 0.5
        confidence = np.mean(1 / np.exp(np.maximum(middle * exponents, -50)).sum(axis=0))
        low, high = (middle, high) if confidence < accuracy else (low, middle)
    return float((low * high) ** 0.5 / typical)

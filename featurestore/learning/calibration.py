"""From any classifier's scores to probabilities that are right as often as they claim to be."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.targets import Prediction, softmax

_POWERS = (1.0, 0.5, 0.25)
"""1 is temperature scaling. The others tame the few huge leads of a classifier such as naive Bayes."""
_FAINTEST, _SHARPEST = 1e-3, 1e3
"""The least and the most that a typical gap may count, in log odds."""
_MOST_ROWS, _MOST_CELLS = 2000, 200_000
_BORROWED = 5
"""Each class's precision counts so many rows more, at the confidence that all classes together would give it."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """p_c ∝ exp(-sharpness × gap_c^power), where gap_c is how far class c scores below the predicted one.

    The predicted class is always the likeliest. The default claims nothing, and keeps only the order of the scores.
    """

    sharpness: Vector | float = _FAINTEST
    """By predicted class, since a rare class is named wrongly far more often than a common one."""
    power: float = min(_POWERS)

    @classmethod
    def fit(cls, held_out: Prediction, truth: Indices) -> "Calibration":
        """From predictions for rows (m,) that their models had not seen.

        The sharpness makes the mean confidence equal the accuracy, and in each predicted class its precision as far
        as it can. The least log loss picks the power.
        """
        if not len(truth):
            return cls()
        # Half a hit and half a miss more, so that no run of luck is taken for certainty.
        hits, classes = held_out.labels == truth, held_out.scores.shape[1]
        accuracy = np.array([(hits.sum() + 0.5) / (len(truth) + 1)])
        step = -(-len(truth) // min(_MOST_ROWS, max(_MOST_CELLS // classes, 500)))
        sample, truth = Prediction(held_out.labels[::step], held_out.scores[::step]), truth[::step]
        gaps, as_one = _gaps(sample), np.zeros_like(truth)

        def loss(calibration: Calibration) -> float:
            return -float(np.log(calibration(sample)[np.arange(len(truth)), truth] + 1e-12).mean())

        def common_to(power: float) -> Calibration:
            raised = gaps**power
            return cls(_sharpness(raised, as_one, accuracy, _typical(raised))[0], power)

        common = min(map(common_to, _POWERS), key=loss)
        confidence = _means(common(sample).max(axis=1), sample.labels, classes)
        named, right = np.bincount(held_out.labels, minlength=classes), np.bincount(held_out.labels, hits, classes)
        typical = _typical(gaps := gaps**common.power)
        own = _sharpness(gaps, sample.labels, (right + _BORROWED * confidence) / (named + _BORROWED), typical)
        own[confidence == 0] = common.sharpness
        # A class that is mostly named wrongly cannot fall below equal odds, so the others make up for it.
        own *= _sharpness(gaps * own[sample.labels, None], as_one, accuracy, 1)
        return cls(np.maximum(own, _FAINTEST / typical), common.power)

    def __call__(self, prediction: Prediction) -> Matrix:
        """Probabilities (m, classes)."""
        sharpness = np.broadcast_to(self.sharpness, prediction.scores.shape[1])[prediction.labels, None]
        logits = -sharpness * _gaps(prediction) ** self.power
        logits[np.arange(len(logits)), prediction.labels] = 1e-9  # a tie goes where the classifier sent it
        return softmax(logits)


def _gaps(prediction: Prediction) -> Matrix:
    """(m, classes): 0 for the predicted class, and infinite for one that was not learnt."""
    own = np.take_along_axis(prediction.scores, prediction.labels[:, None], axis=1)
    return np.maximum(own - prediction.scores, 0)


def _typical(gaps: Matrix) -> float:
    telling = gaps[(gaps > 0) & np.isfinite(gaps)]
    return float(np.median(telling)) if len(telling) else 1.0


def _sharpness(gaps: Matrix, strata: Indices, wanted: Vector, typical: float) -> Vector:
    """For each stratum of the rows, the a at which the mean of 1 / Σ_c exp(-a gap_c) is as wanted. It rises with a."""
    exponents = np.ascontiguousarray(gaps.T / -typical, np.float32)
    middle, step = np.ones(len(wanted), np.float32), _SHARPEST
    for _ in range(12):
        confidence = 1 / np.exp(np.maximum(middle[strata] * exponents, -50)).sum(axis=0)
        step **= 0.5
        middle *= np.where(_means(confidence, strata, len(wanted)) < wanted, step, 1 / step)
    return np.asarray(middle / typical, float)


def _means(values: Vector, strata: Indices, count: int) -> Vector:
    return np.bincount(strata, values, count) / np.maximum(np.bincount(strata, minlength=count), 1)

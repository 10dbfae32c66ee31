"""From any classifier's scores to probabilities that are right as often as they claim to be."""

from dataclasses import astuple, dataclass

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.targets import Prediction, sigmoid, softmax

_POWERS = (1.0, 0.5, 0.25)
"""1 is temperature scaling. The others tame the few huge leads of a classifier such as naive Bayes."""
_FAINTEST, _SHARPEST = 1e-3, 1e3
"""The least and the most that a typical gap may count, in log odds."""
_MOST_ROWS, _MOST_CELLS = 2000, 200_000
_CLASSES_AT_ONCE = 50
"""Fitting takes a dozen copies of their scores."""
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


@dataclass(frozen=True, eq=False)
class Platt:
    """Each finding's probability, as sigmoid(slope × asinh((score - centre) / spread) + intercept).

    The slopes are positive, so no ranking changes, and asinh tames the few huge scores of naive Bayes.
    """

    centre: Vector
    spread: Vector
    slope: Vector
    intercept: Vector

    @classmethod
    def fit(cls, scores: Matrix, ticks: Matrix) -> "Platt":
        """From the scores (m, k) of rows that their models had not seen. With none, it claims nothing."""
        if not len(scores):
            zeros = np.zeros(scores.shape[1])
            return cls(zeros, zeros + 1, zeros + _FAINTEST, zeros)
        low, centre, high = np.quantile(scores, (0.1, 0.5, 0.9), axis=0)
        spread = np.where(high > low, high - low, 1)
        # Platt's targets fall short of 0 and 1, so that no run of luck is taken for certainty.
        positives, negatives = (ticks == 1).sum(axis=0), (ticks == 0).sum(axis=0)
        aims = ticks * (positives + 1) / (positives + 2) + (1 - ticks) / (negatives + 2)
        slope, intercept = logistic(np.arcsinh((scores - centre) / spread), aims)
        rises, prior = slope > _FAINTEST, np.log((positives + 0.5) / (negatives + 0.5))
        return cls(centre, spread, np.where(rises, slope, _FAINTEST), np.where(rises, intercept, prior))

    def __call__(self, prediction: Prediction) -> Matrix:
        return sigmoid(self.slope * np.arcsinh((prediction.scores - self.centre) / self.spread) + self.intercept)


@dataclass(frozen=True, eq=False)
class Risks:
    """Each class's probability by its lead over its strongest rival, whichever class that makes the likeliest.

    A weak classifier's "yes" may be right less than half of the time, and a threshold or a risk curve must see that.
    """

    platt: Platt

    @classmethod
    def fit(cls, held_out: Prediction, truth: Indices) -> "Risks":
        leads, count = _leads(held_out.scores), held_out.scores.shape[1]
        lots = np.array_split(np.arange(count), -(-count // _CLASSES_AT_ONCE))
        fits = (astuple(Platt.fit(leads[:, lot], np.asarray(truth[:, None] == lot, float))) for lot in lots)
        return cls(Platt(*map(np.concatenate, zip(*fits, strict=True))))

    def __call__(self, prediction: Prediction) -> Matrix:
        odds = self.platt(Prediction(prediction.labels, _leads(prediction.scores))) * np.isfinite(prediction.scores)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _leads(scores: Matrix) -> Matrix:
    """(m, classes). One that was not learnt counts as the row's last."""
    leads = np.maximum(scores, scores.min(axis=1, keepdims=True, where=np.isfinite(scores), initial=np.inf))
    rows, best = np.arange(len(leads)), leads.argmax(axis=1)
    first, leads[rows, best] = leads[rows, best], -np.inf
    second = leads.max(axis=1)
    leads -= first[:, None]
    leads[rows, best] = first - second
    return np.asarray(leads)


def logistic(x: Matrix, aims: Matrix) -> tuple[Vector, Vector]:
    """For each of k columns, the slope and intercept under which sigmoid(x) best fits its aims. NaN is no aim."""
    known = ~np.isnan(aims.T)
    x, aims, (slope, intercept) = np.ascontiguousarray(x.T), np.nan_to_num(aims.T), np.zeros((2, len(known), 1))
    for _ in range(100):
        fitted = sigmoid(slope * x + intercept)
        errors, variances = (aims - fitted) * known, fitted * (1 - fitted) * known
        total = variances.sum(axis=1) + 1e-9
        middle = np.vecdot(variances, x) / total
        centred = x - middle[:, None]
        turn = np.vecdot(errors, centred) / (np.vecdot(variances, centred**2) + 1e-9)
        steps = np.array([turn, errors.sum(axis=1) / total - turn * middle])
        steps /= np.maximum(np.abs(steps).max(axis=0) / 4, 1)
        slope, intercept = slope + steps[0, :, None], intercept + steps[1, :, None]
        if np.abs(steps).max() < 1e-3:  # the next of Newton's steps would be its square
            break
    return slope[:, 0], intercept[:, 0]


def log_odds(probabilities: Array) -> Array:
    held = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(held / (1 - held)))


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

"""What is to be learnt of n training rows: a class, several findings or a number."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple, Self

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector
from featurestore.learning import metrics
from featurestore.learning.sharing import Sharing, shared

_MOST_BINS, _LEAST_IN_A_BIN = 10, 20


class Prediction(NamedTuple):
    labels: Indices
    """(m,): the predicted classes. Findings and numbers have only scores."""
    scores: Matrix
    """(m, k): higher for likelier classes or findings, as logits, margins or shares of a vote; or the numbers."""

    def take(self, rows: Indices | Mask) -> "Prediction":
        return Prediction(self.labels[rows], self.scores[rows])

    def among(self, learnt: Indices, width: int) -> "Prediction":
        """The same over `width` classes, of which it knows those at the places `learnt`. The others score -inf."""
        scores = np.full((len(self.labels), width), -np.inf)
        scores[:, learnt] = self.scores
        return Prediction(learnt[self.labels], scores)


def highest(scores: Matrix) -> Prediction:
    """The class with the highest score; a tie goes to the lowest class."""
    return Prediction(scores.argmax(axis=1), scores)


def softmax(logits: Matrix) -> Matrix:
    """Probabilities (m, classes)."""
    odds: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(np.minimum(logits, 0)) / (1 + np.exp(-np.abs(logits))))


class Target(Sharing, ABC):
    values: Array
    learnt: Indices
    """(k,): the place of each of a model's outputs among all the classes or findings."""
    labels: Indices
    """(n,): strata 0, 1, ... of rows that are alike, for folds to spread evenly and for selectors to tell apart."""
    offset = 0.0
    """What must be added to a prediction of the `matrix`."""

    @abstractmethod
    def __init__(self, values: Array) -> None:
        super().__init__()

    @abstractmethod
    def matrix(self, rows: Indices | slice = slice(None)) -> Matrix:
        """T (n, k), which least squares aims at."""

    @abstractmethod
    def merit(self, metric: str, tests: Sequence[Indices], predictions: Sequence[Prediction]) -> float:
        """How good the predictions for some folds of these rows are. Higher is better."""

    def centred(self) -> Matrix:
        """The `matrix` less its columns' means. An unknown cell counts as the mean, and so says nothing."""
        known = np.ma.masked_invalid(self.matrix())
        return np.asarray((known - known.mean(axis=0)).filled(0))

    def take(self, rows: Indices) -> Self:
        return type(self)(self.values[rows])

    def weights(self, balanced: bool) -> Vector:
        """Each row's (n,). They average 1."""
        return class_weights(self.labels, balanced)[self.labels]


class Classes(Target):
    """Its values (n,) are places 0, 1, ... in the classes that occur among them."""

    def __init__(self, values: Indices) -> None:
        super().__init__(values)
        self.learnt, self.labels = np.unique(values, return_inverse=True)
        self.values = self.labels

    def matrix(self, rows: Indices | slice = slice(None)) -> Matrix:
        return np.where(self.labels[rows, None] == np.arange(len(self.learnt)), 1.0, -1.0)

    def merit(self, metric: str, tests: Sequence[Indices], predictions: Sequence[Prediction]) -> float:
        if metric == "auc":
            return sum(_area(self.labels[rows], each) for rows, each in zip(tests, predictions, strict=True))
        truth, labels = self.labels[np.concatenate(tests)], np.concatenate([each.labels for each in predictions])
        counts = metrics.Counts.of(truth, labels, len(self.learnt), np.zeros_like(truth))
        return float(metrics.FROM_COUNTS[metric](counts)[0])


class Subtarget(NamedTuple):
    """Findings that are learnt together, and the rows that know them; None for all."""

    findings: list[int]
    rows: Indices | None
    target: Target


class Ticks(Target):
    """Its values (n, findings) are 1, 0, or NaN where that is unknown. A row's stratum is its rarest finding."""

    def __init__(self, values: Matrix) -> None:
        super().__init__(values)
        self.values, self.learnt = values, np.arange(values.shape[1])
        ticked = values[:, np.argsort((values == 1).sum(axis=0), kind="stable")] == 1
        rarest = np.where(ticked.any(axis=1), ticked.argmax(axis=1), -1)
        self.labels = np.unique(rarest, return_inverse=True)[1]

    def matrix(self, rows: Indices | slice = slice(None)) -> Matrix:
        return np.asarray(2 * self.values[rows] - 1)

    def merit(self, metric: str, tests: Sequence[Indices], predictions: Sequence[Prediction]) -> float:
        measure = metrics.area if metric == "auc" else metrics.average_precision
        found = [
            measure(ticks[ticks >= 0] == 1, scores[ticks >= 0])
            for rows, each in zip(tests, predictions, strict=True)
            for ticks, scores in zip(self.values[rows].T, each.scores.T, strict=True)
            if 0 in ticks and 1 in ticks
        ]
        return fmean(found or [0])

    @shared
    def subtargets(self, together: bool) -> list[Subtarget]:
        """Each finding as two classes or, if they may go `together`, all those that the same rows know.

        A finding that all its rows have, or all lack, cannot be learnt and is in none.
        """
        alike, known = defaultdict(list), ~np.isnan(self.values)
        for finding in np.flatnonzero((self.values == 0).any(axis=0) & (self.values == 1).any(axis=0)).tolist():
            alike[known[:, finding].tobytes() if together else finding].append(finding)
        subtargets = []
        for findings in alike.values():
            rows = np.flatnonzero(known[:, findings[0]])
            ticks = self.values[rows][:, findings]
            target = Ticks(ticks) if together else Classes(ticks[:, 0].astype(int))
            subtargets.append(Subtarget(findings, rows if len(rows) < len(known) else None, target))
        return subtargets


class Numbers(Target):
    """Its values (n,) are numbers, and its strata up to ten bins between their quantiles."""

    def __init__(self, values: Vector) -> None:
        super().__init__(values)
        self.values, self.learnt, self.offset = values, np.arange(1), float(values.mean())
        bins = int(np.clip(len(values) // _LEAST_IN_A_BIN, 2, _MOST_BINS))
        edges = np.quantile(values, np.arange(1, bins) / bins)
        side: Literal["left", "right"] = "left" if edges[0] < values.max() else "right"
        self.labels = np.unique(edges.searchsorted(values, side), return_inverse=True)[1]

    def matrix(self, rows: Indices | slice = slice(None)) -> Matrix:
        return self.values[rows, None] - self.offset

    def merit(self, metric: str, tests: Sequence[Indices], predictions: Sequence[Prediction]) -> float:
        truth, predicted = self.values[np.concatenate(tests)], np.hstack([each.scores[:, 0] for each in predictions])
        sums = metrics.Sums(*metrics.terms(metric, truth, predicted).sum(axis=0))
        return metrics.METRICS[metric].sign * float(metrics.FROM_SUMS[metric](sums))


def class_weights(labels: Indices, balanced: bool) -> Vector:
    """The weight (classes,) of one row of each class. The rows' weights average 1."""
    counts = np.bincount(labels)
    return len(labels) / (len(counts) * counts) if balanced else np.ones(len(counts))


def _area(truth: Indices, prediction: Prediction) -> float:
    """The AUC of one fold. Scores compare between rows only as probabilities, which must not saturate."""
    gaps = prediction.scores - prediction.scores.max(axis=1, keepdims=True)
    ranking = metrics.Ranking.of(truth, softmax(gaps / (gaps[np.isfinite(gaps)].std() or 1)), np.zeros_like(truth))
    return fmean(ranking.areas.values() or [0.5])

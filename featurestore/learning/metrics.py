"""Scores of predictions. Counts have the shape (..., classes), so one call serves many folds or resamples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector


class Counts(NamedTuple):
    hits: Array
    predicted: Array
    actual: Array

    @classmethod
    def of(cls, labels: Indices, predicted: Indices, classes: int, bins: Indices) -> "Counts":
        """Counts (bins, classes), where `bins` (n,) says which fold, repeat or group each row belongs to."""

        def count(values: Indices, weights: Mask | None = None) -> Array:
            size = (bins.max() + 1) * classes
            return np.bincount(bins * classes + values, weights, size).reshape(-1, classes).astype(np.float64)

        return cls(count(labels, labels == predicted), count(predicted), count(labels))


def accuracy(counts: Counts) -> Array:
    return _ratio(counts.hits.sum(axis=-1), counts.actual.sum(axis=-1))


def balanced_accuracy(counts: Counts) -> Array:
    return _mean(_ratio(counts.hits, counts.actual), counts.actual > 0)


def macro_f1(counts: Counts) -> Array:
    either = counts.actual + counts.predicted
    return _mean(_ratio(2 * counts.hits, either), either > 0)


def g_mean(counts: Counts) -> Array:
    """The geometric mean of the recalls."""
    present = counts.actual > 0
    roots = _ratio(counts.hits, counts.actual) ** _ratio(present, present.sum(axis=-1, keepdims=True))
    return np.asarray(roots.prod(axis=-1))


def mcc(counts: Counts) -> Array:
    """Matthews' correlation coefficient."""
    hits, predicted, actual = counts
    total = actual.sum(axis=-1)
    spread = (total**2 - np.vecdot(predicted, predicted)) * (total**2 - np.vecdot(actual, actual))
    return _ratio(hits.sum(axis=-1) * total - np.vecdot(predicted, actual), np.sqrt(spread))


FROM_COUNTS: dict[str, Callable[[Counts], Array]] = {
    each.__name__: each for each in (accuracy, balanced_accuracy, macro_f1, g_mean, mcc)
}
METRICS = (*FROM_COUNTS, "auc")


def per_class(counts: Counts) -> dict[str, Array]:
    """Each class against the rest. A ratio of nothing is 0."""
    hits, predicted, actual = counts
    total = actual.sum(axis=-1, keepdims=True)
    rejected = total - actual - predicted + hits
    return {
        "accuracy": _ratio(hits + rejected, total),
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejected, total - actual),
        "precision": _ratio(hits, predicted),
        "f1": _ratio(2 * hits, actual + predicted),
    }


def confusion(labels: Indices, predicted: Indices, classes: int) -> Indices:
    """Counts (true class, predicted class)."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def roc(positive: Mask, scores: Vector, weights: Matrix | None = None) -> tuple[Matrix, Matrix]:
    """False and true positives (w, thresholds), from the strictest down, under each weighting (w, n) of the rows."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    weighted = np.ones((1, len(order))) if weights is None else weights[:, order]
    false, true = ((weighted * side).cumsum(axis=1)[:, ends] for side in (~positive[order], positive[order]))
    return np.pad(false, ((0, 0), (1, 0))), np.pad(true, ((0, 0), (1, 0)))


def class_aucs(labels: Indices, scores: Matrix, weights: Matrix | None = None) -> tuple[Matrix, Mask]:
    """One-against-rest areas (w, classes), and where they exist: for a class with rows in it and outside it."""
    curves = (roc(labels == label, scores[:, label], weights) for label in range(scores.shape[1]))
    areas, pairs = np.stack([(np.trapezoid(true, false), false[:, -1] * true[:, -1]) for false, true in curves], -1)
    return _ratio(areas, pairs), pairs > 0


def auc(labels: Indices, scores: Matrix, weights: Matrix | None = None) -> Vector:
    """The classes' mean area (w,); one half where the rows have a single class and so tell nothing."""
    areas, exist = class_aucs(labels, scores, weights)
    return np.where(exist.any(axis=-1), _mean(areas, exist), 0.5)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, 1))


def _mean(values: Array, counted: Mask) -> Array:
    return _ratio((values * counted).sum(axis=-1), counted.sum(axis=-1))

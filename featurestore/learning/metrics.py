"""Scores of predictions. Counts have the shape (..., classes), so one call serves many folds or resamples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector


class Metric(NamedTuple):
    title: str
    is_share: bool = False
    """Whether people read it as a percentage."""
    lowest: float = 0.0
    highest: float = 1.0
    sign: int = 1
    """-1 where less is better."""


METRICS = {
    "accuracy": Metric("accuracy", True),
    "balanced_accuracy": Metric("balanced accuracy", True),
    "macro_f1": Metric("macro F1", True),
    "g_mean": Metric("G-mean", True),
    "mcc": Metric("MCC", lowest=-1),
    "auc": Metric("AUC"),
    "average_precision": Metric("average precision"),
    "sensitivity": Metric("sensitivity", True),
    "specificity": Metric("specificity", True),
    "precision": Metric("precision", True),
    "f1": Metric("F1", True),
    "prevalence": Metric("prevalence", True),
    "ppv": Metric("PPV", True),
    "npv": Metric("NPV", True),
    "brier": Metric("Brier score", sign=-1),
    "calibration_slope": Metric("calibration slope", lowest=-np.inf, highest=np.inf),
    "mae": Metric("MAE", highest=np.inf, sign=-1),
    "rmse": Metric("RMSE", highest=np.inf, sign=-1),
    "r2": Metric("R²", lowest=-np.inf),
    "pearson": Metric("Pearson's r", lowest=-1),
    "spearman": Metric("Spearman's r", lowest=-1),
    "kappa": Metric("weighted kappa", lowest=-1),
}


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
    return _ratio(hits.sum(axis=-1) * total - np.vecdot(predicted, actual), np.sqrt(np.maximum(spread, 0)))


FROM_COUNTS: dict[str, Callable[[Counts], Array]] = {
    each.__name__: each for each in (accuracy, balanced_accuracy, macro_f1, g_mean, mcc)
}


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


def chance(metric: str, labels: Indices) -> float:
    """The most that can be expected without a look at the images. For accuracy, that is naming the commonest class."""
    sizes = np.bincount(labels)
    return float({"accuracy": sizes.max() / len(labels), "mcc": 0, "auc": 0.5}.get(metric, 1 / np.count_nonzero(sizes)))


class Ranking(NamedTuple):
    """One-against-rest AUC over the pairs of rows that share a fold, since two models' scores are not on one scale."""

    areas: dict[int, float]
    """By class. One that never shares a fold with another has none."""
    credits: Vector
    """(n,): each row's part in AUC. Taken as its hits out of its `rivals`, they give AUC as a balanced accuracy."""

    @classmethod
    def of(cls, labels: Indices, scores: Matrix, folds: Indices) -> "Ranking":
        return cls.of_standings(labels, all_standings(labels, scores, folds), folds)

    @classmethod
    def of_standings(cls, labels: Indices, standings: Matrix, folds: Indices) -> "Ranking":
        sizes, pairs = _by_fold(labels, folds), class_pairs(labels, folds)
        wins, shares = np.bincount(labels, standings[:, 0]), standings[:, 1].copy()
        areas = _ratio(wins, pairs)
        # A pair counts once, for its positive row. The negative row keeps only its departure from the mean.
        means = sizes * _ratio(areas, pairs)
        shares -= means.sum(axis=1)[folds] - means[folds, labels]
        return cls({label: float(areas[label]) for label in np.flatnonzero(pairs).tolist()}, shares * pairs[labels])


def standings(labels: Indices, scores: Matrix, pairs: Vector) -> Matrix:
    """(n, 2): all that AUC takes from one fold's scores (n, classes), given the `class_pairs` of all folds.

    First comes how many rows of other classes a row outscores in its own class. Then comes its part in each class's
    AUC, summed over the classes.
    """
    wins, shares = np.zeros((2, len(labels)))
    if np.ptp(labels):
        for label in np.flatnonzero(np.bincount(labels)):
            positive = labels == label
            ordered = in_order(positive, np.ascontiguousarray(scores[:, label]))
            np.copyto(wins, ordered, where=positive)
            shares += ordered / pairs[label]
    return np.column_stack([wins, shares])


def all_standings(labels: Indices, scores: Matrix, folds: Indices) -> Matrix:
    found, pairs = np.empty((len(labels), 2)), class_pairs(labels, folds)
    for fold in np.flatnonzero(np.bincount(folds)):
        rows = np.flatnonzero(folds == fold)
        found[rows] = standings(labels[rows], scores[rows], pairs)
    return found


def class_pairs(labels: Indices, folds: Indices) -> Vector:
    """For each class, how many pairs its rows form with those of other classes in their folds."""
    sizes = _by_fold(labels, folds)
    return np.asarray((sizes * (sizes.sum(axis=1, keepdims=True) - sizes)).sum(axis=0))


def rivals(labels: Indices, folds: Indices) -> Indices:
    """For each row (n,), the number of rows of other classes in its fold."""
    return np.asarray(np.bincount(folds)[folds] - _by_fold(labels, folds)[folds, labels])


def area(positive: Mask, scores: Vector) -> float:
    """The AUC of one model's scores."""
    return float(in_order(positive, scores)[positive].mean() / (~positive).sum())


def average_precision(positive: Mask, scores: Vector) -> float:
    """The mean, over the positive rows, of the precision among all that score as high."""
    levels = np.sort(-scores[positive])
    return float(np.mean(levels.searchsorted(levels, "right") / np.sort(-scores).searchsorted(levels, "right")))


class Sums(NamedTuple):
    """Over rows with a true number t and a predicted one p. Each has any one shape."""

    rows: Array
    true: Array
    predicted: Array
    true_squares: Array
    predicted_squares: Array
    misses: Array
    """|t - p|"""
    squared_misses: Array


def terms(metric: str, true: Vector, predicted: Vector) -> Matrix:
    """Each row's part (n, 7) in the `Sums` that give a metric: of ranks for Spearman's r, and of grades for kappa."""
    if metric == "spearman":
        true, predicted = _ranks(true), _ranks(predicted)
    elif metric == "kappa":
        predicted = np.clip(predicted.round(), true.min(), true.max())
    t, p = true - true.mean(), predicted - true.mean()
    return np.column_stack([np.ones(len(t)), t, p, t**2, p**2, np.abs(t - p), (t - p) ** 2])


def _ranks(values: Vector) -> Vector:
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2


def _scatters(sums: Sums) -> tuple[Array, Array, Array]:
    """About their means: Σ t², Σ p² and Σ t p."""
    t, p = (_ratio(each, np.sqrt(sums.rows)) for each in (sums.true, sums.predicted))
    products = (sums.true_squares + sums.predicted_squares - sums.squared_misses) / 2
    return sums.true_squares - t**2, sums.predicted_squares - p**2, products - t * p


def _r2(sums: Sums) -> Array:
    spread = _scatters(sums)[0]
    return _ratio(np.where(spread > 0, spread - sums.squared_misses, 0), spread)


def _correlation(sums: Sums) -> Array:
    true, predicted, both = _scatters(sums)
    varies = predicted > 1e-12 * sums.predicted_squares
    return np.clip(_ratio(both * varies, np.sqrt(np.abs(true * predicted))), -1, 1)


def _kappa(sums: Sums) -> Array:
    """Cohen's, with quadratic weights."""
    twice = 2 * _scatters(sums)[2]
    return _ratio(twice, sums.squared_misses + twice)


FROM_SUMS: dict[str, Callable[[Sums], Array]] = {
    "mae": lambda sums: _ratio(sums.misses, sums.rows),
    "rmse": lambda sums: np.sqrt(_ratio(sums.squared_misses, sums.rows)),
    "r2": _r2,
    "pearson": _correlation,
    "spearman": _correlation,
    "kappa": _kappa,
}


def _by_fold(labels: Indices, folds: Indices) -> Array:
    """The number of rows (folds, classes)."""
    shape = folds.max() + 1, labels.max() + 1
    return np.bincount(folds * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)


def in_order(positive: Mask, scores: Vector) -> Vector:
    """For each row (n,), how many of its pairs with the other side put the positive row higher. A tie is half."""
    order, steps = scores.argsort(), np.empty(len(scores), np.intp)
    ordered = scores[order]
    levels = ordered[positive[order]]
    # Twice the positives below each row, and once those that tie with it.
    rises = np.concatenate([ordered.searchsorted(levels), ordered.searchsorted(levels, "right")])
    steps[order] = np.bincount(rises, minlength=len(scores)).cumsum()[: len(scores)]
    negatives = np.bincount(steps, ~positive)
    return np.where(positive, (negatives.cumsum() - negatives / 2)[steps], len(levels) - steps / 2)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, 1))


def _mean(values: Array, counted: Mask) -> Array:
    return _ratio((values * counted).sum(axis=-1), counted.sum(axis=-1))

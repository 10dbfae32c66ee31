"""The curves of a diagnosis, from which entries (n,) are positive and their probabilities (n,)."""

from typing import NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector
from featurestore.learning.measures.detection import Detection

_GRID = np.linspace(0, 1, 1001)
_BAND_GRID = _GRID[::5]
_MOST_CELLS = 4_000_000


class Band(NamedTuple):
    """Pointwise 95% limits."""

    x: Vector
    low: Vector
    high: Vector


class Reliability(NamedTuple):
    """For each bin that holds a prediction, the share of positives, with its 95% limits."""

    predicted: Vector
    observed: Vector
    low: Vector
    high: Vector
    counts: Indices


def roc(positive: Mask, scores: Vector, folds: Indices) -> tuple[Vector, Vector]:
    """False and true positive rates: the folds' curves, averaged in height by their pairs so that the area is AUC."""
    heights = _heights(positive, scores, folds, np.ones((1, len(scores))), _GRID)
    return np.r_[0, _GRID], np.r_[0, heights[0]]


def roc_of_wins(wins: Vector, rivals: Indices) -> tuple[Vector, Vector]:
    """The same, from how many of its `rivals` each positive outscores. A tie makes a step halfway, not a slope."""
    rates = 1 - wins[rivals > 0] / rivals[rivals > 0]
    heights = np.r_[0, rivals[rivals > 0][rates.argsort()].cumsum() / rivals.sum()]
    return np.r_[0, _GRID], np.r_[0, heights[np.sort(rates).searchsorted(_GRID + 1e-9)]]


def roc_band(detection: Detection) -> Band:
    """Of sensitivity at each false positive rate, under the resamples that give AUC its interval.

    Their made-up group lies at the ends of the scores, so that a few faultless cases do not give a band of no width.
    """
    cases, strata = detection.cases, detection.cases.by_side
    lots = np.array_split(strata.weights, 1 + len(strata.weights) * len(cases.folds) // _MOST_CELLS)
    weighted = (lot[:, strata.bundles].astype(float) + 1e-30 for lot in lots if len(lot))
    heights = np.vstack(
        [_heights(cases.positive, detection.probabilities, cases.folds, each, _BAND_GRID) for each in weighted]
    )
    totals = strata.weights @ strata.counts(cases.positive).actual + 1e-30
    (negatives, positives), limits = np.hsplit(totals, 2), []
    more_negatives, more_positives = np.hsplit(strata.made_up.actual[0], 2)
    for hits, level in zip(strata.made_up.hits, (0.025, 0.975), strict=True):
        rejected, found = np.hsplit(hits, 2)
        rates = (_BAND_GRID * (negatives + more_negatives) - (more_negatives - rejected)) / negatives
        own = _interpolated(rates.clip(0, 1), np.broadcast_to(_BAND_GRID, heights.shape), heights) * (rates > -1e-3)
        limits.append(np.quantile((own * positives + found) / (positives + more_positives), level, axis=0))
    return Band(_BAND_GRID, *limits)


def precision_recall(positive: Mask, scores: Vector, repeats: Indices) -> tuple[Vector, Vector]:
    """Recalls and precisions: the repeats' steps, averaged in height so that the area is average precision."""
    heights = []
    for own in (repeats == each for each in np.unique(repeats[positive])):
        false, true = (each[0, 1:] for each in _running(positive[own], scores[own], np.ones((1, own.sum()))))
        heights.append((true / (true + false))[true.searchsorted(np.maximum(_GRID * true[-1], 1) - 1e-9)])
    return _GRID, np.mean(heights, axis=0)


def reliability(detection: Detection, edges: Vector) -> Reliability:
    """In the bins that the inner `edges` part, with limits from resampling whole groups."""
    cases, bins, rows = detection.cases, edges.searchsorted(detection.probabilities), []
    for own in (bins == each for each in np.unique(bins)):
        strata, share = cases.among(own), cases.positive[own].mean()
        low, high = np.quantile(strata.resampled("accuracy", strata.counts(cases.positive & own)), (0.025, 0.975))
        rows.append((detection.probabilities[own].mean(), share, min(low, share), max(high, share), own.sum()))
    return Reliability(*map(np.array, zip(*rows, strict=True)))


def net_benefit(positive: Mask, probabilities: Vector, thresholds: Vector) -> Vector:
    """(TP - FP t / (1 - t)) / n, of treating those whose probability reaches each threshold t."""
    true, false = (side.sum() - np.sort(probabilities[side]).searchsorted(thresholds) for side in (positive, ~positive))
    return np.asarray((true - false * thresholds / (1 - thresholds)) / len(positive))


def _heights(positive: Mask, scores: Vector, folds: Indices, weights: Matrix, grid: Vector) -> Matrix:
    """(draws, grid): sensitivity at each false positive rate, from the entries' weights (draws, n)."""
    heights, pairs = np.zeros((len(weights), len(grid))), np.zeros((len(weights), 1))
    for own in (folds == fold for fold in np.intersect1d(folds[positive], folds[~positive])):
        false, true = _running(positive[own], scores[own], weights[:, own])
        heights += false[:, -1:] * _interpolated(grid, false / false[:, -1:], true)
        pairs += false[:, -1:] * true[:, -1:]
    return heights / pairs


def _running(positive: Mask, scores: Vector, weights: Matrix) -> list[Matrix]:
    """The weights (draws, 1 + levels) of the negatives, then of the positives, from none down to each score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.unique(-scores, return_counts=True)[1].cumsum() - 1
    sums = ((weights * side)[:, order].cumsum(axis=1)[:, ends] for side in (~positive, positive))
    return [np.pad(each, ((0, 0), (1, 0))) for each in sums]


def _interpolated(x: Array, known_x: Matrix, known_y: Matrix) -> Matrix:
    """`np.interp` for each row, where every x lies between 0 and 1."""
    apart = 2 * np.arange(len(known_x))[:, None]
    return np.asarray(np.interp(x + apart, (known_x + apart).ravel(), known_y.ravel()))

"""The metrics of telling one class or finding from the rest."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Measure, Resampling
from featurestore.learning.calibration import log_odds, logistic
from featurestore.learning.measures.strata import Strata, weighted
from featurestore.learning.pooling import count_kinds
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.tally import Tally
from featurestore.learning.targets import sigmoid

OF_SCORES = "auc", "average_precision", "brier", "calibration_slope"
OF_CALLS = "sensitivity", "specificity", "ppv", "npv"
_LEVELS = 32
"""Average precision is resampled on so many steps of the score."""


class Cases:
    """The entries of a tally that are known to be positive or not, from their ticks (e,)."""

    def __init__(self, tally: Tally, ticks: Vector, resampling: Resampling) -> None:
        self.known, self.resampling = np.flatnonzero(ticks >= 0), resampling
        self.positive: Mask = ticks[self.known] == 1
        self.rows, self.groups = tally.rows[self.known], tally.groups[self.known]
        self.folds, self.repeats = tally.folds[self.known], tally.repeats[self.known]

    @cached_property
    def counts(self) -> dict[str, Any]:
        """Of images or units, however often each was tested."""
        sides = {"positives": self.positive, "negatives": ~self.positive}
        return {name: count_kinds(self.rows[side]) for name, side in sides.items()}

    @cached_property
    def mixed_folds(self) -> list[Indices]:
        """The entries of each fold that tests both sides."""
        both = np.intersect1d(self.folds[self.positive], self.folds[~self.positive])
        return [np.flatnonzero(self.folds == fold) for fold in both]

    @cached_property
    def rivals(self) -> Indices:
        return metrics.rivals(self.positive.astype(int), self.folds)

    @cached_property
    def by_pairs(self) -> Strata:
        return Strata(self.positive.astype(int), 2, self.rivals, self.groups, self.resampling)

    @cached_property
    def by_side(self) -> Strata:
        return Strata(self.positive.astype(int), 2, np.ones(len(self.known)), self.groups, self.resampling)

    def among(self, counted: Mask) -> Strata:
        return Strata(np.zeros(len(counted), int), 1, counted, self.groups, self.resampling)


class Detection(Measure, Sharing):
    """From one configuration's probabilities (e,), and the entries that it `called` positive.

    AUC counts the pairs that share a fold. Average precision is taken over each repeat, and the rest over all.
    """

    def __init__(self, cases: Cases, probabilities: Vector, called: Mask | None = None) -> None:
        super().__init__()
        self.cases, self.resampling, self.probabilities = cases, cases.resampling, probabilities[cases.known]
        self.called = self.probabilities >= 0.5 if called is None else called[cases.known]

    def score(self, metric: str) -> float | None:
        positive = self.cases.positive
        if metric in ("brier", *OF_CALLS):
            hits, counted = self._hits(metric)
            return float(abs(hits[counted].mean() - (metric == "brier"))) if counted.any() else None
        if not self.cases.mixed_folds:
            return None
        if metric == "auc":
            return float(self.wins[positive].sum() / self.cases.rivals[positive].sum())
        return self._precision if metric == "average_precision" else self._slope and self._slope[0]

    @shared
    def resampled(self, metric: str) -> Matrix:
        if metric == "auc":
            return self.cases.by_pairs.resampled("balanced_accuracy", self._credits)
        if metric == "average_precision":
            return self._resampled_precision()
        if metric == "calibration_slope" and self._slope:
            (slope, pulls), weights = self._slope, self.resampling.weights
            return self.resampling.stretched(slope, slope + weights @ pulls / weights.mean())
        hits, counted = self._hits(metric)
        strata = self.cases.among(counted)
        shares = strata.resampled("accuracy", strata.counts(hits * counted))
        return 1 - shares[::-1] if metric == "brier" else shares

    def under(self, metric: str, weights: Matrix) -> Vector:
        if metric == "auc":
            return metrics.balanced_accuracy(weighted(weights, self._credits))
        return _stepped_precision(weights @ self._steps)

    @property
    def calls(self) -> dict[str, float]:
        """The true and false positives and negatives, as means over the repeats."""
        counts = np.bincount(2 * self.cases.positive + self.called, minlength=4) / max(len(set(self.cases.repeats)), 1)
        return dict(zip(("tn", "fp", "fn", "tp"), counts.tolist(), strict=True))

    @cached_property
    def wins(self) -> Vector:
        """For each entry, how many of its pairs with the other side, in its fold, are in the right order."""
        wins = np.zeros(len(self.probabilities))
        for own in self.cases.mixed_folds:
            wins[own] = metrics.in_order(self.cases.positive[own], self.probabilities[own])
        return wins

    def _hits(self, metric: str) -> tuple[Array, Mask]:
        """How right each entry is, and those over which the metric averages that."""
        positive, called = self.cases.positive, self.called
        if metric == "brier":
            return 1 - (self.probabilities - positive) ** 2, np.ones(len(positive), bool)
        return called == positive, dict(zip(OF_CALLS, (positive, ~positive, called, ~called), strict=True))[metric]

    @cached_property
    def _credits(self) -> metrics.Counts:
        """Each side's mean is AUC, and carries its own part of AUC's variance, as in DeLong's method."""
        return self.cases.by_pairs.counts(2 * self.wins - (self.score("auc") or 0) * self.cases.rivals)

    @cached_property
    def _precision(self) -> float:
        positive, repeats = self.cases.positive, self.cases.repeats
        return fmean(
            metrics.average_precision(positive[repeats == each], self.probabilities[repeats == each])
            for each in np.unique(repeats[positive])
        )

    @cached_property
    def _steps(self) -> Matrix:
        """(bundles, 2 × steps): the negatives on each step from the highest scores down, and then the positives."""
        falling = np.sort(-self.probabilities[self.cases.positive])
        ends = falling[np.unique(np.linspace(0, len(falling) - 1, _LEVELS).astype(int))]
        width = len(ends) + 1
        cells = (2 * self.cases.by_side.bundles + self.cases.positive) * width + ends.searchsorted(-self.probabilities)
        counts = np.bincount(cells, minlength=self.resampling.count * 2 * width)
        return counts.reshape(-1, 2 * width).astype(np.float32)

    def _resampled_precision(self) -> Matrix:
        """The made-up group's hits lie at the right end of the scores, and its misses at the wrong one."""
        strata, width = self.cases.by_side, self._steps.shape[1] // 2
        hits, misses = strata.made_up.hits, strata.made_up.actual - strata.made_up.hits
        steps = np.tile(strata.weights @ self._steps, (2, 1, 1))
        steps[..., [width - 1, width]] += hits
        steps[..., [0, -1]] += misses
        return _stepped_precision(steps) + self._precision - _stepped_precision(self._steps.sum(axis=0))

    @cached_property
    def _slope(self) -> tuple[float, Array] | None:
        """Of the truth's log odds on the predicted ones, and each bundle's pull on it. None if the sides lie apart."""
        x, positive = log_odds(self.probabilities), self.cases.positive
        if x[positive].min() >= x[~positive].max() or x[positive].max() <= x[~positive].min():
            return None
        (slope,), (intercept,) = logistic(x[:, None], positive[:, None].astype(float))
        fitted = sigmoid(slope * x + intercept)
        variances = fitted * (1 - fitted)
        x = x - np.average(x, weights=variances)
        pulls = x * (positive - fitted) / (variances @ x**2)
        return float(slope), np.bincount(self.cases.by_side.bundles, pulls, self.resampling.count)


def _stepped_precision(steps: Array) -> Array:
    negatives, positives = np.split(steps, 2, axis=-1)
    found, tiny = positives.cumsum(axis=-1), np.float32(1e-20)
    precisions = found / (found + negatives.cumsum(axis=-1) + tiny)
    return np.asarray(np.vecdot(positives, precisions) / (found[..., -1] + tiny))


class Focused(Measure):
    """A task's measure, but with the AUC and average precision of one class or finding in place of their means."""

    METRICS = "auc", "average_precision"

    def __init__(self, whole: Measure, detection: Detection) -> None:
        self.whole, self.detection, self.resampling = whole, detection, whole.resampling

    def _of(self, metric: str) -> Measure:
        return self.detection if metric in self.METRICS else self.whole

    def score(self, metric: str) -> float | None:
        return self._of(metric).score(metric)

    def resampled(self, metric: str) -> Matrix:
        return self._of(metric).resampled(metric)

    def under(self, metric: str, weights: Matrix) -> Vector:
        return self._of(metric).under(metric, weights)


class MeanOverFindings(Measure):
    """Over those that some fold tests on both sides."""

    def __init__(self, findings: Sequence[Detection]) -> None:
        self.findings, self.resampling = findings, findings[0].resampling
        self.measured = [each for each in findings if each.cases.mixed_folds]

    def score(self, metric: str) -> float | None:
        return fmean(each.score(metric) or 0 for each in self.measured) if self.measured else None

    def resampled(self, metric: str) -> Matrix:
        return np.asarray(np.mean([each.resampled(metric) for each in self.measured], axis=0))

    def under(self, metric: str, weights: Matrix) -> Vector:
        return np.asarray(np.mean([each.under(metric, weights) for each in self.measured], axis=0))

"""The metrics of predicted numbers."""

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.bootstrap import Measure, Resampling
from featurestore.learning.metrics import FROM_SUMS, Sums, terms
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.tally import Tally


class NumberMeasure(Measure, Sharing):
    """Each score is taken over a repeat's pooled folds, and averaged over the repeats."""

    def __init__(self, tally: Tally, predicted: Vector, resampling: Resampling) -> None:
        super().__init__()
        self.tally, self.predicted, self.resampling = tally, predicted, resampling

    def score(self, metric: str) -> float | None:
        if metric not in ("mae", "rmse") and not np.ptp(self.tally.truth):
            return None
        return float(self.by(metric, self.tally.repeats).mean())

    def by(self, metric: str, bins: Indices) -> Vector:
        """The metric in each fold or repeat."""
        return _of_sums(metric, self._sums(metric, np.unique(bins, return_inverse=True)[1], 0))

    @shared
    def resampled(self, metric: str) -> Matrix:
        """No number is right or wrong, so no group is made up."""
        return self.resampling.stretched(self.score(metric) or 0, self.under(metric, self.resampling.weights))

    def under(self, metric: str, weights: Matrix) -> Vector:
        bundles = self.resampling.bundles(self.tally.groups)
        return _of_sums(metric, weights @ self._sums(metric, bundles, self.resampling.count))

    def _sums(self, metric: str, bins: Indices, count: int) -> Matrix:
        return np.column_stack([np.bincount(bins, each, count) for each in self._terms(metric).T])

    def _terms(self, metric: str) -> Matrix:
        found, repeats = np.empty((len(self.predicted), len(Sums._fields))), self.tally.repeats
        for own in np.split(repeats.argsort(kind="stable"), np.unique(repeats, return_counts=True)[1].cumsum()[:-1]):
            found[own] = terms(metric, self.tally.truth[own], self.predicted[own])
        return found


def _of_sums(metric: str, sums: Array) -> Vector:
    return FROM_SUMS[metric](Sums(*sums.T))

"""The metrics of predicted classes."""

from functools import cached_property
from statistics import fmean

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Measure, Resampling
from featurestore.learning.measures.strata import Strata, weighted
from featurestore.learning.metrics import FROM_COUNTS, Counts, Ranking
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.tally import Tally


class TrueClasses(Sharing):
    """What the configurations of a tally have in common."""

    def __init__(self, tally: Tally, resampling: Resampling, count: int) -> None:
        super().__init__()
        self.tally, self.resampling, self.count = tally, resampling, count

    def strata(self, metric: str) -> Strata:
        return self._strata(metric == "accuracy", metric == "auc")

    @shared
    def _strata(self, as_one: bool, by_pairs: bool) -> Strata:
        labels = self.tally.truth
        sizes = metrics.rivals(labels, self.tally.folds) if by_pairs else np.ones(len(labels))
        strata, k = (np.zeros_like(labels), 1) if as_one else (labels, self.count)
        return Strata(strata, k, sizes, self.tally.groups, self.resampling)


class ClassMeasure(Measure):
    """Each score is taken over a repeat's pooled folds and averaged over the repeats, except AUC."""

    def __init__(self, true: TrueClasses, predicted: Indices, place: int) -> None:
        """`place` is that of the configuration whose scores give AUC."""
        self.true, self.tally, self.resampling = true, true.tally, true.resampling
        self.predicted, self._place = predicted, place

    @cached_property
    def ranking(self) -> Ranking:
        """With no areas for a part of an abridged tally, whose AUC cannot be known."""
        tally = self.tally
        if tally.standings is not None:
            return Ranking.of_standings(tally.truth, tally.standings[self._place], tally.folds)
        if tally.columns is not None:
            return Ranking({}, np.zeros(len(tally.rows)))
        return Ranking.of(tally.truth, tally.scores[self._place], tally.folds)

    def counts(self, bins: Indices) -> Counts:
        return Counts.of(self.tally.truth, self.predicted, self.true.count, bins)

    @cached_property
    def by_repeat(self) -> Counts:
        return self.counts(np.unique(self.tally.repeats, return_inverse=True)[1])

    def score(self, metric: str) -> float | None:
        if metric == "auc":
            return fmean(self.ranking.areas.values()) if self.ranking.areas else None
        return float(FROM_COUNTS[metric](self.by_repeat).mean())

    def resampled(self, metric: str) -> Matrix:
        return self.true.strata(metric).resampled(*self._by_bundle(metric))

    def under(self, metric: str, weights: Matrix) -> Vector:
        counted_as, counts = self._by_bundle(metric)
        return FROM_COUNTS[counted_as](weighted(weights, counts))

    def _by_bundle(self, metric: str) -> tuple[str, Counts]:
        strata = self.true.strata(metric)
        if metric == "auc":
            return "balanced_accuracy", strata.counts(self.ranking.credits)
        if metric in ("macro_f1", "mcc"):
            return metric, self.counts(strata.bundles)
        return metric, strata.counts(self.predicted == self.tally.truth)

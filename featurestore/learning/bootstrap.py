"""How sure a score is: weighting whole groups of the test predictions at random.

No weight depends on a prediction, so one more mistake can only lower each resample's accuracy and recalls.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import erfc
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.metrics import METRICS

Interval: TypeAlias = tuple[float, float]

RESAMPLES = 1000
MAX_BUNDLES = 500
"""More groups than this are dealt into this many bundles. Their sums vary as the groups' do, for less work."""
WIDENING = 1.5
"""The factor on the variance where there are several folds: each trains on what others test, so errors correlate."""
_MANY = 15


class Resampling:
    """One set of resamples, shared by every configuration so that their differences are paired."""

    def __init__(self, strata: Indices, groups: Indices, widening: float, seed: int) -> None:
        self.seed, self._strata, self._groups, self._widening = seed, strata, groups, widening
        names, firsts = np.unique(groups, return_index=True)
        # Dealt class by class, so that the few groups of a rare one are not bundled together.
        order = np.lexsort((np.random.RandomState(seed).permutation(len(firsts)), strata[firsts]))
        self._bundles, self.count = np.zeros(names[-1] + 1, np.intp), min(len(firsts), MAX_BUNDLES)
        self._bundles[names[order]] = np.arange(len(order)) % MAX_BUNDLES

    def bundles(self, groups: Indices) -> Indices:
        return self._bundles[groups]

    @cached_property
    def weights(self) -> Matrix:
        """(resamples, bundles), for a mean over rows."""
        return self._weights(1)

    @cached_property
    def weights_by_class(self) -> Matrix:
        """The same for a mean over classes.

        Weights of shape 1 give g groups (g - 1) / (g + 1) of their variance, and shape 1 - 2/g gives all of it.
        A made-up group does as much for the classes in which it lies.
        """
        rarity = self._rarity
        shares = rarity / rarity.sum()
        return self._weights(max(1 - 2 * (shares * (1 - shares)) @ rarity, 0.2))

    @cached_property
    def fewest(self) -> float:
        """The effective number of groups in the stratum that has fewest."""
        return float(1 / self._rarity.max())

    def stretched(self, score: float, resampled: Vector) -> Matrix:
        """(2, resamples), for a metric that has no made-up group: with few groups, Student's t widens them."""
        from scipy.special import stdtrit

        freedom = max(self.fewest - 1, 1)
        stretch = stdtrit(freedom, 0.975) / 1.96 * (1 + 2 / freedom) ** 0.5
        return np.tile(score + stretch * (resampled - score), (2, 1))

    @cached_property
    def _rarity(self) -> Vector:
        typical, totals = group_sizes(self._strata, self._strata.max() + 1, self._groups, np.ones(len(self._groups)))
        return typical / totals

    @cached_property
    def drawn(self) -> Matrix:
        """(draws, bundles): how often each is drawn, in those draws that leave some out. A single one never is."""
        draws = np.random.RandomState(self.seed).randint(self.count, size=(RESAMPLES, self.count))
        draws += self.count * np.arange(RESAMPLES)[:, None]
        drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float32)
        return drawn[(drawn == 0).any(axis=1)] if self.count > 1 else drawn

    @cached_property
    def left_out(self) -> Matrix:
        return np.asarray(self.drawn == 0, np.float32)

    def _weights(self, shape: float) -> Matrix:
        return _gamma(self.seed, round(shape / self._widening, 2), self.count)


def group_sizes(strata: Indices, k: int, groups: Indices, sizes: Array) -> tuple[Vector, Vector]:
    """For each of k strata, the size of a typical row's group and that of all. Their ratio counts its groups."""
    members = groups if k == 1 else np.unique(groups * k + strata, return_inverse=True)[1]
    totals = np.maximum(np.bincount(strata, sizes, k), 1)
    return np.bincount(strata, sizes * np.bincount(members, sizes)[members], k) / totals, totals


class Measure(ABC):
    """The metrics of one configuration's predictions."""

    resampling: Resampling

    @abstractmethod
    def score(self, metric: str) -> float | None:
        """None where these rows do not allow it."""

    @abstractmethod
    def resampled(self, metric: str) -> Matrix:
        """(2, resamples): with any made-up group lowering the metric, and then raising it."""

    @abstractmethod
    def under(self, metric: str, weights: Matrix) -> Vector:
        """(draws,), from weights (draws, bundles)."""

    def interval(self, metric: str, optimism: float = 0) -> Interval:
        """The central 95%, stretched to hold the score. Its worse end moves out by the `optimism` of a winner."""
        (low, high), score, kind = _central(self.resampled(metric)), self.score(metric) or 0, METRICS[metric]
        low, high = min(low, score) - optimism * (kind.sign > 0), max(high, score) + optimism * (kind.sign < 0)
        return max(low, kind.lowest), max(min(high, kind.highest), score)


@dataclass(frozen=True)
class Difference:
    """One score less another, paired over groups, with its 95% interval and the two-sided p of a true tie."""

    metric: str
    difference: float
    interval: Interval
    p: float

    @classmethod
    def of(cls, first: Measure, second: Measure, metric: str, optimism: float = 0) -> "Difference":
        """`optimism` is taken off the first.

        With few groups in some class, the made-up group goes against each end, as in a sign test. With many, it
        would disagree more than any real one does, and the resamples' spread alone makes a normal interval, widened
        as Student's t and the resamples' own bias would.
        """
        luck, resampling = METRICS[metric].sign * optimism, first.resampling
        gap = (first.score(metric) or 0) - (second.score(metric) or 0) - luck
        if resampling.fewest >= _MANY:
            gaps = first.under(metric, resampling.weights) - second.under(metric, resampling.weights)
            error = max(float(gaps.std()) * (1 + 3 / resampling.fewest), 1e-12 * abs(first.score(metric) or 1))
            bounds, p = (gap - 1.96 * error, gap + 1.96 * error), erfc(abs(gap) / error / 2**0.5)
        else:
            lowered, raised = first.resampled(metric) - second.resampled(metric)[::-1] - luck
            beyond = min(int((lowered <= 0).sum()), int((raised >= 0).sum()))
            bounds, p = (_central(lowered)[0], _central(raised)[1]), min(2 * max(beyond, 0.5) / len(lowered), 1)
        most = METRICS[metric].highest - METRICS[metric].lowest
        return cls(metric, gap, (min(max(bounds[0], -most), gap), max(min(bounds[1], most), gap)), p)

    @property
    def favours_first(self) -> bool:
        """Whether all of the interval does."""
        return all(METRICS[self.metric].sign * end > 0 for end in self.interval)


class Contest:
    """BBC-CV: what to expect of picking the best of some configurations by a metric."""

    def __init__(self, measures: Sequence[Measure], metric: str) -> None:
        self._measures, self._resampling, kind = measures, measures[0].resampling, METRICS[metric]
        scores = np.array([each.under(metric, self._resampling.drawn) for each in measures])
        merits = kind.sign * np.minimum(scores, kind.highest)  # AUC's credits can overshoot
        best = merits >= merits.max(axis=0) - 1e-9 * np.abs(merits).max(axis=0)
        self._picks = best / best.sum(axis=0)

    def expected(self, metric: str) -> float:
        """The mean score of each draw's pick on the groups that the draw leaves out. Ties share a draw.

        Those often lack a rare class, and a mean over the other classes would flatter the winner more than picking
        it did. So each configuration's left-out scores are centred on its score over the whole set.
        """
        whole, kind = np.array([each.score(metric) for each in self._measures], float), METRICS[metric]
        left_out = np.array([each.under(metric, self._resampling.left_out) for each in self._measures])
        centred = left_out - left_out.mean(axis=1, keepdims=True) + whole[:, None]
        limits = (kind.lowest, whole.max()) if kind.sign > 0 else (whole.min(), kind.highest)
        return float(np.clip(np.average(centred, weights=self._picks), *limits))


@lru_cache(maxsize=8)
def _gamma(seed: int, shape: float, bundles: int) -> Matrix:
    return np.random.RandomState(seed).standard_gamma(shape, (RESAMPLES, bundles)).astype(np.float32)


def _central(values: Array) -> Interval:
    ordered, tail = np.sort(values, axis=None), values.size // 40
    return float(ordered[tail]), float(ordered[-1 - tail])

"""How sure a score is: weighting whole groups of the test predictions at random.

A configuration's `answers` (n,) are its predicted classes or, for AUC, its `Ranking.credits`. No weight depends on
them, so one more mistake can only lower each resample's accuracy and recalls, and with them their bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning import metrics
from featurestore.learning.metrics import Counts

Interval: TypeAlias = tuple[float, float]

RESAMPLES = 1000
MAX_UNITS = 500
"""More groups than this are pooled into this many units. Their sums vary as the groups' do, for less work."""
WIDENING = 1.5
"""The factor on the variance where there are several folds: each trains on what others test, so errors correlate."""
_PRIOR = 0.15
"""The made-up group's accuracy is Beta(a, a). For independent images 1/2 gives Jeffreys' interval, which often lies
below a high score of a few patients, and 0 the mid-p interval, which is wider than they need."""


@dataclass(frozen=True, eq=False)
class _Strata:
    """The weights for a mean over k strata: the classes or, for accuracy, all the rows as one."""

    cells: Indices
    """(n,): each row's place in a table (units, k)."""
    sizes: Array
    """(units, k)"""
    weights: Matrix
    """(resamples, units)"""
    made_up: Counts
    """(2, resamples, k): one group more, mostly wrong and then mostly right. It doubts what no real group shows."""
    allowance: Vector
    """(k,): a typical group, for those strata that have little part in the made-up one."""
    lone: Vector
    """(k,): one over the size of a stratum that is a single group, and 0 for the others."""

    def counts(self, hits: Array) -> Counts:
        """(units, k), from each row's hit (n,). They give recalls alone."""
        return Counts(np.bincount(self.cells, hits, self.sizes.size).reshape(self.sizes.shape), self.sizes, self.sizes)


class Bootstrap:
    """One set of resamples, shared by every configuration so that their differences are paired."""

    def __init__(self, labels: Indices, groups: Indices, folds: Indices, classes: int, seed: int) -> None:
        self.labels, self.folds, self.classes, self.seed = labels, folds, classes, seed
        _, firsts, self.groups = np.unique(groups, return_index=True, return_inverse=True)
        # Dealt class by class, so that the few groups of a rare one are not pooled together.
        order = np.lexsort((np.random.RandomState(seed).permutation(len(firsts)), labels[firsts]))
        self.units = order.argsort()[self.groups] % MAX_UNITS
        self._weights = cache(partial(_gamma, seed))

    def resampled(self, metric: str, answers: Array) -> Matrix:
        """A metric (2, resamples), with the made-up group mostly wrong and then mostly right."""
        strata = self._strata(metric)
        counts = list(map(np.add, _weighted(strata.weights, self._by_unit(metric, answers)), strata.made_up))
        if metric in ("macro_f1", "g_mean"):
            # Both are concave, so each small class drags them down. Over many, that outweighs their spread.
            counts = [each + np.multiply.outer([[0], [1]], strata.allowance) for each in counts]
        elif metric != "mcc" and strata.lone.any():
            # A class of one group shows no spread of its own, so all such classes share their mean recall.
            counts = [np.where(strata.lone, (each @ strata.lone)[..., None], each) for each in counts]
        return _measure(metric, Counts(*counts))

    def picks(self, metric: str, answers: Sequence[Array]) -> Matrix:
        """(configurations, draws): 1 for the best on the groups drawn with replacement, shared equally in a tie."""
        scores = np.minimum(self._scores(metric, answers, self._drawn), 1)  # AUC's credits can overshoot
        best = scores >= scores.max(axis=0) - 1e-9
        return np.asarray(best / best.sum(axis=0))

    def corrected(self, metric: str, answers: Sequence[Array], whole: Sequence[float], picks: Matrix) -> float:
        """BBC-CV: the mean score of each draw's pick on the groups that the draw leaves out.

        Those often lack a rare class, and a mean over the other classes would flatter the winner more than picking
        it did. So each configuration's left-out scores are centred on its score over the `whole` set.
        """
        left_out = self._scores(metric, answers, self._drawn == 0)
        centred = left_out - left_out.mean(axis=1, keepdims=True) + np.array(whole)[:, None]
        return float(np.clip(np.average(centred, weights=picks), _lowest(metric), max(whole)))

    def _scores(self, metric: str, answers: Sequence[Array], weights: Array) -> Matrix:
        weights = weights.astype(np.float32)
        return np.array([_measure(metric, _weighted(weights, self._by_unit(metric, each))) for each in answers])

    @cached_property
    def _drawn(self) -> Indices:
        """(draws, units): how often each is drawn, in those draws that leave some out. A single unit never is."""
        units = self.units.max() + 1
        draws = np.random.RandomState(self.seed).randint(units, size=(RESAMPLES, units))
        draws += units * np.arange(RESAMPLES)[:, None]
        drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        return drawn[(drawn == 0).any(axis=1)] if units > 1 else drawn

    def _by_unit(self, metric: str, answers: Array) -> Counts:
        if metric in ("macro_f1", "mcc"):
            return Counts.of(self.labels, answers, self.classes, self.units)
        return self._strata(metric).counts(answers if metric == "auc" else answers == self.labels)

    def _strata(self, metric: str) -> _Strata:
        return self._as_one if metric == "accuracy" else self._by_pairs if metric == "auc" else self._by_class

    @cached_property
    def _as_one(self) -> _Strata:
        return self._stratified(np.zeros_like(self.labels), 1, np.ones(len(self.labels)))

    @cached_property
    def _by_class(self) -> _Strata:
        return self._stratified(self.labels, self.classes, np.ones(len(self.labels)))

    @cached_property
    def _by_pairs(self) -> _Strata:
        return self._stratified(self.labels, self.classes, metrics.rivals(self.labels, self.folds))

    def _stratified(self, strata: Indices, k: int, sizes: Array) -> _Strata:
        """From each row's stratum and what it counts for (n,)."""
        cells, units = self.units * k + strata, self.units.max() + 1
        by_unit = np.bincount(cells, sizes, units * k).reshape(units, k)
        members = np.unique(self.groups * k + strata, return_inverse=True)[1]
        totals = np.maximum(by_unit.sum(axis=0), 1)
        typical = np.bincount(strata, sizes * np.bincount(members, sizes)[members], k) / totals
        rarity = typical / totals  # one over the effective number of groups
        shares = rarity / rarity.sum()
        # Weights of shape 1 give g groups (g - 1) / (g + 1) of their variance, and shape 1 - 2/g gives all of it.
        # The made-up group does as much for the strata in which it lies.
        shape = max(1 - 2 * (shares * (1 - shares)) @ rarity, 0.2) / (WIDENING if np.ptp(self.folds) else 1)
        allowance, lone = typical * np.maximum(1 - 2 * shares, 0), np.isclose(rarity, 1) / totals
        weights = self._weights(round(shape, 2), (RESAMPLES, units))
        return _Strata(cells, by_unit, weights, _made_up(typical, shares, self.seed), allowance, lone)


def interval(metric: str, resampled: Matrix, score: float, optimism: float = 0) -> Interval:
    """The central 95%, stretched to hold the `score`. Its low end falls by the `optimism` of a winner's score."""
    low, high = _central(resampled)
    return max(min(low, score) - max(optimism, 0), _lowest(metric)), max(min(high, 1.0), score)


def difference(first: Matrix, second: Matrix) -> Interval:
    """Of one `resampled` metric less another. For each end the made-up group goes against it, as in a sign test."""
    against, favouring = first - second[::-1]
    return _central(against)[0], _central(favouring)[1]


def _gamma(seed: int, shape: float, size: tuple[int, int]) -> Matrix:
    return np.random.RandomState(seed).standard_gamma(shape, size).astype(np.float32)


def _made_up(typical: Vector, shares: Vector, seed: int) -> Counts:
    """One group of a `typical` size (k,), in `shares` (k,) over the strata. Its mistakes go evenly to the others."""
    random = np.random.RandomState([seed, 1])  # a stream apart from the real groups'
    sizes = typical * random.standard_gamma(shares, (RESAMPLES, len(shares)))
    accuracy = random.beta(_PRIOR, _PRIOR, (RESAMPLES, 1))
    hits = sizes * np.sort([accuracy, 1 - accuracy], axis=0)
    misses, present = sizes - hits, shares > 0
    strays = (misses.sum(axis=-1, keepdims=True) - misses) * present / max(present.sum() - 1, 1)
    return Counts(hits, hits + strays, sizes[None])


def _weighted(weights: Matrix, by_unit: Counts) -> Counts:
    return Counts(*np.hsplit((weights @ np.hstack(by_unit, dtype=np.float32)).astype(np.float64), 3))


def _measure(metric: str, counts: Counts) -> Array:
    return metrics.FROM_COUNTS["balanced_accuracy" if metric == "auc" else metric](counts)


def _central(values: Array) -> Interval:
    ordered, tail = np.sort(values, axis=None), values.size // 40
    return float(ordered[tail]), float(ordered[-1 - tail])


def _lowest(metric: str) -> float:
    return -1.0 if metric == "mcc" else 0.0

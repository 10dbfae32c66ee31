"""Resampling a mean of hits over strata, with one made-up group that doubts what no real group shows."""

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.learning.bootstrap import RESAMPLES, Resampling, group_sizes
from featurestore.learning.metrics import FROM_COUNTS, Counts

_PRIOR = 0.15
"""The made-up group's accuracy is Beta(a, a). For independent images 1/2 gives Jeffreys' interval, which often lies
below a high score of a few patients, and 0 the mid-p interval, which is wider than they need."""


class Strata:
    """Rows (n,) in k strata, such as the classes or all as one. Each row counts for its `sizes`."""

    def __init__(self, strata: Indices, k: int, sizes: Array, groups: Indices, resampling: Resampling) -> None:
        self.bundles = resampling.bundles(groups)
        self.weights = resampling.weights_by_class if k > 1 else resampling.weights
        self._cells = self.bundles * k + strata
        self._sizes = np.bincount(self._cells, sizes, resampling.count * k).reshape(-1, k)
        typical, totals = group_sizes(strata, k, groups, sizes)
        rarity = typical / totals
        shares = rarity / rarity.sum()
        self.made_up = _made_up(typical, shares, resampling.seed)
        self._allowance = typical * np.maximum(1 - 2 * shares, 0)
        self._lone = np.isclose(rarity, 1) / totals

    def counts(self, hits: Array) -> Counts:
        """(bundles, k), from each row's hit (n,). They give recalls alone."""
        sizes = self._sizes
        return Counts(np.bincount(self._cells, hits, sizes.size).reshape(sizes.shape), sizes, sizes)

    def resampled(self, metric: str, by_bundle: Counts) -> Matrix:
        """A metric of counts (2, resamples), with the made-up group mostly wrong and then mostly right."""
        counts = list(map(np.add, weighted(self.weights, by_bundle), self.made_up))
        if metric in ("macro_f1", "g_mean"):
            # Both are concave, so each small class drags them down. Over many, that outweighs their spread.
            counts = [each + np.multiply.outer([[0], [1]], self._allowance) for each in counts]
        elif metric != "mcc" and self._lone.any():
            # A class of one group shows no spread of its own, so all such classes share their mean recall.
            counts = [np.where(self._lone, (each @ self._lone)[..., None], each) for each in counts]
        return FROM_COUNTS[metric](Counts(*counts))


def weighted(weights: Matrix, by_bundle: Counts) -> Counts:
    return Counts(*np.hsplit((weights @ np.hstack(by_bundle, dtype=np.float32)).astype(np.float64), 3))


def _made_up(typical: Vector, shares: Vector, seed: int) -> Counts:
    """(2, resamples, k): one group of a `typical` size, in `shares` over the strata. Its mistakes go to all others."""
    random = np.random.RandomState([seed, 1])  # a stream apart from the real groups'
    sizes = typical * random.standard_gamma(shares, (RESAMPLES, len(shares)))
    accuracy = random.beta(_PRIOR, _PRIOR, (RESAMPLES, 1))
    hits = sizes * np.sort([accuracy, 1 - accuracy], axis=0)
    misses, present = sizes - hits, shares > 0
    strays = (misses.sum(axis=-1, keepdims=True) - misses) * present / max(present.sum() - 1, 1)
    return Counts(hits, hits + strays, sizes[None])

"""How sure a score is: resampling whole groups of the test predictions."""

from typing import TypeAlias

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning import metrics
from featurestore.learning.metrics import Counts

Interval: TypeAlias = tuple[float, float]

RESAMPLES = 1000
MAX_UNITS = 2000
"""More groups than this are pooled into this many units. Their sums vary as the groups' do, for less work."""
_Z = 1.959964


class Bootstrap:
    """One set of resamples, shared by every configuration so that their differences are paired."""

    def __init__(self, labels: Indices, groups: Indices, classes: int, seed: int) -> None:
        names, places = np.unique(groups, return_inverse=True)
        self.labels, self.classes, self.groups = labels, classes, len(names)
        random, units = np.random.RandomState(seed), min(len(names), MAX_UNITS)
        self.units = random.permutation(len(names))[places] % units
        draws = random.randint(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
        self.drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float32)
        self.undrawn = (self.drawn == 0).astype(np.float32)

    def counts(self, predicted: Indices, left_out: bool = False) -> Counts:
        """Counts (resamples, classes) on the drawn groups, or on those that each resample left out."""
        by_unit = np.hstack(Counts.of(self.labels, predicted, self.classes, self.units), dtype=np.float32)
        sums = (self.undrawn if left_out else self.drawn) @ by_unit
        return Counts(*np.hsplit(sums.astype(np.float64), 3))

    def scores(self, metric: str, predicted: Indices, scores: Matrix, left_out: bool = False) -> Vector:
        """A metric (resamples,)."""
        if metric != "auc":
            return metrics.FROM_COUNTS[metric](self.counts(predicted, left_out))
        batches = np.array_split(self.undrawn if left_out else self.drawn, 20)
        return np.concatenate([metrics.auc(self.labels, scores, batch[:, self.units]) for batch in batches])

    def interval(self, resampled: Vector, lowest: float = 0) -> Interval:
        """The central 95%. No resample can doubt a perfect or a worst score, so those get Wilson's interval."""
        doubt = (1 - lowest) * _Z**2 / (self.groups + _Z**2)
        low, high = central(resampled)
        return (1 - doubt, 1.0) if low >= 1 - 1e-12 else (lowest, lowest + doubt) if high <= lowest else (low, high)

    def corrected(self, picked_on: Matrix, scored_on: Matrix) -> tuple[float, Interval] | None:
        """BBC-CV, from scores (configurations, resamples) on the drawn groups and on those left out.

        None where no resample leaves a group out.
        """
        usable = np.flatnonzero(self.undrawn.any(axis=1))
        if not len(usable):
            return None
        scores = scored_on[picked_on.argmax(axis=0)[usable], usable]
        return float(scores.mean()), self.interval(scores, min(float(scores.min()), 0))


def central(values: Vector) -> Interval:
    low, high = np.quantile(values, (0.025, 0.975))
    return float(low), float(high)

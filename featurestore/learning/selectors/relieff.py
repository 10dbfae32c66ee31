"""ReliefF, as MATLAB's `relieff` has it."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Count, Kept, Selector, Shape
from featurestore.learning.statistics import Design, Scaling


@dataclass(unsafe_hash=True, kw_only=True)
class ReliefF(Selector):
    """Keeps the columns in which rows differ more from their k nearest misses than from their k nearest hits."""

    k: Count = 10

    def memory(self, shape: Shape) -> int:
        return 4 * shape.n * (shape.n + 2 * shape.p)

    def scaling(self) -> Scaling:
        return "centre"  # it scales by range itself

    def learn(self, design: Design) -> Kept:
        return self.keep(relieff_weights(design.rows(), design.labels, self.k), above=0)


def relieff_weights(rows: Matrix, labels: Indices, k: int) -> Vector:
    """Weights (p,), by Manhattan distance on columns scaled to their range, with misses weighted by prior."""
    from featurestore.learning.pairwise import manhattan, nearest, weighted_gaps

    order = labels.argsort(kind="stable")  # so that each class is one slice
    rows, labels, counts = rows[order], labels[order], np.bincount(labels)
    ranges = np.ptp(rows, axis=0)
    rows /= np.where(ranges > 0, ranges, 1)
    distances = manhattan(rows)
    np.fill_diagonal(distances, np.inf)
    weights = np.zeros(rows.shape[1])
    for label, (count, end) in enumerate(zip(counts, counts.cumsum(), strict=True)):
        reach = min(k, count)
        neighbours = nearest(distances[:, end - count : end], reach) + end - count
        hit, miss = -1 / max(min(k, count - 1), 1), count / np.maximum(len(rows) - counts[labels], 1) / reach
        pulls = np.where(labels == label, hit, miss).repeat(reach)
        weights += weighted_gaps(rows, np.arange(len(rows)).repeat(reach), neighbours.ravel(), pulls)
    return weights / len(rows)

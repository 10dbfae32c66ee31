"""The compiled search for a tree node's best cut.

A cut's purity is Σ_c left_c² / left + Σ_c right_c² / right, in class masses; the highest purity is the lowest
Gini impurity. Along a run of rows of one class it is convex, so the run's two ends bound it. Most nodes are
nearly all one class: we visit only the other rows, and look inside a run only if its bound beats the best so far.
"""

import numpy as np

from featurestore.arrays import Bytes, Indices, Matrix, Vector
from featurestore.compiling import compiled

_MEMBER, _MINORITY = 1, 2
_EQUAL = 1e-7
"""Closer values are not cut apart, as in scikit-learn."""


@compiled()
def search(
    values: Matrix, labels: Indices, weights: Vector, rows: Indices, leaf: int, order: Indices
) -> tuple[tuple[float, int, float], Indices]:
    """The best (purity, column, threshold) for the node of `rows`, and its rows sorted by each column (p, m).

    `order` holds an ancestor's rows sorted by each column. The purity is 0 where no cut is allowed.
    """
    m, total = len(rows), np.bincount(labels[rows], minlength=len(weights)) * weights
    majority = int((total / weights).argmax())
    kinds = np.zeros(len(labels), np.uint8)
    kinds[rows] = np.where(labels[rows] == majority, _MEMBER, _MEMBER | _MINORITY)
    narrowed = np.empty(len(order) * m + 1, order.dtype)
    places, left = np.empty(m + 1, np.uint32), np.empty_like(total)
    best = (0.0, 0, 0.0)
    for column in range(len(order)):
        ranked = narrowed[column * m :]
        found = _narrow(order[column], kinds, ranked, places)
        places[found] = m
        purity, cut = _scan(
            values, column, ranked, places[: found + 1], labels, weights, total, left, majority, leaf, best[0]
        )
        if cut:
            best = (
                purity,
                column,
                (float(values[ranked[cut - 1], column]) + float(values[ranked[cut], column])) / 2,
            )
    return best, narrowed[:-1].reshape(len(order), m)


@compiled()
def _narrow(order: Indices, kinds: Bytes, ranked: Indices, places: Indices) -> int:
    """Copy the node's rows to `ranked` and list the minority's places in it, with no branch to mispredict."""
    members = minority = np.uint64(0)
    for i in range(len(order)):
        row = order[i]
        kind = np.uint64(kinds[row])
        ranked[members], places[minority] = row, members
        members += kind & np.uint64(_MEMBER)
        minority += kind >> np.uint64(1)
    return int(minority)


@compiled()
def _scan(
    values: Matrix, column: int, ranked: Indices, places: Indices, labels: Indices,
    weights: Vector, total: Vector, left: Vector, majority: int, leaf: int, best: float,
) -> tuple[float, int]:  # fmt: skip
    """The purity and place of this column's best cut if it beats `best`, else place 0."""
    m, step, major, mass = int(places[-1]), weights[majority], total[majority], 0.0
    # Masses and squared masses of the minority classes on each side.
    minor, left_squares, right_squares, cut, start = 0.0, 0.0, -major * major, 0, 0
    for label in range(len(total)):
        left[label], mass, right_squares = 0.0, mass + total[label], right_squares + total[label] ** 2
    bar = best * (1 + 1e-12)

    def fraction(passed: int) -> tuple[float, float]:
        """The purity's numerator and denominator with `passed` rows of the majority on the left."""
        own = passed * step
        low, high = own + minor, mass - own - minor
        return (left_squares + own * own) * high + (right_squares + (major - own) ** 2) * low, low * high

    for seen in range(len(places)):
        end = int(places[seen])
        first, last = max(start, leaf), min(end, m - leaf)
        (a, b), (c, d) = fraction(first - seen), fraction(last - seen)
        if ((a > bar * b) | (c > bar * d)) & (first <= last):
            for place in range(first, last + 1):
                a, b = fraction(place - seen)
                if a > bar * b and values[ranked[place], column] > values[ranked[place - 1], column] + _EQUAL:
                    best, bar, cut = a / b, a / b * (1 + 1e-12), place
        if end < m:
            label = labels[ranked[np.uint64(end)]]
            weight, before = weights[np.uint64(label)], left[np.uint64(label)]
            left_squares += weight * (2 * before + weight)
            right_squares -= weight * (2 * (total[np.uint64(label)] - before) - weight)
            left[np.uint64(label)], minor, start = before + weight, minor + weight, end + 1
    return best, cut

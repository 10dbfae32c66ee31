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


def search(
    values: Matrix, labels: Indices, weights: Vector, rows: Indices, leaf: int, order: Indices
) -> tuple[tuple[float, int, float], Indices]:
    """The best (purity, column, threshold) for the node of `rows`, and its rows sorted by each column (p, m).

    `order` holds an ancestor's rows sorted by each column. The purity is 0 where no cut is allowed.
    """
    counts = np.bincount(labels[rows], minlength=len(weights))
    majority, m = int(counts.argmax()), len(rows)
    kinds = np.zeros(len(labels), np.uint8)
    kinds[rows] = np.where(labels[rows] == majority, _MEMBER, _MEMBER | _MINORITY)
    narrowed = np.empty(len(order) * m + 1, order.dtype)
    scratch = np.empty(m + 1, np.uint32), np.empty(len(weights))
    purity, column, cut = _search(
        values, labels, weights, counts * weights, majority, leaf, order, kinds, narrowed, *scratch
    )
    ranked = narrowed[:-1].reshape(len(order), m)
    threshold = values[ranked[column, cut - 1 : cut + 1], column].mean(dtype=np.float64) if cut else 0
    return (purity, column, float(threshold)), ranked


@compiled()
def _search(
    values: Matrix, labels: Indices, weights: Vector, total: Vector, majority: int, leaf: int,
    order: Indices, kinds: Bytes, narrowed: Indices, places: Indices, left: Vector,
) -> tuple[float, int, int]:  # fmt: skip
    """Plain loops on arrays that the caller made, since every NumPy call here would add to the time to compile."""
    m, step, major = len(places) - 1, weights[majority], total[majority]
    mass = squares = 0.0
    for each in total:
        mass, squares = mass + each, squares + each * each
    best, bar = (0.0, 0, 0), 0.0
    minor = left_squares = right_squares = 0.0  # the minority's mass on the left, and its squared masses on each side

    def fraction(passed: int) -> tuple[float, float]:
        """The purity's numerator and denominator, with `passed` rows of the majority on the left."""
        own = passed * step
        low, high = own + minor, mass - own - minor
        return (left_squares + own * own) * high + (right_squares + (major - own) * (major - own)) * low, low * high

    for column in range(len(order)):
        ranked = narrowed[column * m :]
        found = _narrow(order[column], kinds, ranked, places)
        places[found] = m
        for label in range(len(left)):
            left[label] = 0.0
        minor, left_squares, right_squares, start = 0.0, 0.0, squares - major * major, 0
        for seen in range(found + 1):
            end = int(places[seen])
            first, last = start if start > leaf else leaf, end if end < m - leaf else m - leaf
            (a, b), (c, d) = fraction(first - seen), fraction(last - seen)
            if ((a > bar * b) | (c > bar * d)) & (first <= last):
                for place in range(first, last + 1):
                    a, b = fraction(place - seen)
                    if a > bar * b and values[ranked[place], column] > values[ranked[place - 1], column] + _EQUAL:
                        best, bar = (a / b, column, place), a / b * (1 + 1e-12)
            if end < m:
                at = np.uint64(labels[ranked[np.uint64(end)]])
                weight, before = weights[at], left[at]
                left_squares += weight * (2 * before + weight)
                right_squares -= weight * (2 * (total[at] - before) - weight)
                left[at], minor, start = before + weight, minor + weight, end + 1
        if bar > mass:  # both sides are pure: nothing can beat it, and no child will want the other columns
            break
    return best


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
    return np.int64(minority)  # type: ignore[return-value]

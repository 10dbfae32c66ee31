"""The compiled search of `sieve.py`. It takes the training rows in turn, so that each is fetched once."""

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.compiling import compiled

_Pieces = tuple[Matrix, ...]
_STRIPES = 8
"""For each neighbour wanted."""


@compiled()
def sift(closeness: Matrix, lengths: Vector, queries: _Pieces, rows: _Pieces, found: Indices) -> int:
    """Fill in the nearest rows (m, k), and return how many distances were measured.

    A query's length (m,) less twice its `closeness` (n, m) to a row is a lower bound on their squared distance.
    """
    (n, m), measured = closeness.shape, 0
    distances, limits = np.full(found.shape, np.inf), np.full(m, -np.inf, closeness.dtype)
    # The closest row of each stripe goes first, so that the others meet a tight limit.
    step = max(n // (_STRIPES * found.shape[1]), 1)
    for start in range(0, n, step):
        for i, j in enumerate(_closest(closeness, start, min(start + step, n))):
            limits[i] = (lengths[i] - _offer(j, _squared_distance(queries, i, rows, j), found[i], distances[i])) / 2
            closeness[j, i] = -np.inf
    for j in range(n):
        own = closeness[j]
        for first in range(0, m, 32):
            if _any_above(own[first : first + 32], limits[first : first + 32]):
                for i in range(first, min(first + 32, m)):
                    if own[i] > limits[i]:
                        furthest = _offer(j, _squared_distance(queries, i, rows, j), found[i], distances[i])
                        limits[i], measured = (lengths[i] - furthest) / 2, measured + 1
    return measured


@compiled()
def _closest(closeness: Matrix, start: int, stop: int) -> Indices:
    rows, most = np.full(closeness.shape[1], start, np.int32), closeness[start].copy()
    for j in range(start + 1, stop):
        own = closeness[j]
        for i in range(len(own)):
            rows[i], most[i] = j if own[i] > most[i] else rows[i], max(own[i], most[i])
    return rows


@compiled()
def _any_above(values: Vector, limits: Vector) -> bool:
    count = np.int32(0)
    for i in range(len(values)):
        count += values[i] > limits[i]
    return bool(count)


@compiled()
def _offer(row: int, distance: float, best: Indices, distances: Vector) -> float:
    """Put a row in its place among the `best`, if it has one, and return the furthest of their distances."""
    place = len(best) - 1
    if distance < distances[place]:
        while place and distance < distances[place - 1]:
            best[place], distances[place] = best[place - 1], distances[place - 1]
            place -= 1
        best[place], distances[place] = row, distance
    return float(distances[-1])


@compiled(fastmath=True)
def _squared_distance(queries: _Pieces, i: int, rows: _Pieces, j: int) -> float:
    total = rows[0].dtype.type(0)
    for group in range(len(rows)):
        a, b = queries[group][i], rows[group][j]
        for r in range(len(a)):
            total += (a[r] - b[r]) * (a[r] - b[r])
    return float(total)

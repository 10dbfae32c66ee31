"""Compiled sums over all pairs of rows, for what no matrix product can give.

They are plain loops, since array expressions take seconds to compile.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.compiling import compiled

_TILE_ROWS, _TILE_COLUMNS = 64, 1024


def manhattan(a: Matrix, b: Matrix | None = None) -> Matrix:
    """Σ_r |a_ir - b_jr| (m, n), from a (m, p) and b (n, p); between the rows of `a` if b is left out."""
    first = np.ascontiguousarray(a)
    second = first if b is None else np.ascontiguousarray(b, a.dtype)
    distances = np.zeros((len(first), len(second)), a.dtype)
    tops = range(0, len(first), _TILE_ROWS)

    def band(top: int) -> None:
        _manhattan_band(first, second, top, b is None, distances)

    if distances.size * a.shape[1] < 2**31:
        list(map(band, tops))
    else:
        # The limit on BLAS threads is this fold's share of the machine.
        with ThreadPoolExecutor(min((pool["num_threads"] for pool in threadpool_info()), default=1)) as threads:
            list(threads.map(band, tops))
    return distances


@compiled(fastmath=True)
def _manhattan_band(a: Matrix, b: Matrix, top: int, square: bool, out: Matrix) -> None:
    """Rows top, top + 1, ... of the distances, in tiles that stay in the cache."""
    bottom = min(top + _TILE_ROWS, len(a))
    end = bottom if square else len(b)
    for start in range(0, a.shape[1], _TILE_COLUMNS):
        for j in range(0, end, 3):
            for i in range(top, bottom, 3):
                _three_by_three(a, b, i, bottom, j, end, start, out)
    for j in range(top if square else 0):
        for i in range(top, bottom):
            out[j, i] = out[i, j]


@compiled(fastmath=True)
def _three_by_three(a: Matrix, b: Matrix, i: int, m: int, j: int, n: int, start: int, out: Matrix) -> None:
    """Nine distances from six loads a step, which keeps the vector units busy. Edges repeat their last row."""
    at = slice(start, start + _TILE_COLUMNS)
    a0, a1, a2 = a[i][at], a[min(i + 1, m - 1)][at], a[min(i + 2, m - 1)][at]
    b0, b1, b2 = b[j][at], b[min(j + 1, n - 1)][at], b[min(j + 2, n - 1)][at]
    d00 = d01 = d02 = d10 = d11 = d12 = d20 = d21 = d22 = a.dtype.type(0)
    for r in range(len(a0)):
        d00, d01, d02 = d00 + abs(a0[r] - b0[r]), d01 + abs(a0[r] - b1[r]), d02 + abs(a0[r] - b2[r])
        d10, d11, d12 = d10 + abs(a1[r] - b0[r]), d11 + abs(a1[r] - b1[r]), d12 + abs(a1[r] - b2[r])
        d20, d21, d22 = d20 + abs(a2[r] - b0[r]), d21 + abs(a2[r] - b1[r]), d22 + abs(a2[r] - b2[r])
    sums = ((d00, d01, d02), (d10, d11, d12), (d20, d21, d22))
    for down in range(min(3, m - i)):
        for across in range(min(3, n - j)):
            out[i + down, j + across] += sums[down][across]


@compiled()
def nearest(distances: Matrix, k: int) -> Indices:
    """The columns (m, k) of each row's k smallest distances; among equals, the first."""
    found = np.empty((len(distances), k), np.intp)
    for i in range(len(distances)):
        row, best, worst = distances[i], found[i], np.inf
        for j in range(len(row)):
            if j < k or row[j] < worst:
                place = min(j, k - 1)
                while place and row[j] < row[best[place - 1]]:
                    best[place], place = best[place - 1], place - 1
                best[place] = j
                worst = row[best[min(j, k - 1)]]
    return found


@compiled(fastmath=True)
def weighted_gaps(rows: Matrix, first: Indices, second: Indices, weights: Vector) -> Vector:
    """Σ_k weights_k |rows[first_k] - rows[second_k]| (p,), over a list of pairs."""
    total, partial = np.zeros(rows.shape[1]), np.zeros(rows.shape[1], rows.dtype)
    for k in range(len(weights)):
        a, b, weight = rows[first[k]], rows[second[k]], rows.dtype.type(weights[k])
        for r in range(len(a)):
            partial[r] += weight * abs(a[r] - b[r])
        if k % 256 == 255 or k == len(weights) - 1:  # short float32 sums are fast and lose nothing that matters
            for r in range(len(a)):
                total[r], partial[r] = total[r] + partial[r], 0
    return total


@compiled(fastmath=True)
def cosine_products(a: Matrix, b: Matrix) -> Matrix:
    """Π_r cos(a_ir - b_jr) (m, n), from a (m, p) and b (n, p)."""
    cos_b, sin_b, out = np.cos(b), np.sin(b), np.empty((len(a), len(b)))
    for i in range(len(a)):
        cos_a, sin_a = np.cos(a[i]), np.sin(a[i])
        for j in range(len(b)):
            product = 1.0
            for r in range(len(cos_a)):
                product *= cos_a[r] * cos_b[j, r] + sin_a[r] * sin_b[j, r]
            out[i, j] = product
    return out

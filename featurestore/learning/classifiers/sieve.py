"""Exact nearest neighbours among many rows, most of which a cheap lower bound on their distance rules out.

A row's outline is its place along the main axes and its distance from them. Rows are at least as far apart as those.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.linalg import gram
from featurestore.learning.statistics import Design, is_tall, squared_lengths, times

_AXES_SHARE, _LEAST_COLUMNS = 0.3, 128
_SAMPLE, _PROBES, _QUERIES = 4000, 64, 512
_MOST_PASSING = 0.03
"""Where a larger share of the rows pass the bound, one product with all of them is faster."""
_SLACK = 1e-3
"""Of the squared lengths, which is more than rounding can add to a bound."""


@dataclass(frozen=True, eq=False)
class Sieve:
    axes: Matrix
    """(p, d), orthonormal."""
    outlines: Matrix
    """(n, d + 2). The last column is minus half the squared length, so that one product gives the bounds."""

    @classmethod
    def of(cls, design: Design, k: int) -> "Sieve | None":
        """None for rows that are too few, too narrow or too evenly spread for it to help."""
        if design.p < _LEAST_COLUMNS or not is_tall(design.n, design.p) or k > _MOST_PASSING * design.n / 10:
            return None
        sample, rows = design.rows(slice(0, None, design.n // _SAMPLE + 1)), [part.rows for part in design.parts]
        axes = np.linalg.eigh(gram(sample.T))[1][:, -int(_AXES_SHARE * design.p) :].copy()
        outlines, lengths = _outlines(rows, axes)
        outlines[:, -1] = (_SLACK - 1) / 2 * lengths
        sieve, probes = cls(axes, outlines), [piece[1 :: design.n // _PROBES + 1].copy() for piece in rows]
        return sieve if sieve.search(probes, rows, k + 1)[1] < _MOST_PASSING * design.n else None

    def search(self, queries: Sequence[Matrix], rows: Sequence[Matrix], k: int) -> tuple[Indices, float]:
        """The k `rows` (m, k) nearest to each query, and how many distances one took. Both come group by group."""
        from featurestore.learning.classifiers.sieve_search import sift

        outlines, lengths = _outlines(queries, self.axes)
        found, measured = np.zeros((len(lengths), k), np.intp), 0
        for band in (slice(start, start + _QUERIES) for start in range(0, len(found), _QUERIES)):
            closeness, own = self.outlines @ outlines[band].T, tuple(piece[band] for piece in queries)
            measured += sift(closeness, (1 - _SLACK) * lengths[band], own, tuple(rows), found[band])
        return found, measured / len(found)


def _outlines(pieces: Sequence[Matrix], axes: Matrix) -> tuple[Matrix, Vector]:
    """With a last column of ones; and the rows' squared lengths."""
    along, lengths = times(pieces, axes, axes.dtype), squared_lengths(pieces)
    beyond = np.sqrt(np.maximum(lengths - np.vecdot(along, along), 0))
    return np.column_stack([along, beyond, np.ones_like(beyond)]), lengths

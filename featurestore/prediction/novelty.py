"""Whether an image is unlike all that a model trained on, from a summary that holds no training vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector

FEWEST_GROUPS = 10
"""With fewer patients or unrelated images, no cut can be trusted."""
_DIRECTIONS, _ROWS_PER_DIRECTION = 16, 5
_FALSE_ALARMS = 0.006
_FOLDS = 3
_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 200, 4000, 2**26
_FEW_GROUPS = 30
"""So few show only half of how far above the median a familiar image can lie."""
_LEAST_SPREAD = 0.1
"""Of a column, as a share of a typical one's: a column that hardly varied must not decide alone."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """One feature group's means and spreads (p,), and its principal directions (p, k) with their deviations (k,)."""

    mean: Vector
    spread: Vector
    directions: Matrix
    deviations: Vector
    cuts: Vector
    """(2,): the `distances` that familiar images stay below."""

    @classmethod
    def of(cls, rows: Matrix) -> "Envelope":
        """By a few steps of subspace iteration, which cost far less than a whole decomposition."""
        mean, spread = rows.mean(axis=0), rows.std(axis=0)
        spread = np.maximum(spread, _LEAST_SPREAD * np.sqrt(np.mean(spread**2)) or 1)
        scaled = (rows - mean) / spread
        count = min(_DIRECTIONS, len(rows) // _ROWS_PER_DIRECTION, rows.shape[1] // 2)
        basis = np.random.default_rng(0).standard_normal((rows.shape[1], 2 * count), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(scaled.T @ (scaled @ basis)).Q
        _, lengths, turns = np.linalg.svd(scaled @ basis, full_matrices=False)
        deviations = np.maximum(lengths[:count] / len(rows) ** 0.5, _LEAST_SPREAD).astype(np.float32)
        return cls(mean, spread, basis @ turns[:count].T, deviations, np.ones(2))

    def distances(self, rows: Matrix) -> Matrix:
        """(m, 2): within the directions, as Hotelling's T, and away from them."""
        scaled = (rows - self.mean) / self.spread
        along = scaled @ self.directions
        scaled -= along @ self.directions.T
        return np.column_stack([np.linalg.norm(along / self.deviations, axis=1), np.linalg.norm(scaled, axis=1)])


def sample_of(n: int, widths: Sequence[int]) -> Indices:
    """Those of n rows that envelopes are made from."""
    most = np.clip(_MOST_CELLS // max(widths, default=1), _LEAST_ROWS, _MOST_ROWS)
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def envelopes_of(matrices: Sequence[Matrix], groups: Indices) -> tuple[Envelope, ...]:
    """One for each feature group (n, p), or none if the rows' `groups` (n,) are too few.

    The cuts come from rows that an envelope of the other groups has not seen.
    """
    rows = sample_of(len(groups), [each.shape[1] for each in matrices])
    names, places = np.unique(groups[rows], return_inverse=True)
    if len(names) < FEWEST_GROUPS:
        return ()
    level = 1 - _FALSE_ALARMS / (2 * len(matrices))
    return tuple(_with_cuts(each[rows], places, level) for each in matrices)


def _with_cuts(rows: Matrix, groups: Indices, level: float) -> Envelope:
    tests = [groups % _FOLDS == fold for fold in range(_FOLDS)]
    unseen = np.vstack([Envelope.of(rows[~test]).distances(rows[test]) for test in tests])
    median, high = np.quantile(unseen, [0.5, level], axis=0, method="higher")
    # The directions are drawn toward the training rows, which so lie further along them than new ones do.
    whole = Envelope.of(rows)
    seen = np.quantile(whole.distances(rows), level, axis=0, method="higher") * 1.001
    cuts = np.maximum(high + (high - median) * _FEW_GROUPS / (groups.max() + 1), seen)
    return replace(whole, cuts=np.maximum(cuts, _LEAST_SPREAD))


def novelty(envelopes: Sequence[Envelope], matrices: Sequence[Matrix]) -> Vector:
    """(m,): each row's furthest distance as a multiple of its cut, so that above 1 is unfamiliar."""
    shares = [each.distances(rows) / each.cuts for each, rows in zip(envelopes, matrices, strict=True)]
    return np.asarray(np.hstack(shares).max(axis=1))

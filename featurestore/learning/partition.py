"""Dealing whole groups of rows into parts that keep the classes' proportions."""

from collections.abc import Sequence

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.compiling import compiled

INNER_FOLDS = 5
_WORTH_COMPILING = 50_000
"""Fewer groups are dealt in less time than it takes to load the compiler."""


def deal(labels: Indices, groups: Indices, shares: Sequence[float], seed: int) -> Indices:
    """The part (n,) of each row, where part i gets about shares[i] of every class and no group is divided.

    Groups are dealt largest first, in a seeded order among equals, each to the part that is furthest short
    of its classes. An empty part is short of everything, so with equal shares none stays empty.
    """
    classes = labels.max() + 1
    cells, firsts, counts = np.unique(groups * classes + labels, return_index=True, return_counts=True)
    # A group's classes come in the order of its rows, on which the rounding of their sum depends.
    by_row = np.lexsort((firsts, cells // classes))
    names, starts = np.unique(cells // classes, return_index=True)
    # RandomState, unlike Generator, promises the same stream in every NumPy version.
    order = np.random.RandomState(seed).permutation(len(names))
    order = order[np.argsort(-np.bincount(groups)[names[order]], kind="stable")]
    tables = starts[order], np.r_[starts[1:], len(cells)][order], cells[by_row] % classes, counts[by_row]
    arrays = *tables, np.bincount(labels), np.array(shares, float), np.zeros((len(shares), classes + 1))
    parts = np.zeros(names[-1] + 1, np.intp)
    if len(names) < _WORTH_COMPILING:
        parts[names[order]] = _deal_in_turn(*(each.tolist() for each in arrays))
    else:
        parts[names[order]] = compiled()(_deal_in_turn)(*arrays)
    return parts[groups]


def _deal_in_turn(
    starts: Indices, ends: Indices, labels: Indices, counts: Indices, totals: Indices, shares: Vector, held: Matrix
) -> Indices:
    """The part of each group, whose `labels` and their `counts` lie between its start and its end.

    `held` (parts, classes + 1) counts each part's rows of each class, and last of all classes.
    """
    parts = np.empty(len(starts), np.intp)
    for group in range(len(starts)):
        cells, least = range(starts[group], ends[group]), (np.inf, np.inf)
        for part in range(len(shares)):
            fullness, own = 0.0, held[part]
            for cell in cells:
                fullness += (own[labels[cell]] + counts[cell] / 2) * counts[cell] / totals[labels[cell]]
            filled = fullness / shares[part], own[-1] / shares[part]
            if filled < least:
                least, parts[group] = filled, part
        own = held[parts[group]]
        for cell in cells:
            own[labels[cell]] += counts[cell]
            own[-1] += counts[cell]
    return parts


def hold_out(labels: Indices, groups: Indices, share: float, seed: int) -> Mask:
    """A seeded mask (n,) of about `share` of every class, in whole groups."""
    return on_both_sides(deal(labels, groups, (1 - share, share), seed) == 1, labels, groups)


def inner_tests(labels: Indices, groups: Indices, reserved: Mask) -> list[Mask]:
    """The rows (n,) to hold out in each fold of some training rows; if any are `reserved` for that, their groups."""
    if reserved.any():
        return [np.isin(groups, groups[reserved])]
    parts = deal(labels, groups, [1.0] * INNER_FOLDS, seed=0)
    return [parts == part for part in range(INNER_FOLDS)]


def on_both_sides(held: Mask, labels: Indices, groups: Indices) -> Mask:
    """The mask `held`, after moving its smallest group across for each class that lies on one side only.

    A class that has a single group stays on the side that is not held out, where it can be learnt.
    """
    held, sizes = held.copy(), np.bincount(groups)
    for side in True, False:
        for label in np.setdiff1d(labels, labels[held == side]):
            own = np.unique(groups[labels == label])
            if len(own) > 1 or not side:
                held[groups == own[sizes[own].argmin()]] = side
    return held

"""Dealing whole groups of rows into parts that keep the classes' proportions."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from featurestore.arrays import Indices, Mask

INNER_FOLDS = 5


def deal(labels: Indices, groups: Indices, shares: Sequence[float], seed: int) -> Indices:
    """The part (n,) of each row, where part i gets about shares[i] of every class and no group is divided.

    Groups are dealt largest first, in a seeded order among equals, each to the part that is furthest short
    of its classes. An empty part is short of everything, so with equal shares none stays empty.
    """
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members[group][label] += 1
    names = sorted(members)
    # RandomState, unlike Generator, promises the same stream in every NumPy version.
    shuffled = [names[i] for i in np.random.RandomState(seed).permutation(len(names))]
    totals = np.bincount(labels).tolist()
    held = [[0] * len(totals) for _ in shares]
    sizes = [0] * len(shares)
    parts = np.zeros(max(names) + 1, np.intp)
    for group in sorted(shuffled, key=lambda group: -members[group].total()):
        counts = members[group].items()
        _, _, part = min(
            (sum((row[c] + count / 2) * count / totals[c] for c, count in counts) / share, size / share, part)
            for part, (row, size, share) in enumerate(zip(held, sizes, shares, strict=True))
        )
        parts[group] = part
        for label, count in counts:
            held[part][label] += count
            sizes[part] += count
    return parts[groups]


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

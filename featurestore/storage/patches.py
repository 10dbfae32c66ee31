"""The rows of a dataset as changes to those of an earlier version."""

from collections.abc import Mapping, Sequence
from itertools import count, repeat
from typing import TypeAlias

import msgspec
import numpy as np

from featurestore.arrays import Texts

Columns: TypeAlias = Mapping[str, Texts]

_MOST_CHANGED = 0.25


class Patch(msgspec.Struct, frozen=True):
    dropped: list[int]
    """The rows of the base that go."""
    places: list[int]
    """Where the new rows come to stand, ascending."""


def patch_between(old: Columns, new: Columns) -> Patch | None:
    """None where the columns or the order of the rows differ, or so many rows that little would be saved."""
    if list(old) != list(new):
        return None
    row_of = dict(zip(old["path"], count()))
    rows = np.fromiter(map(row_of.get, new["path"], repeat(-1)), np.intp, len(new["path"]))
    for name in new:
        same = np.flatnonzero(rows >= 0)
        rows[same[old[name][rows[same]] != new[name][same]]] = -1
    kept = rows[rows >= 0]
    if len(kept) < (1 - _MOST_CHANGED) * max(len(rows), len(old["path"])) or (np.diff(kept) <= 0).any():
        return None
    return Patch(np.delete(np.arange(len(old["path"])), kept).tolist(), np.flatnonzero(rows < 0).tolist())


def patched(base: Columns, changes: Sequence[tuple[Patch, Columns]]) -> Columns:
    """The base after each patch with its new rows. Only row numbers are moved until the end, as texts are slow to."""
    if not changes:
        return base
    order = np.arange(total := len(base["path"]))
    for patch, _ in changes:
        new = np.arange(len(patch.places))
        order = np.insert(np.delete(order, patch.dropped), np.array(patch.places, np.intp) - new, total + new)
        total += len(new)
    return {name: np.concatenate([base[name], *(rows[name] for _, rows in changes)])[order] for name in base}

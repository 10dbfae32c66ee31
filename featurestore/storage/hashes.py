"""Image hashes as 32 bytes each, the form in which they are stored and searched."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count, repeat
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Texts
from featurestore.errors import UsageError

Hashes: TypeAlias = Sequence[str] | Texts
Packed: TypeAlias = Array
"""Shape (n,), of dtype V32."""


def packed(hashes: Hashes) -> Packed:
    try:
        data = bytes.fromhex("".join(hashes))
    except ValueError:
        data = b""
    if len(data) != 32 * len(hashes) or set(map(len, hashes)) - {64}:
        raise UsageError("An image's hash is its SHA-256, as 64 hexadecimal digits.")
    return np.frombuffer(data, "V32")


def unpacked(hashes: Packed) -> list[str]:
    return hashes.tobytes().hex(" ", 32).split()


class Wanted:
    """The hashes that a caller asked for, ready to be looked up. A repeated hash has one place, its last."""

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = asked = packed(hashes)
        self._places = dict(zip(asked.tolist(), count()))
        self.places = np.arange(len(asked)) if len(self._places) == len(asked) else self.find(asked)
        """The place of each hash as asked."""

    def find(self, hashes: Packed) -> Indices:
        """The place of each hash, or -1."""
        return np.fromiter(map(self._places.get, hashes.tolist(), repeat(-1)), np.intp, len(hashes))


class Held:
    """The distinct hashes of a segment, in which a few can be looked up without a look at the rest."""

    def __init__(self, hashes: Packed) -> None:
        self.hashes = hashes

    def locate(self, wanted: Wanted) -> tuple[Indices, Indices]:
        """The ascending rows that hold wanted hashes, and the places of those."""
        rows = np.arange(len(self.hashes))
        if len(wanted.places) < len(self.hashes) / 4:
            order, words = self._sorted
            starts, ends = (words.searchsorted(_first_words(wanted.hashes), side) for side in ("left", "right"))
            runs = (order[start:end] for start, end in zip(starts[starts < ends], ends[starts < ends], strict=True))
            rows = np.unique(np.concatenate([order[:0], *runs]))
        places = wanted.find(self.hashes[rows])
        return rows[places >= 0], places[places >= 0]

    @cached_property
    def _sorted(self) -> tuple[Indices, Array]:
        order = _first_words(self.hashes).argsort()
        return order, _first_words(self.hashes)[order]


def _first_words(hashes: Packed) -> Array:
    return hashes.view(np.uint64)[::4]


def count_distinct(hashes: Packed) -> int:
    """By 64 bits of each, which sort many times faster and are plenty for a count that people read. Never too high."""
    words = np.sort(_first_words(hashes))
    return len(words) - int(np.count_nonzero(words[1:] == words[:-1]))


def are_first(hashes: Packed) -> Mask:
    """True where a hash has not come before."""
    if count_distinct(hashes) == len(hashes):
        return np.ones(len(hashes), bool)
    firsts = np.zeros(len(hashes), bool)
    firsts[np.unique(hashes, return_index=True)[1]] = True
    return firsts

"""From pictures to groups of copies."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Array, Bytes, Indices, Mask
from featurestore.cohorts.copies.pairs import accepted
from featurestore.cohorts.copies.thumbnails import are_flat, find_crowds, match_in_crowd, match_thumbnails
from featurestore.cohorts.links import merge
from featurestore.sketches import unpack_sketch


@dataclass(frozen=True)
class Pictures:
    """What the store holds of n distinct images."""

    fingerprints: Bytes
    thumbnails: Bytes
    sketches: Bytes
    """Zero where the store has none."""

    def drawn(self) -> Mask:
        """Which have a sketch with something in it."""
        drawn: Mask = np.ptp(self.sketches, axis=1) > 0
        return drawn

    def miniatures(self, rows: Indices) -> Array:
        """(n, 1024) of the sketches, which show a frame's own noise whatever its exposure; else the thumbnails."""
        if not self.drawn()[rows].all():
            return self.thumbnails[rows]
        squares = [unpack_sketch(self.sketches[row]).reshape(32, 4, 32, 4).mean(axis=(1, 3)) for row in rows]
        return np.reshape(squares, (-1, 1024))

    def blank(self) -> Mask:
        return are_flat(self.thumbnails) & ~self.drawn()


def compare_pictures(pictures: Pictures, new: Mask, known: Array) -> Array:
    """The `known` pairs, and those that come of seeking partners for the `new` images among them all."""
    pairs = np.concatenate([known, match_thumbnails(pictures.fingerprints, pictures.thumbnails, new)])
    drawn = pictures.drawn()
    if not (new & drawn).any():
        return pairs
    from featurestore.cohorts.copies.matching import match_sketches

    groups = _groups(len(new), accepted(pairs))
    found = match_sketches(pictures.sketches, np.flatnonzero(drawn), np.flatnonzero(new & drawn), groups)
    return np.concatenate([pairs, found])


def group_pictures(pictures: Pictures, pairs: Array, crowded: Mask) -> tuple[Indices, Mask]:
    """Groups (n,) of copies, and which images are in a crowd, as those in `crowded` are known to be."""
    links = accepted(pairs)
    crowded = crowded | find_crowds(pictures.thumbnails, _groups(len(crowded), links))
    apart = links[~crowded[links["first"]] & ~crowded[links["second"]]]
    rows = np.flatnonzero(crowded)
    within = match_in_crowd(rows, pictures.miniatures(rows))
    return _groups(len(crowded), np.concatenate([apart, within])), crowded


def _groups(count: int, links: Array) -> Indices:
    return merge(np.arange(count), links["first"], links["second"])

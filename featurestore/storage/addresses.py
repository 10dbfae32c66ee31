"""Where rows lie in a feature set's chunks, for those who read the same rows again and again."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Array, Indices
from featurestore.storage.root import Root
from featurestore.storage.segments import Manifest, Segment


@dataclass(frozen=True, eq=False)
class Addresses:
    """Of one layer's rows. They hold until a segment is compacted or damaged, and reading is then a DamageError."""

    layer: str
    chunks: list[tuple[str, Manifest, int]]
    """A segment's key and manifest, and the number of a chunk in it."""
    places: Indices
    """Each row's place in `chunks`."""
    rows: Indices
    """Each row's place in its chunk."""

    def __getitem__(self, chosen: Indices | slice) -> "Addresses":
        used, places = np.unique(self.places[chosen], return_inverse=True)
        return Addresses(self.layer, [self.chunks[each] for each in used], places.astype(np.int32), self.rows[chosen])

    def __add__(self, other: "Addresses") -> "Addresses":
        places = np.concatenate([self.places, other.places + len(self.chunks)])
        return Addresses(self.layer, self.chunks + other.chunks, places, np.concatenate([self.rows, other.rows]))

    def read(self, root: Root, out: Array) -> None:
        """Fill `out` (rows, width), from chunks that pass their digests."""
        order = self.places.argsort(kind="stable")
        edges = self.places[order].searchsorted(np.arange(len(self.chunks) + 1))

        def fill(place: int) -> None:
            (key, manifest, number), own = self.chunks[place], order[edges[place] : edges[place + 1]]
            chunk = Segment(root, key, manifest).chunk(self.layer, number)
            out[_as_run(own)] = chunk[_as_run(self.rows[own])]

        root.map(fill, range(len(self.chunks)))


def _as_run(rows: Indices) -> Indices | slice:
    """A slice spares a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows

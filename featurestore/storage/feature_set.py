"""A feature set: the union of its committed segments, read by image hash."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from featurestore.arrays import Array, Indices, Mask
from featurestore.errors import DamageError, MissingFeaturesError, StoreError, UsageError, unknown
from featurestore.feedback import note
from featurestore.specs import Spec
from featurestore.storage.addresses import Addresses
from featurestore.storage.documents import MARKER, group
from featurestore.storage.hashes import Hashes, Held, Packed, Wanted, are_first, count_distinct, packed, unpacked
from featurestore.storage.root import Root, checked_name
from featurestore.storage.segments import (
    CURRENT,
    Decoding,
    Layout,
    Manifest,
    Segment,
    copy_segment,
    is_committed,
    open_segment,
    write_segment,
)

_MOST_LISTINGS = 10


def folder_of(spec: Spec) -> str:
    return f"{spec.name}-{spec.size}-{spec.digest}"


@dataclass(frozen=True)
class _Copies:
    """Ascending `rows` of a segment, which hold the wanted hashes at `places`."""

    segment: Segment
    rows: Indices
    places: Indices

    def __getitem__(self, chosen: Mask | Indices) -> "_Copies":
        return _Copies(self.segment, self.rows[chosen], self.places[chosen])

    def by_chunk(self, layer: str) -> list["_Copies"]:
        numbers = self.rows // self.segment.manifest.arrays[layer].chunk_rows
        starts = np.flatnonzero(np.diff(numbers)) + 1
        return [self[part] for part in np.split(np.arange(len(numbers)), starts)]


class FeatureSet:
    """Keep one for repeated calls: it remembers which images each segment holds."""

    def __init__(self, root: Root, spec: Spec, quiet: bool = False) -> None:
        self.root, self.spec = root, spec
        self.key = f"features/{checked_name('feature set', folder_of(spec))}"
        self._opened: dict[str, tuple[Segment, Held]] = {}
        self._quiet = quiet
        self.damaged: set[str] = set()
        """The keys of the segments in which damage was met so far."""

    @property
    def name(self) -> str:
        """The full name, with what tells the set from the others of its family."""
        network = self.spec.network and f"network {self.spec.network}"
        detail = ", ".join(filter(None, [network, self.spec.view]))
        return self.spec.full_name() + (f" ({detail})" if detail else "")

    def holds(self, hashes: Hashes, check: bool = True) -> Mask:
        """Which images have a row whose chunks all pass their digests; without `check`, any committed row."""
        wanted = Wanted(hashes)
        if not check:
            return self._serve(wanted, lambda found: [copies.places for copies in found])
        if self.root.read(f"{self.key}/{MARKER}") != group(self.spec.identity()):
            return np.zeros(len(hashes), bool)  # so that the next `append` restores the spec
        self._opened = {}
        return self._serve(wanted, partial(self.root.map, self._sound_places))

    def read(self, hashes: Hashes, layer: str, out: Array | None = None) -> Array:
        """Rows (len(hashes), width) in the order asked, each from a chunk that passed its digest."""
        wanted = Wanted(hashes)
        layout = self.layout(layer)
        if out is None:
            out = np.empty((len(hashes), layout.width if layout else 0), layout.dtype if layout else "f4")
        elif layout and out.shape != (len(hashes), layout.width):
            raise UsageError(f"`out` has the shape {out.shape}, not {(len(hashes), layout.width)}.")

        def fetch(found: list[_Copies]) -> list[Indices]:
            pieces = [piece for copies in found for piece in copies.by_chunk(layer)]
            return self.root.map(partial(self._fill, out, layer), pieces)

        self._require(hashes, self._serve(wanted, fetch) if layout else np.zeros(len(hashes), bool))
        repeats = np.flatnonzero(wanted.places != np.arange(len(hashes)))
        out[repeats] = out[wanted.places[repeats]]
        return out

    def addresses(self, hashes: Hashes, layer: str, check: bool = False) -> Addresses:
        """Of the rows that `read` would give. Without `check`, a damaged chunk is not yet passed over."""
        wanted, chunks = Wanted(hashes), list[tuple[str, Manifest, int]]()
        places, rows = np.zeros((2, len(hashes)), np.int32)

        def record(piece: _Copies) -> Indices:
            numbers, rows[piece.places] = np.divmod(piece.rows, piece.segment.manifest.arrays[layer].chunk_rows)
            places[piece.places] = len(chunks)
            chunks.append((piece.segment.key, piece.segment.manifest, int(numbers[0])))
            return piece.places

        def record_all(found: list[_Copies]) -> list[Indices]:
            pieces = [piece for copies in found for piece in copies.by_chunk(layer)]
            return [record(piece) for piece in pieces if not check or self._chunk(layer, piece) is not None]

        self._require(hashes, self._serve(wanted, record_all))
        self._check_widths(*(manifest.arrays[layer].width for _, manifest, _ in chunks))
        return Addresses(layer, chunks, places, rows)[wanted.places]

    def read_layers(self, hashes: Hashes) -> dict[str, Array]:
        return {layer: self.read(hashes, layer) for layer in self.spec.layers}

    def decodings(self, hashes: Hashes) -> list[Decoding]:
        """How each image was decoded for the row that readers get; revision 0 where there is no row."""
        wanted, found = Wanted(hashes), np.full(len(hashes), Decoding(0), object)

        def record(best: list[_Copies]) -> list[Indices]:
            for copies in best:
                found[copies.places] = copies.segment.manifest.decoding
            return [copies.places for copies in best]

        self._serve(wanted, record)
        return list(found[wanted.places])

    def append(self, hashes: Hashes, layers: Mapping[str, Array], engine: str) -> None:
        """Commit one segment, from a matrix (len(hashes), width) of float32 or uint8 for every layer."""
        if len(hashes):
            self.commit(packed(hashes), layers, (engine,))

    def commit(
        self,
        hashes: Packed,
        layers: Mapping[str, Array],
        engines: tuple[str, ...],
        rank: str = "",
        decoding: Decoding = CURRENT,
    ) -> Segment:
        if set(layers) != set(self.spec.layers) or any(len(rows) != len(hashes) for rows in layers.values()):
            needed = ", ".join(self.spec.layers)
            raise UsageError(f"{self.spec.short_name} needs one row per hash in each of: {needed}.")
        if not (first := are_first(hashes)).all():
            hashes, layers = hashes[first], {name: rows[first] for name, rows in layers.items()}
        self._declare()
        return write_segment(self.root, self.key, hashes, layers, engines, rank, decoding)

    def adopt(self, segment: Segment) -> bool:
        """Commit the files of another store's segment as they are. False where they will not do."""
        self._declare()
        return copy_segment(segment, self.root, self.key)

    def layout(self, layer: str) -> Layout | None:
        """A layer's width and dtype, or None while the set has no rows."""
        if layer not in self.spec.layers:
            raise UsageError(unknown(f"{self.spec.name} layer", layer, self.spec.layers))
        known = [segment for segment, _ in self._opened.values()] or [segment for segment, _ in self.segments()]
        return known[0].manifest.arrays[layer] if known else None

    def segments(self) -> list[tuple[Segment, Packed]]:
        """Every committed segment with its hashes, by rank."""
        found = [(segment, held.hashes) for listing in self._listings() for segment, held in listing]
        return sorted(found, key=lambda entry: entry[0].key)

    def hashes(self) -> list[str]:
        """Every image with a committed row, in stored order."""
        return list(dict.fromkeys(each for _, hashes in self.segments() for each in unpacked(hashes)))

    def count(self) -> int:
        """How many images have a committed row."""
        return count_distinct(np.concatenate([packed([]), *(hashes for _, hashes in self.segments())]))

    def _declare(self) -> None:
        self.root.ensure(f"{self.key}/{MARKER}", group(self.spec.identity()))

    def _listings(self) -> Iterator[list[tuple[Segment, Held]]]:
        """The segments by rank, then those that each further listing adds, until nothing changes.

        One listing is not enough: a compaction may move rows from a segment that is yet to be read into
        one that was not committed when the reader looked.
        """
        seen: set[str] = set()
        before = None
        for _ in range(_MOST_LISTINGS):
            keys = [f"{self.key}/{name}" for name in self.root.names(self.key)]
            opened = {key: entry for key in keys if (entry := self._opened.get(key))}
            new = [key for key in keys if key not in opened]
            opened |= {entry[0].key: entry for entry in self.root.map(self._open, new) if entry}
            self._opened = opened
            unseen = sorted(opened.keys() - seen)
            if keys == before and not unseen:
                return
            yield [opened[key] for key in unseen]
            seen.update(unseen)
            before = keys

    def _open(self, key: str) -> tuple[Segment, Held] | None:
        try:
            segment = open_segment(self.root, key, self.spec.layers)
            return (segment, Held(segment.hashes())) if segment else None
        except DamageError as error:
            self._report(key, error)
            return None

    def _serve(self, wanted: Wanted, attempt: Callable[[list[_Copies]], Sequence[Indices]]) -> Mask:
        """Offer each hash's copies to `attempt`, by rank, until it returns their place. True where it did."""
        served, revisions = np.zeros(len(wanted.places), bool), np.zeros(len(wanted.places), int)
        for listing in self._listings() if len(served) else ():
            untried = _newest([_Copies(segment, *held.locate(wanted)) for segment, held in listing], revisions)
            while untried := [each[left] for each in untried if (left := ~served[each.places]).any()]:
                best, untried = _best_copies(untried, len(served))
                for places in attempt(best):
                    served[places] = True
            if served[wanted.places].all():
                break
        return served[wanted.places]

    def _sound_places(self, copies: _Copies) -> Indices:
        sound = np.ones(len(copies.rows), bool)
        for error, spoilt in copies.segment.faults(copies.rows):
            self._report(copies.segment.key, error)
            sound &= ~spoilt
        return copies.places[sound]

    def _require(self, hashes: Hashes, served: Mask) -> None:
        if not served.all():
            missing = list(dict.fromkeys(compress(hashes, ~served)))
            counts = f"{len(missing):,} of {len(set(hashes)):,} images"
            raise MissingFeaturesError(f"{self.spec.short_name} has no sound vector for {counts}.", missing)

    def _check_widths(self, *widths: int) -> None:
        if len(set(widths)) > 1:
            cure = f"fstore rm '{self.spec.full_name()}'"
            raise StoreError(f"The segments of {self.key} differ in width. Extract again after: {cure}")

    def _chunk(self, layer: str, piece: _Copies) -> Array | None:
        """The one that holds these rows, unless it is damaged."""
        try:
            return piece.segment.chunk(layer, int(piece.rows[0]) // piece.segment.manifest.arrays[layer].chunk_rows)
        except DamageError as error:
            self._report(piece.segment.key, error)
            return None

    def _fill(self, out: Array, layer: str, piece: _Copies) -> Indices:
        if (chunk := self._chunk(layer, piece)) is None:
            return piece.places[:0]
        rows = piece.rows % piece.segment.manifest.arrays[layer].chunk_rows
        self._check_widths(chunk.shape[1], out.shape[1])
        out[piece.places] = chunk if len(rows) == len(chunk) else chunk[rows]
        return piece.places

    def _report(self, segment: str, error: DamageError) -> None:
        if segment not in self.damaged and is_committed(self.root, segment):
            self.damaged.add(segment)
            if not self._quiet:
                note(f"Passing over damaged rows: {error.problem}. For the cure, run: fstore verify")


def _newest(ranked: list[_Copies], revisions: Indices) -> list[_Copies]:
    """The copies by decoding and then by rank, less those of a revision below their place's highest so far.

    So a damaged row goes missing, and no row of an older decoder stands in for it.
    """
    newest = []
    for copies in sorted(ranked, key=lambda copies: copies.segment.manifest.decoding, reverse=True):
        revision = copies.segment.manifest.decoding.revision
        newest.append(copies[revisions[copies.places] <= revision])
        revisions[newest[-1].places] = revision
    return newest


def _best_copies(ranked: list[_Copies], count: int) -> tuple[list[_Copies], list[_Copies]]:
    """The first copy of each hash, and all the other copies."""
    taken = np.zeros(count, bool)
    best, others = [], []
    for copies in ranked:
        is_first = ~taken[copies.places]
        taken[copies.places] = True
        best += [copies[is_first]] if is_first.any() else []
        others.append(copies[~is_first])
    return best, others

"""`compact`: merge small segments, while others read and write."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from featurestore.errors import MissingFeaturesError, StoreError
from featurestore.feedback import progress
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.hashes import Packed, packed, unpacked
from featurestore.storage.segments import SEGMENT_BYTES, Decoding, Segment, is_committed
from featurestore.storage.store import Store, StoreLike
from featurestore.storage.versions import images_of
from featurestore.tables import Summarised, Table
from featurestore.upkeep.verify import leftovers

LEFTOVER_SECONDS = 24 * 3600

_Batch = list[tuple[Segment, Packed]]


@dataclass(frozen=True)
class Merged:
    features: str
    before: int
    after: int
    """Counts of segments."""


@dataclass(frozen=True)
class Compaction(Summarised):
    """What `compact` did."""

    merged: list[Merged]
    pruned: list[str]

    def summary(self) -> list[Table | str]:
        pruned = f"Leftovers removed: {len(self.pruned):,}." if self.pruned else ""
        rows = [(each.features, each.before, each.after) for each in self.merged]
        table = Table("Compacted", ("features", "segments before", "after"), rows)
        return [table if rows else "Nothing to merge.", pruned]


def compact(store: StoreLike, *, dataset: str | None = None, prune: bool = False) -> Compaction:
    """Merge small segments, which makes reading faster. No vector changes, and others may go on working.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    dataset
        Merges only the segments that hold this dataset's images.
    prune
        Also clear damaged segments whose rows all have a sound copy, and uncommitted files over a day old.

    Returns
    -------
    Compaction
        The sets that were `merged`, and the leftovers that were `pruned`.

    Examples
    --------
    >>> import featurestore as fs
    >>> compaction = fs.compact("store", prune=True)
    """
    store = Store.of(store)
    store.root.require()
    images = images_of(store.datasets.current(dataset)) if dataset else None
    merged = []
    for spec in store.features.specs():
        features = store.features[spec]
        segments = features.segments()
        chosen = [each for each in segments if images is None or not images.isdisjoint(unpacked(each[1]))]
        if _compact_set(features, chosen, prune):
            merged.append(Merged(features.name, len(segments), len(store.features[spec].segments())))
    found = leftovers(store) if prune else {}
    old = [key for key, written in found.items() if time.time() - written > LEFTOVER_SECONDS]
    store.root.map(store.root.delete, old)
    return Compaction(merged, old)


def _compact_set(features: FeatureSet, segments: _Batch, prune: bool) -> bool:
    """True if anything changed."""
    if not prune:
        segments = [each for each in segments if _is_small(each[0])]
    soundness = features.root.map(Segment.is_sound, [segment for segment, _ in segments])
    checked = list(zip(segments, soundness, strict=True))
    small = [each for each, is_sound in checked if is_sound and _is_small(each[0])]
    alike = groupby(sorted(small, key=_decoding_of), _decoding_of)
    batches = [batch for _, own in alike for batch in _batches(list(own)) if len(batch) > 1]
    batches += [[each] for each, is_sound in checked if prune and not is_sound]
    changed = False
    with progress(features.spec.short_name, sum(map(len, batches)), "segments") as bar:
        for batch in batches:
            changed |= _replace(features, batch)
            bar.update(len(batch))
    return changed


def _is_small(segment: Segment) -> bool:
    return segment.bytes < SEGMENT_BYTES / 2


def _decoding_of(entry: tuple[Segment, Packed]) -> Decoding:
    return entry[0].manifest.decoding


def _batches(segments: _Batch) -> Iterator[_Batch]:
    batch: _Batch = []
    size = 0
    for segment, hashes in segments:
        if size + segment.bytes > SEGMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append((segment, hashes))
        size += segment.bytes
    yield batch


def _replace(features: FeatureSet, batch: _Batch) -> bool:
    """Write one segment for the batch, verify it, and only then delete the batch.

    It takes the vectors that readers get now, and the batch's lowest rank, so that no later read changes.
    Rows that a newer decoding has replaced are dropped.
    """
    inputs = [segment for segment, _ in batch]
    images = list(dict.fromkeys(image for _, hashes in batch for image in unpacked(hashes)))
    try:
        layers = features.read_layers(images)
    except MissingFeaturesError:
        return False
    engines = tuple(sorted({engine for segment in inputs for engine in segment.manifest.engines}))
    decoding, rank = _decoding_of(batch[0]), min(segment.rank for segment in inputs)
    if kept := [row for row, each in enumerate(features.decodings(images)) if each <= decoding]:
        layers = {name: rows if len(kept) == len(rows) else rows[kept] for name, rows in layers.items()}
        merged = features.commit(packed(images)[kept], layers, engines, rank, decoding)
        if not merged.is_sound():
            if is_committed(features.root, merged.key):
                raise StoreError(f"{merged.key} did not read back as written; nothing was deleted. Check the disk.")
            return False  # another compaction has already merged it further
    features.root.map(features.root.delete, [segment.key for segment in inputs])
    return True

"""`sync`: copy what one store lacks from another."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, repeat
from operator import gt

import numpy as np

from featurestore.arrays import Mask
from featurestore.errors import DamageError, MissingFeaturesError, UsageError
from featurestore.expressions import parse_chains
from featurestore.feedback import note, progress
from featurestore.machine import in_parallel
from featurestore.requests import Several
from featurestore.specs import SURVEYS, Spec
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.hashes import Packed, Wanted, are_first, packed, unpacked
from featurestore.storage.records import Record, Records
from featurestore.storage.segments import SEGMENT_BYTES, Decoding, Segment
from featurestore.storage.store import Store, StoreLike
from featurestore.storage.versions import images_of
from featurestore.tables import Summarised, Table

_LEAST_WHOLE_BYTES = 2**21
"""Several smaller segments are merged on the way, which costs less than writing their many files."""
_AT_ONCE = 2
"""Segments, so that one is read while the other is on its way."""

_Rows = dict[Segment, Packed]


@dataclass(frozen=True)
class Copied:
    """Counts of a feature set's rows, of a dataset's versions, or of records."""

    kind: str
    name: str
    copied: int = 0
    present: int = 0
    damaged: int = 0
    """A set or segment that no longer says which rows it held counts as one."""


@dataclass(frozen=True)
class Transfer(Summarised):
    """What `sync` copied."""

    source: str
    target: str
    items: list[Copied]
    complete: bool
    """False where damage kept something from being copied."""

    def summary(self) -> list[Table | str]:
        rows = [(item.kind, item.name, item.copied, item.present, item.damaged) for item in self.items]
        columns = ("kind", "name", "copied", "already there", "damaged")
        caption = "" if self.complete else f"For the cure, run: fstore verify --store {self.source}"
        return [Table(f"{self.source} -> {self.target}", columns, rows, caption)]


def sync(
    source: StoreLike,
    target: StoreLike,
    *,
    dataset: str | None = None,
    features: Several = (),
) -> Transfer:
    """Copy what one store lacks from another, with its paths, labels and thumbnails. Nothing is deleted.

    Parameters
    ----------
    source, target
        Each a `Store`, or its folder or `s3://bucket/prefix`.
    dataset
        Copies only this dataset, its rows, its links and its runs.
    features
        Copies only these feature groups, with the survey and the datasets.

    Returns
    -------
    Transfer
        Counts of what was copied, and whether the copy is `complete` or damage kept something back.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.sync("store", "laptop", features="lbp").complete
    True
    """
    source, target = Store.of(source), Store.of(target)
    source.root.require()
    if f"{target.location}/".startswith(f"{source.location}/"):
        raise UsageError(f"{target.location} is the source or lies inside it. Sync to another place.")
    names = [source.datasets.resolve(dataset)[0]] if dataset else source.datasets.names()
    images = images_of(source.datasets.current(dataset)) if dataset else None
    specs = _chosen(source, features)
    target.root.names("")  # an unfit target is refused before anything is read
    note("A store holds its images' paths, labels, kept columns, 32 x 32 thumbnails and sketches. They are copied too.")

    sets = [(source.features[spec], target.features[spec]) for spec in specs]
    if images is not None:
        sets = [pair for pair in sets if pair[0].holds(list(images), check=False).any()]
    models = {owner for origin, _ in sets for owner in (origin.spec.model, origin.spec.weights, origin.spec.digest)}
    model_ids = [id for id in source.models.ids() if not (dataset or features) or id.split("/")[0] in models]
    items = [_copy_records("model records", source.models, target.models, model_ids)]
    wanted = None if images is None else Wanted(list(images))
    items += [_copy_rows(origin, destination, wanted) for origin, destination in sets]
    items += [Copied("features", key, damaged=1) for key in source.features.nameless() if not features]
    _copy_failures(source, target, images)
    items.append(_copy_records("links", source.searches.shared, target.searches.shared, source.searches.ids(images)))
    # Datasets go after their features, so that an interrupted copy shows none that it cannot serve.
    items += [_copy_dataset(source, target, name) for name in names]
    if not features:
        runs = source.runs.shared
        run_ids = [run.id for run in runs.sound(runs.ids()) if _is_only_of(run, names[0])] if dataset else runs.ids()
        items.append(_copy_records("runs", runs, target.runs.shared, run_ids))
    items = [item for item in items if item.copied or item.present or item.damaged]
    return Transfer(source.location, target.location, items, not any(item.damaged for item in items))


def _chosen(store: Store, features: Several) -> list[Spec]:
    if not features:
        return store.features.specs()
    terms = [term for terms in parse_chains(features, "+") for term in terms]
    return list(dict.fromkeys([*SURVEYS, *(spec for term in terms for spec in store.features.family(term))]))


def _is_only_of(run: Record, dataset: str) -> bool:
    """A run that was tested on another dataset holds that one's paths and labels too."""
    try:
        tested = json.loads(run.read("run.json"))["request"].get("test_dataset") if "run.json" in run.digests else None
    except DamageError:
        tested = None  # copying it will fail, and count it as damaged
    return run.dataset == dataset and (not tested or tested.rpartition("@")[0] == dataset)


def _copy_rows(source: FeatureSet, target: FeatureSet, images: Wanted | None) -> Copied:
    """Rows decide what is copied, not files: those of other datasets stay behind, and compaction causes no new copy."""
    wanted = _wanted_rows(source, images)
    lacking = _lacking_rows(target, wanted)
    missing = _count(lacking)
    with progress(source.spec.short_name, missing, "images") as bar:
        rest = _copy_whole_segments(lacking, target, bar.update)
        spoilt = _copy_into_new_segments(source, rest, target, bar.update)
    unlisted = source.damaged - {each.key for each, _ in source.segments()}
    return Copied("features", source.name, missing - spoilt, _count(wanted) - missing, spoilt + len(unlisted))


def _wanted_rows(source: FeatureSet, images: Wanted | None) -> _Rows:
    """Each image under the segment from which readers get it."""
    rows = dict(sorted(source.segments(), key=lambda entry: entry[0].manifest.decoding, reverse=True))
    hashes = _joined(rows)
    return _only(rows, are_first(hashes) & (images.find(hashes) >= 0 if images else True))


def _lacking_rows(target: FeatureSet, rows: _Rows) -> _Rows:
    """Those of which the target has no sound copy, or one of an older decoding."""
    if not target.segments():
        return rows
    images = unpacked(_joined(rows))
    ours = chain.from_iterable(repeat(segment.manifest.decoding, len(own)) for segment, own in rows.items())
    return _only(rows, ~target.holds(images) | np.fromiter(map(gt, ours, target.decodings(images)), bool))


def _count(rows: _Rows) -> int:
    return sum(map(len, rows.values()))


def _joined(rows: _Rows) -> Packed:
    return np.concatenate([packed([]), *rows.values()])


def _only(rows: _Rows, chosen: Mask) -> _Rows:
    masks = np.split(chosen, list(accumulate(map(len, rows.values()))))
    return {segment: own[mask] for (segment, own), mask in zip(rows.items(), masks, strict=False) if mask.any()}


def _copy_whole_segments(rows: _Rows, target: FeatureSet, advance: Callable[[int], object]) -> _Rows:
    """Copy the files of the sound segments whose rows are all among these, and return the other rows."""
    rest = dict(rows)

    def copy(segment: Segment) -> None:
        if target.adopt(segment):
            advance(len(rest.pop(segment)))

    whole = [segment for segment, own in rows.items() if len(own) == segment.manifest.rows]
    large = [segment for segment in whole if segment.bytes >= _LEAST_WHOLE_BYTES]
    in_parallel((partial(copy, each) for each in (whole if len(rows) <= len(large) + 1 else large)), _AT_ONCE)
    return rest


def _copy_into_new_segments(
    source: FeatureSet, rows: _Rows, target: FeatureSet, advance: Callable[[int], object]
) -> int:
    """Return how many of the rows have no sound copy."""
    engines = tuple(sorted({engine for segment in rows for engine in segment.manifest.engines}))
    images: dict[Decoding, list[str]] = defaultdict(list)
    for segment, own in rows.items():
        images[segment.manifest.decoding] += unpacked(own)
    copied: list[int] = []

    def copy(batch: list[str], decoding: Decoding) -> None:
        copied.append(_copy_batch(source, target, batch, decoding, engines))
        advance(len(batch))

    batches = ((batch, decoding) for decoding, own in images.items() for batch in _batches(source, own))
    in_parallel((partial(copy, *each) for each in batches), _AT_ONCE)
    return _count(rows) - sum(copied)


def _batches(features: FeatureSet, images: list[str]) -> Iterator[list[str]]:
    row_bytes = sum(layout.row_bytes for layout in map(features.layout, features.spec.layers) if layout)
    size = max(1, SEGMENT_BYTES // (row_bytes + 32))
    return (images[start : start + size] for start in range(0, len(images), size))


def _copy_batch(
    source: FeatureSet, target: FeatureSet, images: list[str], decoding: Decoding, engines: tuple[str, ...]
) -> int:
    while images:
        try:
            target.commit(packed(images), source.read_layers(images), engines, decoding=decoding)
            break
        except MissingFeaturesError as error:
            spoilt = set(error.missing)
            images = [image for image in images if image not in spoilt]
    return len(images)


def _copy_failures(source: Store, target: Store, images: set[str] | None) -> None:
    reasons = source.failures.load()
    target.failures.record({image: reasons[image] for image in reasons if images is None or image in images})


def _copy_dataset(source: Store, target: Store, name: str) -> Copied:
    versions = source.datasets.versions(name)
    lacking = [version for version in versions if not target.datasets.is_sound(name, version)]
    damaged = 0
    for version in lacking:
        try:
            target.datasets.copy_from(source.datasets, name, version)
        except DamageError:
            damaged += 1
    copied, present = len(lacking) - damaged, len(versions) - len(lacking)
    if copied and not damaged and len(target.datasets.head_versions(name)) > 1:
        note(f"{name} was changed in both stores. `fstore ls` shows its versions; `fstore add` settles them.")
    return Copied("dataset versions", name, copied, present, damaged)


def _copy_records(kind: str, source: Records, target: Records, ids: list[str]) -> Copied:
    missing = sorted(set(ids).difference(target.ids()))
    copied = sum(_copy_record(record, target) for record in source.sound(missing))
    return Copied(kind, "", copied, len(ids) - len(missing), len(missing) - copied)


def _copy_record(record: Record, target: Records) -> bool:
    try:
        target.save(record.id, record.meta, {name: record.read(name) for name in record.digests})
    except DamageError:
        return False
    return True

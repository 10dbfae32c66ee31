"""`sync`: copy what one store lacks from another."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from featurestore.errors import DamageError, MissingFeaturesError, UsageError
from featurestore.expressions import parse_chains
from featurestore.feedback import note, progress
from featurestore.requests import Several
from featurestore.specs import SURVEYS, Spec
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.hashes import packed
from featurestore.storage.records import Record, Records
from featurestore.storage.segments import SEGMENT_BYTES, Decoding
from featurestore.storage.store import Store, StoreLike
from featurestore.storage.versions import images_of
from featurestore.tables import Summarised, Table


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
    items += [_copy_rows(origin, destination, images) for origin, destination in sets]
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
    terms = [term for chain in parse_chains(features, "+") for term in chain]
    return list(dict.fromkeys([*SURVEYS, *(spec for term in terms for spec in store.features.family(term))]))


def _is_only_of(run: Record, dataset: str) -> bool:
    """A run that was tested on another dataset holds that one's paths and labels too."""
    try:
        tested = json.loads(run.read("run.json"))["request"].get("test_dataset") if "run.json" in run.digests else None
    except DamageError:
        tested = None  # copying it will fail, and count it as damaged
    return run.dataset == dataset and (not tested or tested.rpartition("@")[0] == dataset)


def _copy_rows(source: FeatureSet, target: FeatureSet, images: set[str] | None) -> Copied:
    """Row by row, not file by file: rows of other datasets stay behind, and compaction causes no new copy."""
    wanted = [image for image in source.hashes() if images is None or image in images]
    lacking: dict[Decoding, list[str]] = defaultdict(list)
    both = zip(source.decodings(wanted), target.decodings(wanted), strict=True)
    for image, is_held, (ours, theirs) in zip(wanted, target.holds(wanted), both, strict=True):
        if not is_held or ours > theirs:
            lacking[ours].append(image)
    missing = sum(map(len, lacking.values()))
    copied = 0
    engines = tuple(sorted({engine for each, _ in source.segments() for engine in each.manifest.engines}))
    batches = [(batch, decoding) for decoding, own in lacking.items() for batch in _batches(source, own)]
    with progress(source.spec.short_name, missing, "images") as bar:
        # Two at a time, so that one is encoded while the other is on its way.
        for pair in (batches[start : start + 2] for start in range(0, len(batches), 2)):
            copied += sum(target.root.map(lambda each: _copy_batch(source, target, *each, engines), pair))
            bar.update(sum(len(batch) for batch, _ in pair))
    unlisted = source.damaged - {each.key for each, _ in source.segments()}
    damaged = missing - copied + len(unlisted)
    return Copied("features", source.name, copied, len(wanted) - missing, damaged)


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
    copied = present = damaged = 0
    for version in source.datasets.versions(name):
        try:
            target.datasets.read(name, version)
            present += 1
        except DamageError:
            try:
                target.datasets.save(source.datasets.read(name, version))
                copied += 1
            except DamageError:
                damaged += 1
    if copied and not damaged and len(target.datasets.heads(name)) > 1:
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

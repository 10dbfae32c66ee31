"""The labelled, readable rows that a study works on, and the groups that no split may divide."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from zipfile import BadZipFile

import numpy as np
from xxhash import xxh3_128

from featurestore.arrays import Array, Bytes, Indices, Texts
from featurestore.cohorts import choosing, links
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.drafts import replacing
from featurestore.errors import DataError, MissingFeaturesError, unknown
from featurestore.machine import cache_folder
from featurestore.requests import Split
from featurestore.specs import SURVEY
from featurestore.storage.store import Store
from featurestore.wording import counted, examples

_WORTH_KEEPING = 10_000


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows in the order of their hashes, so that nothing computed from them depends on a file's name."""

    rows: Dataset
    classes: tuple[str, ...]
    labels: Indices
    """Places in `classes`."""
    groups: Indices
    """Each row's group, named by its first row."""
    parts: tuple[Dataset, ...]
    """The same rows by dataset: its own, then those of an external test set."""
    grouping: str
    """A sentence that says what was grouped."""
    notes: tuple[str, ...]
    """What was left out, and why."""

    def __len__(self) -> int:
        return len(self.rows)


def gather(store: Store, dataset: Dataset, split: Split, external: Dataset | None = None) -> Cohort:
    """The rows of `dataset` that `split` asks for, then those of an `external` test set."""
    notes: list[str] = []
    names = choosing.renames(split.relabel, {*dataset["label"], *(external["label"] if external else ())})
    chosen = choosing.choose([dataset, external] if external else [dataset], split.where)
    parts = [_usable(store, choosing.rename(each, names), notes) for each in chosen]
    classes = tuple(sorted(set(parts[0]["label"])))
    if len(classes) < 2:
        raise DataError(
            f"The chosen rows of {dataset.name!r} have one class, {classes[0]!r}, and it takes two. "
            "Loosen --where or --relabel, or add the images in class folders or with --labels TABLE."
        )
    if external and (label := min(set(parts[1]["label"]) - set(classes), default="")):
        raise DataError(
            f"{external.name!r} has a class that {dataset.name!r} lacks. {unknown('class', label, classes)}\n"
            f"Match it with --relabel {quote(label + '=CLASS')} or drop it with --where {quote('label!=' + label)}."
        )
    rows = stack(parts)
    groups = link(store, parts) if split.groups else np.arange(len(rows))
    grouping = _grouping_note(rows, groups, split.groups)
    places = {label: place for place, label in enumerate(classes)}
    labels = np.array([places[label] for label in rows["label"]])
    return Cohort(rows, classes, labels, groups, tuple(parts), grouping, tuple(notes))


def stack(parts: Sequence[Dataset]) -> Dataset:
    """The rows of several datasets under the first one's name; a column is empty where a dataset lacks it."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: np.concatenate([part.columns.get(name, np.full(len(part), "", object)) for part in parts])
        for name in names
    }
    return Dataset(parts[0].name, columns, parts[0].root, parts[0].options, version=parts[0].version)


def link(store: Store, parts: Sequence[Dataset], patients: bool = True) -> Indices:
    """Groups of the stacked rows of `parts`: copies, near-copies and patients, merged transitively."""
    groups = _near_copies(*(survey(store, parts, layer) for layer in ("fingerprint", "thumbnail")))
    if patients:
        rows = stack(parts)
        groups = links.merge_equal(groups, rows["group"])
        # Patient ids are not stored, so they match across datasets only where the user kept their column.
        for column in {str(part.options.get("group_column")) for part in parts} - set(CORE_COLUMNS):
            groups = links.merge_equal(groups, rows.columns.get(column, np.full(len(rows), "", object)))
    return groups


def _near_copies(fingerprints: Bytes, thumbnails: Bytes) -> Indices:
    """The search grows with the square of the images, so a long one is kept in the user's cache."""
    if len(thumbnails) <= _WORTH_KEEPING:
        return links.near_copies(fingerprints, thumbnails)
    key = xxh3_128(Path(links.__file__).read_bytes())  # another rule must not find an old answer
    key.update(fingerprints.data)
    key.update(thumbnails.data)
    path = cache_folder("copies") / f"{key.hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as stored:
        return np.asarray(np.load(stored)["groups"])
    groups = links.near_copies(fingerprints, thumbnails)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, groups=groups)
    return groups


def survey(store: Store, parts: Sequence[Dataset], layer: str) -> Array:
    """One layer of the survey for the stacked rows of `parts`."""

    def read(part: Dataset) -> Array:
        try:
            return store.features[SURVEY].read(part["hash"], layer)
        except MissingFeaturesError as error:
            raise not_extracted("The survey", part, error.missing, SURVEY.cure(part.name)) from None

    return np.concatenate([read(part) for part in parts])


def not_extracted(what: str, dataset: Dataset, missing: Collection[str], cure: str) -> MissingFeaturesError:
    total = len(set(dataset["hash"]))
    counts = f"{total - len(set(missing))} of {total} images"
    return MissingFeaturesError(f"{what} has not been extracted for {dataset.name!r} ({counts}).\nRun: {cure}")


def readable(store: Store, dataset: Dataset, notes: list[str]) -> Dataset:
    """The dataset without the files that extraction could not read, which `notes` is told of."""
    failures = store.failures.load()
    failed = np.array([each in failures for each in dataset["hash"]], bool)
    if failed.any():
        failed[failed] = ~store.features[SURVEY].holds(dataset["hash"][failed])
    if failed.any():
        notes.append(f"Left out {_some(dataset['path'][failed])} that could not be read.")
    return dataset.take(~failed)


def _usable(store: Store, dataset: Dataset, notes: list[str]) -> Dataset:
    labelled = dataset["label"] != ""
    if not labelled.all():
        notes.append(f"Left out {_some(dataset['path'][~labelled])} with no label.")
    dataset = readable(store, dataset.take(labelled), notes)
    if not len(dataset):
        raise DataError(
            f"{dataset.name!r} has no labelled, readable image among the chosen rows. "
            "Loosen --where, or add the images in class folders or with --labels TABLE."
        )
    keys = list(zip(dataset["hash"], dataset["label"], dataset["group"], strict=True))
    return dataset.take(np.array(sorted(range(len(keys)), key=keys.__getitem__)))


def _some(paths: Texts) -> str:
    return f"{counted(len(paths), 'file')} ({examples(paths)})"


def _grouping_note(rows: Dataset, groups: Indices, grouped: bool) -> str:
    if not grouped:
        return "Nothing was grouped: copies and patients may lie on both sides of a split, which inflates scores."
    counts = f"{len(rows):,} images form {len(np.unique(groups)):,} groups"
    if patients := len(set(rows["group"]) - {""}):
        return f"{counts}; copies, near-copies and each of {patients:,} patients stay on one side of a split."
    return f"{counts}; copies and near-copies stay on one side of a split. No patients were given."

"""The labelled, readable rows that a study works on, and the groups that no split may divide."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.cohorts import choosing, links
from featurestore.cohorts.copies.finding import Copies, find_copies
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.errors import DataError, unknown
from featurestore.requests import Split
from featurestore.specs import SURVEY
from featurestore.storage.store import Store
from featurestore.wording import counted, examples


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
    groups: Indices = np.arange(len(rows))
    if split.groups:
        copies = find_copies(store, parts)
        groups = link(copies, parts)
        notes += copies.caveats(parts)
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


def link(copies: Copies, parts: Sequence[Dataset], patients: bool = True) -> Indices:
    """Groups of the stacked rows of `parts`: copies, near-copies and patients, merged transitively."""
    groups = copies.groups(np.concatenate([part["hash"] for part in parts]))
    if patients:
        rows = stack(parts)
        groups = links.merge_equal(groups, rows["group"])
        # Patient ids are not stored, so they match across datasets only where the user kept their column.
        for column in {str(part.options.get("group_column")) for part in parts} - set(CORE_COLUMNS):
            groups = links.merge_equal(groups, rows.columns.get(column, np.full(len(rows), "", object)))
    return groups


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

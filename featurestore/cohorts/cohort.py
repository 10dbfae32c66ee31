"""The labelled, readable rows that a study works on, and the groups that no split may divide."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.cohorts import choosing
from featurestore.cohorts.grouping import group_rows
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.dataset import Dataset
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
    unchecked: tuple[str, ...] = ()
    """The ways in which a score could still be leaking, as clauses."""

    def __len__(self) -> int:
        return len(self.rows)


def gather(
    store: Store,
    dataset: Dataset,
    split: Split,
    external: Dataset | None = None,
    patient_ids: str | None = None,
    beside: Sequence[Dataset] = (),
) -> Cohort:
    """The rows of `dataset` that `split` asks for, then those of an `external` test set.

    `split` may also name the values of datasets `beside` them.
    """
    notes: list[str] = []
    wholes = [dataset, external] if external else [dataset]
    names = choosing.renames(split.relabel, {label for each in (*wholes, *beside) for label in each["label"]})
    chosen = choosing.choose([*map(with_folder_patients, wholes), *beside], split.where)[: len(wholes)]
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
    grouping = group_rows(store, wholes, parts, split, patient_ids)
    rows = stack(grouping.parts)
    places = {label: place for place, label in enumerate(classes)}
    labels = np.array([places[label] for label in rows["label"]])
    return Cohort(
        rows,
        classes,
        labels,
        grouping.groups,
        tuple(grouping.parts),
        grouping.account,
        (*notes, *grouping.notes),
        tuple(grouping.unchecked),
    )


def stack(parts: Sequence[Dataset]) -> Dataset:
    """The rows of several datasets under the first one's name; a column is empty where a dataset lacks it."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: np.concatenate([part.columns.get(name, np.full(len(part), "", object)) for part in parts])
        for name in names
    }
    return Dataset(parts[0].name, columns, parts[0].root, parts[0].options, version=parts[0].version)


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

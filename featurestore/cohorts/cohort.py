"""The labelled, readable rows that a study works on, and the groups that no split may divide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Texts
from featurestore.cohorts import choosing
from featurestore.cohorts.grouping import group_rows
from featurestore.cohorts.hash_order import in_hash_order
from featurestore.cohorts.links import merge_equal
from featurestore.cohorts.patients import with_folder_patients
from featurestore.cohorts.units import GROUP, IMAGE, unit_keys, units_of
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.numbers import number_in
from featurestore.errors import DataError
from featurestore.learning.pooling import count_kinds, members
from featurestore.requests import Aim, Several, Split, listed
from featurestore.specs import SURVEY
from featurestore.storage.store import Store
from featurestore.tasks.covariates import Covariate, covariate_values
from featurestore.tasks.posing import aimed_at, has_gaps, posed_by
from featurestore.tasks.task import Task
from featurestore.wording import counted, examples

CLASSES = Aim(task="class")


@dataclass(frozen=True)
class Flow:
    """How many of a dataset's files there were, and how many were left out for each reason, in turn."""

    dataset: str
    files: int
    left_out: dict[str, int]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows in the order of their hashes, so that nothing computed from them depends on a file's name."""

    rows: Dataset
    task: Task
    truth: Array
    """Places (n,) in the task's classes, ticks (n, findings) or numbers (n,)."""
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
    units: Indices | None = None
    """Each row's patient or slide, where those are what is scored."""
    covariates: tuple[Covariate, ...] = ()
    flows: tuple[Flow, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.classes

    @cached_property
    def labels(self) -> Indices:
        """The classes, or the strata that stand in for them when folds are dealt."""
        return self.task.strata(self.truth)

    @cached_property
    def covariate_values(self) -> Matrix:
        return covariate_values(self.covariates, self.rows.columns, len(self))

    def guess(self, train: Indices) -> float | None:
        """The baseline's answer from some training rows, in which a unit counts once, as it does in the score."""
        truth = self.truth[train]
        if self.units is not None and not self.classes:
            truth = self.task.unit_truth(truth, members(self.units[train])[1])
        return self.task.guess(truth)

    def take(self, rows: Indices) -> "Cohort":
        """Some of the first part's rows."""
        own, units = self.parts[0].take(rows), None if self.units is None else self.units[rows]
        return replace(self, rows=own, parts=(own,), truth=self.truth[rows], groups=self.groups[rows], units=units)


def gather(
    store: Store,
    dataset: Dataset,
    split: Split,
    aim: Aim = CLASSES,
    external: Dataset | None = None,
    patient_ids: str | None = None,
    beside: Sequence[Dataset] = (),
) -> Cohort:
    """The rows of `dataset` that `split` asks for, then those of an `external` test set.

    `split` may also name the values of datasets `beside` them.
    """
    notes: list[str] = []
    wholes, columns = [dataset, external] if external else [dataset], columns_in(aim.target, dataset)
    everything = [*map(with_folder_patients, wholes), *beside]
    gaps = has_gaps(everything, columns)
    chosen = [aimed_at(each, columns, gaps) for each in choosing.choose(everything, split.where)]
    known = set[str]().union(*(each["label"] for each in (chosen if columns else everything)))
    names = choosing.renames(split.relabel, known)
    chosen = [choosing.rename(each, names) for each in chosen[: len(wholes)]]
    if (kind := posed_by(chosen[0], columns, aim.task)).key != CLASSES.task:  # a class may be called "unknown"
        gaps &= -1 not in map(number_in, names.values())  # a -1 that --relabel gives is meant
        chosen = [aimed_at(each, ["label"], gaps) for each in chosen]
    flows = tuple(Flow(whole.name, len(whole), {}) for whole in wholes)
    parts = [_usable(store, each, aim, notes, flow) for each, flow in zip(chosen, flows, strict=True)]
    task, truth = kind.read(parts, columns, notes)
    grouping = group_rows(store, wholes, parts, split, patient_ids)
    groups, account = grouping.groups, grouping.account
    if aim.score_by not in (IMAGE, GROUP):
        groups = merge_equal(groups, unit_keys(grouping.parts, aim.score_by))
        account += f" The images of each {aim.score_by} stay together, which makes {count_kinds(groups):,} groups."
    units = units_of(grouping.parts, groups, aim.score_by)
    return Cohort(
        stack(grouping.parts),
        task,
        task.unit_truth(truth, units)[units] if aim.pool and units is not None else truth,
        groups,
        tuple(grouping.parts),
        account,
        (*notes, *grouping.notes),
        tuple(grouping.unchecked),
        units,
        tuple(Covariate.of(name, parts[0][name]) for name in columns_in(aim.covariates, dataset)),
        flows,
    )


def columns_in(option: Several | None, dataset: Dataset) -> list[str]:
    """The columns that an option names, each once."""
    return list(dict.fromkeys(listed(option or (), dataset.columns)))


def stack(parts: Sequence[Dataset]) -> Dataset:
    """The rows of several datasets under the first one's name; a column is empty where a dataset lacks it."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: np.concatenate([part.columns.get(name, np.full(len(part), "", object)) for part in parts])
        for name in names
    }
    return Dataset(parts[0].name, columns, parts[0].root, parts[0].options, version=parts[0].version)


def readable(store: Store, dataset: Dataset, notes: list[str]) -> Dataset:
    """The dataset without the files that extraction could not read, which `notes` is told of."""
    if not (failures := store.failures.load()):
        return dataset
    failed = np.array([each in failures for each in dataset["hash"]], bool)
    if failed.any():
        failed[failed] = ~store.features[SURVEY].holds(dataset["hash"][failed])
    if failed.any():
        notes.append(f"Left out {_some(dataset['path'][failed])} that could not be read.")
    return dataset.take(~failed)


def _usable(store: Store, dataset: Dataset, aim: Aim, notes: list[str], flow: Flow) -> Dataset:
    """Those of the chosen rows that can be learnt from and scored. `notes` and `flow` are told of the others."""
    left_out = {"not chosen": flow.files - len(dataset)}
    needed = {"label": " or ".join(columns_in(aim.target, dataset)) or "label"}
    for column, name in (needed | ({} if aim.score_by in (IMAGE, GROUP) else {aim.score_by: aim.score_by})).items():
        if (blank := dataset[column] == "").any():
            notes.append(f"Left out {_some(dataset['path'][blank])} with no {name}.")
            dataset, left_out[f"no {name}"] = dataset.take(~blank), int(blank.sum())
    labelled, dataset = len(dataset), readable(store, dataset, notes)
    left_out["unreadable"] = labelled - len(dataset)
    flow.left_out.update({reason: count for reason, count in left_out.items() if count})
    if not len(dataset):
        raise DataError(
            f"{dataset.name!r} has no labelled, readable image among the chosen rows. "
            "Loosen --where, or add the images in class folders or with --labels TABLE."
        )
    return dataset.take(_in_order(dataset))


def _in_order(dataset: Dataset) -> Indices:
    """The rows by hash, and those of one image by label and patient."""
    places = in_hash_order(dataset["hash"])[1]
    order = places.argsort(kind="stable")
    repeated = np.bincount(places)[places[order]] > 1
    labels, patients = dataset["label"], dataset["group"]
    order[repeated] = sorted(order[repeated], key=lambda row: (places[row], labels[row], patients[row]))
    return order


def _some(paths: Texts) -> str:
    return f"{counted(len(paths), 'file')} ({examples(paths)})"

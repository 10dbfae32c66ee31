"""The names of the tasks, and which of them `--target` or the labels pose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.datasets.findings import findings_in
from featurestore.datasets.numbers import (
    are_unknown,
    binned_column,
    categories,
    holds_numbers,
    marks_gaps,
    number_in,
    without_gaps,
)
from featurestore.errors import UsageError, unknown
from featurestore.tasks.classification import Classification
from featurestore.tasks.multilabel import Multilabel, spell_ticks, ticks_of
from featurestore.tasks.regression import Regression
from featurestore.tasks.task import Task

TASKS: dict[str, type[Task]] = {each.key: each for each in (Classification, Multilabel, Regression)}
_MOST_GRADES = 20


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise UsageError(unknown("task", name, TASKS))
    return TASKS[name]


def has_gaps(datasets: Sequence[Dataset], columns: Sequence[str]) -> bool:
    """Whether -1 is an unknown target. It is not beside other negative numbers, nor where it is the only way to say no.

    Whole datasets decide this together, so that it means the same whichever rows are chosen.
    """
    names = [binned_column(datasets[0], column)[0] for column in columns] or ["label"]
    cells = np.array(list(set[str]().union(*(each[name] for each in datasets for name in names))), object)
    return marks_gaps(cells) and any(number_in(cell) not in (-1, 1) for cell in cells[~are_unknown(cells)])


def aimed_at(dataset: Dataset, columns: Sequence[str], gaps: bool) -> Dataset:
    """The dataset with what some columns say as its labels, and with blanks in them for all that is unknown."""
    names = (binned_column(dataset, column)[0] for column in columns)
    dataset = replace(
        dataset, columns={**dataset.columns, **{name: without_gaps(dataset[name], gaps) for name in names}}
    )
    if columns[1:]:
        return dataset.labelled(spell_ticks(columns, ticks_of(dataset, columns)))
    return dataset.labelled(categories(dataset, columns[0], gaps=False)[0]) if columns else dataset


def posed_by(dataset: Dataset, columns: Sequence[str], asked: str | None) -> type[Task]:
    """The task that was `asked` for, or else the one that the labels clearly pose."""
    if columns[1:] and asked not in (None, Multilabel.key):
        raise UsageError(f"--task {asked} takes one --target column. Evaluate each on its own.")
    if asked or columns[1:]:
        return task_named(asked or Multilabel.key)
    every = Counter(dataset["label"])
    labels = np.array(list(every), object)
    labels = labels[~are_unknown(labels)]
    counts = Counter({label: every[label] for label in labels})
    if any(len(findings_in(label)) > 1 for label in counts):
        return Multilabel
    numbers = np.array(sorted(map(number_in, counts)))
    are_whole = not (np.nan_to_num(numbers) % 1).any()
    if not holds_numbers(labels) or (len(counts) <= _MOST_GRADES and (are_whole or not columns)):
        return Classification
    are_codes = are_whole and _may_number_classes(counts)
    if are_codes and not columns:
        return Classification
    if (columns and not are_codes) or not are_whole:
        return Regression
    raise UsageError(
        f"{(columns or ['label'])[0]!r} holds {len(counts):,} different numbers. To predict the number, give "
        "--task regression. If each stands for a class, give --task class."
    )


def _may_number_classes(counts: Counter[str]) -> bool:
    """Whether they count up from 0 or 1, or have leading zeros, and are about equally common."""
    numbers = set(map(number_in, counts))
    counts_up = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
    are_padded = any(label[1:2].isdigit() and label.startswith("0") for label in counts)
    return (counts_up or are_padded) and min(counts.values()) >= max(2, max(counts.values()) / 15)

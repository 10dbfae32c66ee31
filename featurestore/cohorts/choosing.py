"""`--where` and `--relabel`: which rows of a dataset take part, and under which labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.errors import UsageError, unknown
from featurestore.requests import Several


def choose(datasets: Sequence[Dataset], where: Several) -> list[Dataset]:
    """The rows of a dataset, and of any external test set, that meet every condition.

    Several `=` on one column mean any of those values. A test set is spared `split` and the columns that it lacks.
    """
    wanted: dict[tuple[str, bool], set[str]] = defaultdict(set)
    usage = "--where takes COLUMN=VALUE or COLUMN!=VALUE"
    for column, sign, text in _clauses(where, "!?=", datasets[0].columns, usage):
        present = set(datasets[0][column]).union(*(each.columns.get(column, ()) for each in datasets[1:]))
        wanted[column, sign == "="] |= _values(text, column, present)
    parts = []
    for place, dataset in enumerate(datasets):
        chosen = np.ones(len(dataset), bool)
        for (column, equal), values in wanted.items():
            if not place or (column != "split" and column in dataset.columns):
                chosen &= np.array([(value in values) == equal for value in dataset[column]], bool)
        parts.append(dataset.take(chosen))
    return parts


def _values(text: str, column: str, present: Collection[str]) -> set[str]:
    """The values in a comma list. A value may hold commas itself, so the longest run that some row has is one."""
    pieces, values = text.split(","), set()
    while pieces:
        runs = ((end, ",".join(pieces[:end]).strip()) for end in range(len(pieces), 0, -1))
        if not (found := next(((end, run) for end, run in runs if run in present or not run), None)):
            raise UsageError(unknown(f"value of {column}", ",".join(pieces).strip(), set(present) - {""}))
        values.add(found[1])
        pieces = pieces[found[0] :]
    return values


def renames(relabel: Several, known: Collection[str]) -> dict[str, str]:
    """Each old label's new one."""
    found: dict[str, str] = {}
    for old, _, new in _clauses(relabel, "=", known, "--relabel takes OLD=NEW"):
        if new not in known and (mistyped := re.search(",([^,=]*)=", new)):  # unknown, so it started no clause
            old = mistyped[1].strip()
        if old not in known:
            raise UsageError(unknown("label", old, set(known) - {""}))
        if found.setdefault(old, new) != new:
            raise UsageError(f"--relabel turns {old!r} into both {found[old]!r} and {new!r}. Keep one.")
    return found


def rename(dataset: Dataset, names: dict[str, str]) -> Dataset:
    labels = np.array([names.get(label, label) for label in dataset["label"]], object)
    return replace(dataset, columns={**dataset.columns, "label": labels})


def _clauses(options: Several, sign: str, names: Collection[str], usage: str) -> Iterator[tuple[str, str, str]]:
    """(name, sign, value) of each clause. Both may hold commas, so only a known name starts a new clause."""
    known = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    clause = re.compile(rf"\s*({known}|[^=]*?)\s*({sign})(.*?)(?:,(?=\s*(?:{known})\s*{sign})|\Z)", re.DOTALL)
    for text in [options] if isinstance(options, str) else options:
        while text:
            if not (found := clause.match(text)):
                raise UsageError(f"{usage}, not {text!r}.")
            yield found[1], found[2], found[3].strip()
            text = text[found.end() :]

"""`--where` and `--relabel`: which rows of a dataset take part, and under which labels."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.errors import UsageError, unknown
from featurestore.requests import Several


def conditions(where: Several) -> dict[tuple[str, bool], list[str]]:
    """The values that each (column, is_equal) names. Commas part the conditions, as in `view=PA,label!=todo`."""
    found = defaultdict(list)
    for column, sign, value in _clauses(where, "!?=", "--where takes COLUMN=VALUE or COLUMN!=VALUE"):
        found[column, sign == "="].append(value)
    return dict(found)


def choose(dataset: Dataset, where: Several, ignoring: Collection[str] = (), checked: bool = True) -> Dataset:
    """The rows that meet every condition. Several `=` on one column mean any of those values."""
    chosen = np.ones(len(dataset), bool)
    for (column, equal), texts in conditions(where).items():
        if column in ignoring:
            continue
        present = set(dataset[column])
        # A value may hold a comma, so `view=PA,AP` is a list only where no row has that very text.
        values = {value.strip() for text in texts for value in ([text] if text in present else text.split(","))}
        if checked and (absent := values - present - {""}):
            raise UsageError(unknown(f"value of {column}", min(absent), present - {""}))
        chosen &= np.array([(value in values) == equal for value in dataset[column]], bool)
    return dataset.take(chosen)


def renames(relabel: Several, known: Collection[str]) -> dict[str, str]:
    """Each old label's new one."""
    found: dict[str, str] = {}
    for old, _, new in _clauses(relabel, "=", "--relabel takes OLD=NEW"):
        if old not in known:
            raise UsageError(unknown("label", old, set(known) - {""}))
        if found.setdefault(old, new) != new:
            raise UsageError(f"--relabel turns {old!r} into both {found[old]!r} and {new!r}. Keep one.")
    return found


def rename(dataset: Dataset, names: dict[str, str]) -> Dataset:
    labels = np.array([names.get(label, label) for label in dataset["label"]], object)
    return replace(dataset, columns={**dataset.columns, "label": labels})


def _clauses(options: Several, sign: str, usage: str) -> list[tuple[str, str, str]]:
    """(left, sign, right) of each clause. A comma starts a clause only if a sign follows it."""
    clauses = []
    for text in [options] if isinstance(options, str) else options:
        while text:
            if not (found := re.match(rf"([^=]*?)({sign})(.*?)(?:,(?=[^,=]*=)|\Z)", text, re.DOTALL)):
                raise UsageError(f"{usage}, not {text!r}.")
            clauses.append((found[1].strip(), found[2], found[3].strip()))
            text = text[found.end() :]
    return clauses

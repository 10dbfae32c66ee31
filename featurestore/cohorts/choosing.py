"""`--where` and `--relabel`: which rows of a dataset take part, and under which labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.datasets.findings import NO_FINDING, as_label, findings_in
from featurestore.datasets.numbers import number_in, numbers_of
from featurestore.errors import UsageError, unknown
from featurestore.requests import Several

_COMPARISONS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}
_THE_REST = "*"


def choose(datasets: Sequence[Dataset], where: Several) -> list[Dataset]:
    """The rows of a dataset, and of any external test set, that meet every condition.

    Several `=` on one column mean any of those values. An unknown number meets no comparison.
    A test set is spared `split` and the columns that it lacks.
    """
    wanted, parts = conditions(datasets, where), []
    for place, dataset in enumerate(datasets):
        chosen = np.ones(len(dataset), bool)
        columns = dataset.columns.keys() - ({"split"} if place else set())
        for (column, sign), values in wanted.items():
            if column in columns and sign in _COMPARISONS:
                for bound in map(number_in, values):
                    chosen &= _COMPARISONS[sign](numbers_of(dataset[column], column), bound)
            elif column in columns:
                chosen &= np.array([(value in values) == (sign == "=") for value in dataset[column]], bool)
        parts.append(dataset if chosen.all() else dataset.take(chosen))
    return parts


def conditions(datasets: Sequence[Dataset], where: Several) -> dict[tuple[str, str], set[str]]:
    """The values or the bounds that `--where` gives, by column and sign."""
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set)
    usage = "--where takes COLUMN=VALUE, COLUMN!=VALUE or a comparison in quotes, such as 'age>60'"
    for column, sign, text in _clauses(where, "!?=|[<>]=?", datasets[0].columns, usage):
        present = set(datasets[0][column]).union(*(each.columns.get(column, ()) for each in datasets[1:]))
        wanted[column, sign] |= {_bound(column, sign, text)} if sign in _COMPARISONS else _values(text, column, present)
    return wanted


def _bound(column: str, sign: str, text: str) -> str:
    """A comma could part two values, or mark thousands or decimals, so none is taken."""
    if "," in text or np.isnan(number_in(text)):
        raise UsageError(
            f"--where compares {column!r} with one number, such as '{column}{sign}2.5', not with {text!r}. "
            "Each further condition starts with the name of a column."
        )
    return text.strip()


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
    """Each old label's new one. A clause names a whole label, a finding within labels, or with `*` all the rest."""
    findings = {label: findings_in(label) for label in known if label}
    clauses, rest = renaming_clauses(relabel, known)
    found = {label: clauses[label] for label in known if label in clauses}
    for label in sorted(findings.keys() - found.keys()):
        own = findings[label]
        if clauses.keys() & own or rest is not None:
            renamed = [clauses.get(finding, finding if rest is None else rest) for finding in own]
            kept = {part for new in renamed if new for part in findings_in(new)}
            found[label] = renamed[0] if len(renamed) == 1 else as_label(kept - {NO_FINDING}) if kept else ""
    return found


def renaming_clauses(relabel: Several, labels: Collection[str]) -> tuple[dict[str, str], str | None]:
    """The new name of each label or finding that `--relabel` names, and that of all the rest if it gives one."""
    found: dict[str, str] = {}
    known = {*labels, *(finding for label in labels if label for finding in findings_in(label))}
    names = known | {_THE_REST}
    for old, _, new in _clauses(relabel, "=", names, "--relabel takes OLD=NEW"):
        if new not in known and (mistyped := re.search(",([^,=]*)=", new)):  # unknown, so it started no clause
            old = mistyped[1].strip()
        if old not in names:
            raise UsageError(unknown("label", old, known - {""}))
        if found.setdefault(old, new) != new:
            raise UsageError(f"--relabel turns {old!r} into both {found[old]!r} and {new!r}. Keep one.")
    rest = None if _THE_REST in known else found.pop(_THE_REST, None)
    return found, rest


def rename(dataset: Dataset, names: dict[str, str]) -> Dataset:
    if not names:
        return dataset
    return dataset.labelled(np.array([names.get(label, label) for label in dataset["label"]], object))


def _clauses(options: Several, sign: str, names: Collection[str], usage: str) -> Iterator[tuple[str, str, str]]:
    """(name, sign, value) of each clause. Both may hold commas, so only a known name starts a new clause."""
    known = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    clause = re.compile(rf"\s*({known}|[^=]*?)\s*({sign})(.*?)(?:,(?=\s*(?:{known})\s*(?:{sign}))|\Z)", re.DOTALL)
    for text in [options] if isinstance(options, str) else options:
        while text:
            if not (found := clause.match(text)):
                raise UsageError(f"{usage}, not {text!r}.")
            yield found[1], found[2], found[3].strip()
            text = text[found.end() :]

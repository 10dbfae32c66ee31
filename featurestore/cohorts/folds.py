"""`--cv` schemes: the part that each row plays in each fold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from shlex import quote
from typing import TypeVar

import numpy as np

from featurestore.arrays import Bytes, Indices, Mask
from featurestore.cohorts.cohort import Cohort
from featurestore.errors import DataError, UsageError
from featurestore.learning.partition import deal, hold_out, inner_tests, on_both_sides
from featurestore.learning.pooling import count_kinds
from featurestore.requests import Split

MAX_REPEATS = 1000
_Split = TypeVar("_Split", bound=Split)


class Role(IntEnum):
    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    """A training row that was kept from a trained network, for tuning and for choosing a vote."""
    TEST = 3
    LEAKED = 4
    """A test row that is not scored, because it has a twin or a patient in training."""


@dataclass(frozen=True, eq=False)
class Fold:
    repeat: int
    number: int
    roles: Bytes

    def rows(self, *roles: Role) -> Indices:
        return np.flatnonzero(self.plays(*roles))

    def plays(self, *roles: Role) -> Mask:
        return np.asarray(np.any([self.roles == role.value for role in roles], axis=0))

    @property
    def trains(self) -> Mask:
        return self.plays(Role.TRAIN, Role.VALIDATION)

    @property
    def train(self) -> Indices:
        return np.flatnonzero(self.trains)

    @property
    def test(self) -> Indices:
        return self.rows(Role.TEST)


@dataclass(frozen=True)
class Scheme:
    """A parsed `--cv`: `kind` is folds, holdout, sequential, split or by."""

    kind: str
    value: str = ""

    @property
    def training_share(self) -> float | None:
        """Of each class, in a fold. None where the rows' own columns give the split."""
        if self.kind == "folds":
            return 1 - 1 / int(self.value)
        return float(self.value) if self.kind in ("holdout", "sequential") else None

    @classmethod
    def parse(cls, text: str) -> "Scheme":
        kind, _, value = ("folds", "", text) if re.fullmatch("[0-9]{1,9}", text) else text.partition(":")
        share = re.fullmatch(r"0?\.[0-9]*[1-9][0-9]*", value)
        if (
            (kind == "folds" and value == text and int(value) > 1)
            or (kind in ("holdout", "sequential") and share)
            or (kind == "by" and value)
            or text == "split"
        ):
            return cls(kind, value)
        raise UsageError(
            f"--cv {text} is not a scheme. Give a number of folds from 2 up, holdout:SHARE or sequential:SHARE "
            "with a training share between 0 and 1, split, or by:COLUMN."
        )


def with_defaults(split: _Split) -> _Split:
    """The split with its scheme, seed and repeats filled in and checked."""
    cv = "5" if split.cv is None else str(split.cv).strip()
    seed, repeats = int(split.seed or 0), 1 if split.repeats is None else int(split.repeats)
    if not 0 <= seed < 2**31 or not 1 <= repeats <= MAX_REPEATS:
        raise UsageError(f"--seed runs from 0 to {2**31 - 1}, and --repeats from 1 to {MAX_REPEATS}.")
    if Scheme.parse(cv).kind not in ("folds", "holdout") and repeats > 1:
        raise UsageError(f"--cv {cv} gives the same folds every time. Leave out --repeats.")
    # One spelling for a text and a list of it, since a trained model's id depends on these.
    where, relabel = ((each,) if isinstance(each, str) else tuple(each) for each in (split.where, split.relabel))
    return replace(split, cv=cv, seed=seed, repeats=repeats, where=where, relabel=relabel)


def make_folds(cohort: Cohort, split: Split) -> list[Fold]:
    """Every fold of every repeat. Repeat r shuffles as seed + r would alone."""
    split = with_defaults(split)
    scheme = Scheme.parse(str(split.cv))
    return [
        fold_of(cohort, train, test, repeat, number)
        for repeat in range(split.repeats or 1)
        for number, (train, test) in enumerate(_cuts(cohort, scheme, (split.seed or 0) + repeat))
    ]


def fold_of(cohort: Cohort, train: Mask, test: Mask, repeat: int = 0, number: int = 0) -> Fold:
    """The fold that trains on `train` and scores those rows of `test` whose groups it has not seen."""
    leaked = test & np.isin(cohort.groups, cohort.groups[train])
    if not (test & ~leaked).any():
        raise DataError(
            f"All {test.sum():,} test images of fold {number + 1} have a copy or a patient in training, so none "
            "can be scored. Choose another split; `fstore audit` lists the links."
        )
    if count_kinds(cohort.labels[train]) < 2:
        cause = "have fewer than two classes" if cohort.classes else "are too alike in their target"
        raise DataError(f"The training rows of fold {number + 1} {cause}. Choose another --cv.")
    roles = np.select([leaked, test, train], [Role.LEAKED, Role.TEST, Role.TRAIN], Role.UNUSED)
    return Fold(repeat, number, roles.astype(np.uint8))


def inner_folds(cohort: Cohort, fold: Fold) -> list[Fold]:
    """Folds of a fold's training rows. Where some were kept from a trained network, those alone can be tested."""
    train, cuts = fold.train, []
    strata = cohort.task.strata(cohort.truth[train])  # a test row's number must not move a bin
    held = inner_tests(strata, cohort.groups[train], fold.roles[train] == Role.VALIDATION)
    for number, test in enumerate(held):
        cuts.append(Fold(fold.repeat, number, np.zeros_like(fold.roles)))
        cuts[-1].roles[train] = np.where(test, Role.TEST, Role.TRAIN)
    return cuts


def _cuts(cohort: Cohort, scheme: Scheme, seed: int) -> Iterator[tuple[Mask, Mask]]:
    if scheme.kind == "split":
        yield _own_split(cohort)
    elif scheme.kind == "by":
        yield from _each_left_out(cohort, scheme.value)
    elif scheme.kind == "folds":
        count = int(scheme.value)
        _require(cohort, count, f"{count} folds")
        parts = deal(cohort.labels, cohort.groups, [1.0] * count, seed)
        yield from ((parts != part, parts == part) for part in range(count))
    else:
        _require(cohort, 2, "a training and a test part")
        share = float(scheme.value)
        shuffled = scheme.kind == "holdout"
        test = hold_out(cohort.labels, cohort.groups, 1 - share, seed) if shuffled else _tail(cohort, share)
        yield ~test, test


def _own_split(cohort: Cohort) -> tuple[Mask, Mask]:
    splits = cohort.rows["split"]
    train, test = splits == "train", splits == ("test" if "test" in splits else "val")
    if not train.any() or not test.any():
        found = ", ".join(sorted(set(splits) - {""})) or "none"
        raise DataError(f"--cv split needs a train split and a test or val split; the chosen rows have {found}.")
    return train, test


def _each_left_out(cohort: Cohort, column: str) -> Iterator[tuple[Mask, Mask]]:
    values = cohort.rows[column]
    if len(present := sorted(set(values) - {""})) < 2:
        raise DataError(f"--cv by:{column} needs two values in that column; it has {len(present)}.")
    for value in present:
        # A row with no value could belong to the one left out, so it cannot be trained on either.
        train, test = (values != value) & (values != ""), values == value
        if np.isin(cohort.groups[test], cohort.groups[train]).all():
            raise DataError(
                f"Every image with {column} {value!r} has a copy or a patient in training, so none can be scored. "
                f"Drop them with --where {quote(f'{column}!={value}')}."
            )
        yield train, test


def _tail(cohort: Cohort, share: float) -> Mask:
    """What follows the first `share` of each class in path order. A group goes where its first file does."""
    order = np.argsort(cohort.rows["path"], kind="stable")
    firsts = order[np.sort(np.unique(cohort.groups[order], return_index=True)[1])]
    sizes, late = np.bincount(cohort.groups), np.zeros(len(cohort), bool)
    for label in np.unique(cohort.labels[firsts]):
        own = cohort.groups[firsts[cohort.labels[firsts] == label]]
        late[own] = np.cumsum(sizes[own]) - sizes[own] / 2 > share * sizes[own].sum()
    return on_both_sides(late[cohort.groups], cohort.labels, cohort.groups)


def _require(cohort: Cohort, parts: int, what: str) -> None:
    """Refuse classes that cannot be both learnt and tested."""
    short = {}
    by_class = np.split(
        cohort.groups[cohort.labels.argsort()], np.bincount(cohort.labels, None, len(cohort.classes)).cumsum()
    )
    for name, own in zip(cohort.classes, by_class, strict=False):
        if len(own) < parts:
            short[name] = f"{name!r} has {len(own)}"
        elif not np.ptp(own):
            short[name] = f"{name!r} has {len(own)}, all of one patient or copies of one image"
    if len(short) == len(cohort.classes) and any("all of one" in text for text in short.values()):
        raise DataError(
            f"Too few groups for {what}: {'; '.join(short.values())}.\n"
            "Check the patients that `fstore add` shows. If the images only look alike, give --no-copies."
        )
    if short:
        drop = " ".join(f"--where {quote('label!=' + name)}" for name in short)
        raise DataError(
            f"Too few images for {what}: {'; '.join(short.values())}.\n"
            f"Use fewer folds (--cv), merge classes (--relabel OLD=NEW) or drop them: {drop}"
        )
    if (groups := count_kinds(cohort.groups)) < parts:
        raise DataError(f"The images form {groups} groups of copies or patients, too few for {what}. Lower --cv.")

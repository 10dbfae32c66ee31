"""Covariates such as age and sex, and the small model that joins them to what the images say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Texts, Vector
from featurestore.datasets.numbers import are_unknown, holds_numbers, marks_gaps, numbers_of
from featurestore.datasets.spelling import word_key
from featurestore.errors import DataError, unknown
from featurestore.learning import registry
from featurestore.learning.learner import Guard, Model, Rows, Training
from featurestore.learning.statistics import Block
from featurestore.tasks.task import Task
from featurestore.wording import counted

COVARIATES = "covariates"
"""What results call them, among the features."""
MAX_KINDS = 50


@dataclass(frozen=True)
class Covariate:
    name: str
    kinds: tuple[str, ...]
    """Of a category; none for a number."""
    gaps: bool = False
    """Whether -1 stands for an unknown number."""
    plausible: tuple[float, ...] = ()
    """Round bounds well beyond the training rows' numbers."""

    @classmethod
    def of(cls, name: str, cells: Texts) -> "Covariate":
        if holds_numbers(cells):
            return cls(name, (), marks_gaps(cells), _plausible(numbers_of(cells, name)))
        kinds = sorted({word_key(cell): cell for cell in sorted(set(cells[~are_unknown(cells)]))}.values())
        if not 0 < len(kinds) <= MAX_KINDS:
            raise DataError(
                f"A covariate is a number, or a category of up to {MAX_KINDS} kinds, and {name!r} has "
                f"{len(kinds):,}. Leave it out of --covariates."
            )
        return cls(name, tuple(kinds))

    def values(self, cells: Texts) -> Vector:
        """The numbers, or the places in `kinds`; NaN where a cell is unknown."""
        if not self.kinds:
            return numbers_of(cells, self.name, self.gaps, settled=True)
        places = {word_key(kind): place for place, kind in enumerate(self.kinds)}
        keys = {cell: word_key(cell) for cell in set(cells[~are_unknown(cells, self.kinds)])}
        if strays := sorted(cell for cell, key in keys.items() if key not in places):
            cure = "No training row has it. Write it as they do, leave the cell blank, or leave those images out."
            raise DataError(f"{unknown(f'value of {self.name}', strays[0], self.kinds)} {cure}")
        return np.array([places[keys[cell]] if cell in keys else np.nan for cell in cells], float)


def _plausible(numbers: Vector) -> tuple[float, ...]:
    """Rounded, so that a model file shows no patient's own number."""
    if len(np.unique(known := numbers[~np.isnan(numbers)])) < 2:
        return ()
    step = 10 ** np.floor(np.log10(np.ptp(known)))
    return float(step * (known.min() // step - 2)), float(step * (known.max() // step + 3))


def covariate_values(covariates: Sequence[Covariate], columns: Mapping[str, Texts], rows: int) -> Matrix:
    """(rows, covariates)"""
    return np.column_stack([np.empty((rows, 0)), *(each.values(columns[each.name]) for each in covariates)])


def far_off(covariates: Sequence[Covariate], values: Matrix) -> list[str]:
    """A sentence for each covariate that has `values` beyond its plausible ones."""
    sentences = []
    for covariate, numbers in zip(covariates, values.T, strict=True):
        low, high = covariate.plausible or (-np.inf, np.inf)
        if len(far := numbers[(numbers < low) | (numbers > high)]):
            sentences.append(
                f"{covariate.name} is far from all that was trained on for {counted(len(far), 'image')}, as in "
                f"{far[0]:g}. Check its units, and do not trust those predictions."
            )
    return sentences


@dataclass(frozen=True, eq=False)
class Coding:
    """Covariates as columns: a number standardised, a category as indicators, and a gap as the usual value with a flag.

    Standardising the indicators too would free a rare kind from the penalty.
    """

    usual: Vector
    """The training rows' median, or their commonest kind."""
    kinds: Indices
    """How many each has; 0 for a number."""
    flagged: Mask
    spread: Vector

    @classmethod
    def fit(cls, covariates: Sequence[Covariate], values: Matrix) -> "Coding":
        def usual(covariate: Covariate, known: Vector) -> float:
            if not len(known):
                return 0
            return float(np.bincount(known.astype(int)).argmax() if covariate.kinds else np.median(known))

        usuals = [usual(each, own[~np.isnan(own)]) for each, own in zip(covariates, values.T, strict=True)]
        kinds = [len(each.kinds) for each in covariates]
        flagged, spread = np.isnan(values).any(axis=0), _spread(np.where(np.isnan(values), usuals, values))
        return cls(np.array(usuals), np.array(kinds), np.asarray(flagged), spread)

    def __call__(self, values: Matrix) -> Matrix:
        filled = np.where(np.isnan(values), self.usual, values)
        columns = zip(filled.T, (filled / self.spread).T, self.kinds, strict=True)
        coded = [own[:, None] == np.arange(kinds) if kinds else number for own, number, kinds in columns]
        return np.column_stack([*coded, np.isnan(values)[:, self.flagged]]).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Blend:
    """A regression on the covariates and on any answers that the images gave, which must be out of fold.

    Beside a thousand features that are shrunk alike, two covariates would drown. Beside one score they do not.
    """

    task: Task
    coding: Coding
    models: tuple[Model, ...]
    """One for each of the task's strands."""
    learnt: Indices
    spread: Vector
    """Of the evidence in the images' answers, by which it is standardised."""

    @classmethod
    def fit(
        cls, task: Task, covariates: Sequence[Covariate], values: Matrix, answers: Matrix | None, truth: Array
    ) -> "Blend":
        coding, (named,) = Coding.fit(covariates, values), registry.classifiers(f"{task.blender}(scale=none)")
        spread = np.ones(0) if answers is None else _spread(task.evidence(answers))
        targets = [task.kind(truth[:, strand] if truth.ndim > 1 else truth) for strand in task.strands()]
        models = (
            Training([block], target, Guard.of_independent(len(truth))).model(named.classifier)
            for block, target in zip(_blocks(task, coding(values), answers, spread), targets, strict=True)
        )
        return cls(task, coding, tuple(models), task.kind(truth).learnt, spread)

    def __call__(self, values: Matrix, answers: Matrix | None) -> Matrix:
        if not len(values):
            return np.empty((0, len(self.task.names)))
        evidence = np.full((len(values), len(self.task.names)), -np.inf)
        inputs = zip(_blocks(self.task, self.coding(values), answers, self.spread), self.models, strict=True)
        evidence[:, self.learnt] = np.hstack([Rows([block]).predicted(model).scores for block, model in inputs])
        return self.task.answers(evidence)


def _blocks(task: Task, coded: Matrix, answers: Matrix | None, spread: Vector) -> list[Block]:
    evidence = coded[:, :0] if answers is None else task.evidence(answers) / spread
    return [Block(np.hstack([coded, evidence[:, strand]])) for strand in task.strands()]


def _spread(columns: Matrix) -> Vector:
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)

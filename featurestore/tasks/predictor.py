"""All that lies between an image's features and its answer, as frozen dataclasses of arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Texts, Vector
from featurestore.feedback import note
from featurestore.learning.learner import Kept, Model, Projected, Rows
from featurestore.learning.pooling import members, pool_rows
from featurestore.learning.statistics import Block, side_by_side
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Prediction, highest
from featurestore.tasks.covariates import Blend, Covariate, covariate_values, far_off
from featurestore.tasks.task import Calibrator, Task


@dataclass(frozen=True, eq=False)
class Reduced:
    """What a selector makes of some inputs side by side. A number stands for a feature group."""

    reduce: Kept | Projected
    inputs: tuple["int | Reduced", ...]


@dataclass(frozen=True, eq=False)
class Head:
    """The selections and the model of one configuration."""

    inputs: tuple[int | Reduced, ...]
    model: Model
    learnt: Indices
    """The place of each of its outputs among the task's names."""

    def __call__(self, matrices: Mapping[int, Matrix], width: int) -> Prediction:
        def made(each: int | Reduced) -> Matrix:
            return matrices[each] if isinstance(each, int) else each.reduce(side_by_side(list(map(made, each.inputs))))

        return Rows([Block(made(each)) for each in self.inputs]).predicted(self.model).among(self.learnt, width)


@dataclass(frozen=True, eq=False)
class Finish:
    """From a head's scores to answers. Covariates alone have no head, and so nothing to calibrate."""

    calibrator: Calibrator | None
    blend: Blend | None = None
    threshold: float | None = None

    def __call__(self, raw: Prediction, covariates: Matrix) -> Prediction:
        answers = self.calibrator(raw) if self.calibrator else None
        if self.blend:
            return highest(self.blend(covariates, answers))
        return Prediction(raw.labels, np.asarray(answers))


@dataclass(frozen=True, eq=False)
class Predictor:
    """One configuration of a run, fitted on all of its training rows."""

    task: Task
    head: Head | None
    finish: Finish
    covariates: tuple[Covariate, ...] = ()
    pool: str | None = None
    score_by: str = "image"
    """Or `group`, or the column that names the units."""
    positive: str | None = None

    def __call__(
        self, matrices: Mapping[int, Matrix], columns: Mapping[str, Texts], units: Indices
    ) -> tuple[Indices, dict[str, Array]]:
        """The first row of each unit, and the table's columns for the units.

        It takes each feature group's matrix, the cells of any covariates, and a number (m,) for each row's unit.
        """
        (firsts, units), width = members(units), len(self.task.names)
        raw = highest(np.zeros((len(units), width)))
        if self.head and self.pool:
            by_unit = {group: pool_rows(own, units, self.pool) for group, own in matrices.items()}
            raw = self.head(by_unit, width).take(units)
        elif self.head:
            raw = self.head(matrices, width)
        values = covariate_values(self.covariates, columns, len(units))
        for sentence in far_off(self.covariates, values):
            note(sentence)
        answered = self.finish(raw, values)
        if len(firsts) < len(units):
            tally = self.task.by_unit(one_fold(answered, np.zeros(len(units)), units))
            answered = Prediction(tally.predicted[0], tally.scores[0])
        return firsts, answer_columns(self.task, answered, self.positive, self.finish.threshold)


def one_fold(answered: Prediction, truth: Array, units: Indices | None) -> Tally:
    """One configuration's answers, as a tally."""
    rows = np.arange(len(truth))
    return Tally(rows, truth, rows, 0 * rows, 0 * rows, answered.labels[None], answered.scores[None], units)


def answer_columns(
    task: Task, answered: Prediction, positive: str | None, threshold: Array | float | None
) -> dict[str, Array]:
    """The task's own columns and, under `--at`, whether the positive one's probability reaches its threshold."""
    columns = task.columns(answered)
    if positive is None or threshold is None:
        return columns
    return columns | call_columns(answered.scores[:, task.names.index(positive)], threshold)


def call_columns(probabilities: Vector, threshold: Array | float) -> dict[str, Array]:
    return {"threshold": threshold + 0 * probabilities, "called_positive": probabilities >= threshold}

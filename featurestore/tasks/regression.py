"""Each image has a number, such as an age or a grade."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.datasets.numbers import numbers_of
from featurestore.errors import DataError
from featurestore.learning.bootstrap import Difference, Resampling
from featurestore.learning.measures.estimates import NumberMeasure
from featurestore.learning.metrics import FROM_SUMS
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Numbers, Prediction
from featurestore.tables import Table
from featurestore.tasks.scores import Result, Spread, figure, span, title
from featurestore.tasks.task import Calibrator, Task

_MOST_GRADES = 12
_ERRORS = "mae", "rmse", "r2"


@dataclass(frozen=True)
class Unchanged:
    def __call__(self, prediction: Prediction) -> Matrix:
        return prediction.scores


@dataclass(frozen=True)
class Regression(Task):
    key, kind, learner, blender = "regression", Numbers, "ridge", "ridge"
    metrics = tuple(FROM_SUMS)
    brief = "mae", "rmse", "r2", "pearson"
    baseline_metric, probe_metric = "mae", "pearson"
    sections = ("agreement",)

    @classmethod
    def read(cls, parts: Sequence[Dataset], columns: Sequence[str], notes: list[str]) -> tuple[Self, Array]:
        name = columns[0] if columns else "label"
        truth = numbers_of(stacked(parts, "label"), name, gaps=False)
        if not np.ptp(truth[: len(parts[0])]):
            raise DataError(f"{name!r} is {truth[0]:g} in all the chosen rows, so nothing can be learnt.")
        return cls((name,)), truth

    @property
    def subject(self) -> str:
        return f"regression of {self.names[0]}"

    def calibrator(self, held_out: Prediction, truth: Array, for_risks: bool) -> Calibrator:
        return Unchanged()

    def spelt(self, truth: Array) -> Array:
        return truth

    def columns(self, answered: Prediction) -> dict[str, Array]:
        return {"predicted": answered.scores[:, 0]}

    def guess(self, training_truth: Array) -> float | None:
        return float(training_truth.mean())

    def _kinds(self, truth: Array) -> Indices:
        return np.zeros(len(truth), int)

    def measures(self, tally: Tally, resampling: Resampling) -> list[NumberMeasure]:
        return [NumberMeasure(tally, own[:, 0], resampling) for own in tally.scores]

    def metrics_of(self, truth: Array) -> tuple[str, ...]:
        """Kappa is for grades: a few whole numbers."""
        are_grades = not (truth % 1).any() and np.ptp(truth) <= _MOST_GRADES
        return tuple(name for name in self.metrics if are_grades or name != "kappa")

    def details(self, measure: NumberMeasure) -> dict[str, Any]:
        levels = {"folds": measure.tally.folds, "repeats": measure.tally.repeats}
        return {level: Spread.of(measure.by("mae", bins).tolist()) for level, bins in levels.items()}

    def baseline(self, metric: str, measure: NumberMeasure) -> float:
        return _training_mean(measure).score(metric) or 0 if metric in _ERRORS else 0.0

    def guessing(self, metric: str) -> str:
        return "always giving the training mean" if metric in _ERRORS else "guessing"

    def beats_baseline(self, metric: str, measure: NumberMeasure, optimism: float) -> bool:
        """On skewed numbers the median has a lower MAE than the mean, with no look at the images. RMSE shows that."""
        if metric not in _ERRORS:
            return super().beats_baseline(metric, measure, optimism)
        mean = _training_mean(measure)
        pairs = (metric, optimism), ("rmse", 0)
        return all(Difference.of(measure, mean, *each).favours_first for each in pairs)

    def detail_table(self, result: Result) -> Table:
        rows = [
            (title(name), figure(name, result.score(name)), span(own, name)) for name, own in result.intervals.items()
        ]
        return Table(f"{self.names[0]}: {result.name}", ("metric", "score", "95% interval"), rows)


def _training_mean(measure: NumberMeasure) -> NumberMeasure:
    return NumberMeasure(measure.tally, np.asarray(measure.tally.guesses), measure.resampling)

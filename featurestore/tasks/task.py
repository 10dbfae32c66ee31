"""What every task is: how its truth is read, how scores become answers, and how those are measured and shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.datasets.dataset import Dataset
from featurestore.learning.bootstrap import WIDENING, Measure, Resampling
from featurestore.learning.pooling import count_kinds, members, pool_rows
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Prediction, Target
from featurestore.tables import Table
from featurestore.tasks.scores import Result

Calibrator: TypeAlias = Callable[[Prediction], Matrix]
"""From a learner's scores to a task's answers (m, k): probabilities, or numbers. A frozen dataclass of arrays."""


@dataclass(frozen=True)
class Task(ABC):
    names: tuple[str, ...]
    """Of the k classes or findings, or of the one number."""

    key: ClassVar[str]
    """What `--task` calls it."""
    kind: ClassVar[type[Target]]
    learner: ClassVar[str]
    """The default `--clf`."""
    blender: ClassVar[str]
    """The learner that joins covariates to the images' answers."""
    metrics: ClassVar[tuple[str, ...]]
    """The first ranks by default, and is the one whose spread over folds is given."""
    brief: ClassVar[tuple[str, ...]]
    """Those that the terminal and the subgroups show."""
    baseline_metric: ClassVar[str]
    """The one of a result's `baseline`."""
    probe_metric: ClassVar[str]
    """The one in which shortcut probes are held against the winner, unless AUC ranks."""
    sections: ClassVar[tuple[str, ...]]
    """The parts of a report that not every task has."""

    # Truth

    @classmethod
    @abstractmethod
    def read(cls, parts: Sequence[Dataset], columns: Sequence[str], notes: list[str]) -> tuple[Self, Array]:
        """The task that the first part poses, and the truth of all rows. `label` holds what the `columns` say."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What is predicted, as in `3 classes`."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that every fold should learn and test."""
        return ()

    def strata(self, truth: Array) -> Indices:
        """(n,): what folds spread evenly."""
        return self.kind(truth).labels

    def unit_truth(self, truth: Array, units: Indices) -> Array:
        """One for each unit 0, 1, ..., from that of its rows."""
        return pool_rows(truth, units)

    def ticks(self, truth: Array) -> Matrix:
        """(n, k): 1 or 0 for each name that `--positive` can take, or NaN where that is unknown."""
        return np.empty((len(truth), 0))

    def ticks_for(self, name: str, truth: Array) -> Vector:
        """(n,): those of one class or finding."""
        return self.ticks(truth)[:, self.names.index(name)]

    def rarest(self, truth: Array, groups: Indices) -> int | None:
        """The fewest groups that hold, or lack, any one of those."""
        sides = (column == side for column in self.ticks(truth).T for side in (0, 1) if 1 in column)
        return min(filter(None, (count_kinds(groups[rows]) for rows in sides)), default=None)

    # Answers

    @abstractmethod
    def calibrator(self, held_out: Prediction, truth: Array, for_risks: bool) -> Calibrator:
        """From predictions for rows that their models had not seen; there may be none.

        `for_risks`, each probability matters more than that the predicted class be the likeliest.
        """

    def strands(self) -> list[slice]:
        """The answers' columns that belong together. Covariates are joined to each strand on its own."""
        return [slice(None)]

    def evidence(self, answers: Matrix) -> Matrix:
        """The answers on the scale on which the `blender` adds."""
        return answers

    def answers(self, evidence: Matrix) -> Matrix:
        return evidence

    @abstractmethod
    def spelt(self, truth: Array) -> Array:
        """(n,): classes, ticks or numbers as a table shows them."""

    @abstractmethod
    def columns(self, answered: Prediction) -> dict[str, Array]:
        """`predicted`, and any probabilities."""

    # Scores

    def guess(self, training_truth: Array) -> float | None:
        """The baseline's answer in a fold, if it takes it from the training rows."""
        return None

    def scored_truth(self, truth: Array, units: Indices | None, positive: str | None) -> Array:
        """What each row's answer is held against. A unit is of the `positive` class if any of these rows is."""
        if units is None or positive not in self.classes:
            return truth
        place = self.classes.index(positive)
        return np.where(np.isin(units, units[truth == place]), place, truth)

    def by_unit(self, tally: Tally, positive: str | None = None) -> Tally:
        """One entry for each unit in each fold, with its images' mean answer. A tally of images stays as it is."""
        if tally.units is None:
            return tally
        firsts, units = members(tally.folds, tally.units)
        scores = pool_rows(tally.scores.swapaxes(0, 1), units).swapaxes(0, 1)
        return replace(tally.take(firsts), truth=self.unit_truth(tally.truth, units), scores=scores)

    def resampling(self, seed: int, *tallies: Tally) -> Resampling:
        """One for all the tallies, so that a group which they share has the same weights in each."""
        truth, groups = (np.concatenate([getattr(each, name) for each in tallies]) for name in ("truth", "groups"))
        widening = WIDENING if any(np.ptp(each.folds) for each in tallies) else 1
        return Resampling(self._kinds(truth), groups, widening, seed)

    def _kinds(self, truth: Array) -> Indices:
        """The strata (n,) of which a score needs enough groups each."""
        return self.strata(truth)

    @abstractmethod
    def measures(self, tally: Tally, resampling: Resampling) -> Sequence[Measure]:
        """One for each configuration."""

    def metrics_of(self, truth: Array) -> tuple[str, ...]:
        """Those that suit these rows."""
        return self.metrics

    @abstractmethod
    def details(self, measure: Any) -> dict[str, Any]:
        """From one of its `measures`, the fields of a `Result` beyond the metrics."""

    @abstractmethod
    def baseline(self, metric: str, measure: Any) -> float:
        """The score that takes no look at the images."""

    @abstractmethod
    def guessing(self, metric: str) -> str:
        """How that is had, as in `always naming the commonest class`."""

    def beats_baseline(self, metric: str, measure: Any, optimism: float) -> bool:
        return bool(measure.interval(metric, optimism)[0] > self.baseline(metric, measure))

    @abstractmethod
    def detail_table(self, result: Result) -> Table: ...

    def _probabilities(self, answers: Matrix) -> dict[str, Array]:
        return {f"score_{name}": column for name, column in zip(self.names, answers.T, strict=True)}

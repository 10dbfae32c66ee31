"""Each image is of one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from shlex import quote
from typing import Any, Self

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Vector
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.errors import DataError, unknown
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Difference, Resampling
from featurestore.learning.calibration import Calibration, Risks
from featurestore.learning.measures.classes import ClassMeasure, TrueClasses
from featurestore.learning.pooling import members, pool_rows
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Classes, Prediction, softmax
from featurestore.tables import Cell, Table
from featurestore.tasks.scores import Result, Spread, figure, title
from featurestore.tasks.task import Calibrator, Task

MANY_CLASSES = 50
"""Past so many, tables and figures put the weakest classes first, and large runs are abridged."""


@dataclass(frozen=True)
class Classification(Task):
    key, kind, learner, blender = "class", Classes, "lda", "logreg"
    metrics = (*metrics.FROM_COUNTS, "auc")
    brief = "accuracy", "balanced_accuracy", "macro_f1", "auc"
    baseline_metric, probe_metric = "accuracy", "balanced_accuracy"
    sections = "confusion", "roc"

    @classmethod
    def read(cls, parts: Sequence[Dataset], columns: Sequence[str], notes: list[str]) -> tuple[Self, Array]:
        own, classes = parts[0].name, tuple(sorted(set(parts[0]["label"])))
        if len(classes) < 2:
            raise DataError(
                f"The chosen rows of {own!r} have one class, {classes[0]!r}, and it takes two. "
                "Loosen --where or --relabel, or add the images in class folders or with --labels TABLE."
            )
        if label := min(set(parts[-1]["label"] if parts[1:] else ()) - set(classes), default=""):
            drop = f"{columns[0] if columns else 'label'}!={label}"
            raise DataError(
                f"{parts[-1].name!r} has a class that {own!r} lacks. {unknown('class', label, classes)}\n"
                f"Match it with --relabel {quote(label + '=CLASS')} or drop it with --where {quote(drop)}."
            )
        places = {label: place for place, label in enumerate(classes)}
        return cls(classes), np.fromiter(map(places.__getitem__, stacked(parts, "label")), int)

    @property
    def subject(self) -> str:
        return f"{len(self.names)} classes"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names

    def strata(self, truth: Array) -> Indices:
        return truth

    def unit_truth(self, truth: Array, units: Indices) -> Array:
        highest, lowest = pool_rows(truth, units, "max"), -pool_rows(-truth, units, "max")
        if mixed := int((highest != lowest).sum()):
            raise DataError(
                f"{mixed:,} of the {len(highest):,} units have images of several classes, so --pool has no one class "
                "to learn for them. Add a table with a row for each, or --target a column that describes them whole."
            )
        return highest

    def ticks(self, truth: Array) -> Matrix:
        return np.asarray(truth[:, None] == np.arange(len(self.names)), np.float32)

    def ticks_for(self, name: str, truth: Array) -> Vector:
        return np.asarray(truth == self.names.index(name), np.float32)

    def rarest(self, truth: Array, groups: Indices) -> int | None:
        counts = np.bincount(truth[members(groups * len(self.names) + truth)[0]])
        return int(counts[counts > 0].min())

    def calibrator(self, held_out: Prediction, truth: Array, for_risks: bool) -> Calibrator:
        return (Risks if for_risks else Calibration).fit(held_out, truth)

    def evidence(self, answers: Matrix) -> Matrix:
        logs = np.log(np.maximum(answers, 1e-9))
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def answers(self, evidence: Matrix) -> Matrix:
        return softmax(evidence)

    def spelt(self, truth: Array) -> Array:
        return np.asarray(np.array(self.names, object)[truth])

    def columns(self, answered: Prediction) -> dict[str, Array]:
        return {"predicted": self.spelt(answered.labels)} | self._probabilities(answered.scores)

    def by_unit(self, tally: Tally, positive: str | None = None) -> Tally:
        """A unit's answer is its images' majority, a tie going by their mean score. It counts once for each class.

        All its images answer each time, since picking them by their classes would give the answer away.
        """
        if tally.units is None:
            return tally
        leaders, units = members(tally.folds, tally.units)
        tally = replace(tally, truth=self.scored_truth(tally.truth, units, positive))
        scores = pool_rows(tally.scores.swapaxes(0, 1), units).swapaxes(0, 1)
        votes = np.zeros(scores.shape)
        np.add.at(votes, (np.arange(len(votes))[:, None], units, tally.places_of(tally.predicted)), 1)
        elected = np.where(votes == votes.max(axis=2, keepdims=True), scores, -np.inf).argmax(axis=2)
        predicted = tally.take(leaders).classes_at(elected)
        firsts = members(units, tally.truth.astype(int))[0]
        return replace(tally.take(firsts), predicted=predicted[:, units[firsts]], scores=scores[:, units[firsts]])

    def measures(self, tally: Tally, resampling: Resampling) -> list[ClassMeasure]:
        true = TrueClasses(tally, resampling, len(self.names))
        return [ClassMeasure(true, predicted, place) for place, predicted in enumerate(tally.predicted)]

    def details(self, measure: ClassMeasure) -> dict[str, Any]:
        tally, areas = measure.tally, measure.ranking.areas
        tested, count = np.flatnonzero(np.bincount(tally.truth)).tolist(), len(self.names)
        scores = {name: values.mean(axis=0) for name, values in metrics.per_class(measure.by_repeat).items()}
        return {
            "per_class": {
                self.names[c]: {k: float(v[c]) for k, v in scores.items()} | {"auc": areas.get(c)} for c in tested
            },
            "class_means": {k: float(v[tested].mean()) for k, v in scores.items()} | {"auc": measure.score("auc")},
            "confusion": metrics.confusion(tally.truth, measure.predicted, count).tolist(),
            "folds": Spread.of(metrics.accuracy(measure.counts(tally.folds)).tolist()),
            "repeats": Spread.of(metrics.accuracy(measure.by_repeat).tolist()),
        }

    def baseline(self, metric: str, measure: ClassMeasure) -> float:
        return metrics.chance(metric, measure.tally.truth)

    def guessing(self, metric: str) -> str:
        return "always naming the commonest class" if metric == "accuracy" else "guessing"

    def beats_baseline(self, metric: str, measure: ClassMeasure, optimism: float) -> bool:
        """Where one class is most of the rows, the winner mostly names it too, and pairing shows a smaller lead."""
        labels = measure.tally.truth
        commonest = ClassMeasure(measure.true, np.full_like(labels, np.bincount(labels).argmax()), 0)
        return super().beats_baseline(metric, measure, optimism) or (
            metric == "accuracy" and Difference.of(measure, commonest, metric, optimism).favours_first
        )

    def detail_table(self, result: Result) -> Table:
        lines, name = [*result.per_class.items(), ("mean", result.class_means)], "By class"
        if len(result.per_class) > MANY_CLASSES:
            lines, name = (
                [lines[-1], *sorted(lines[:-1], key=lambda line: line[1]["f1"] or 0)],
                "By class, lowest F1 first",
            )
        rows: list[tuple[Cell, ...]] = [(label, *map(figure, scores, scores.values())) for label, scores in lines]
        return Table(f"{name}: {result.name}", ("class", *map(title, result.class_means)), rows)

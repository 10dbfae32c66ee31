"""Each image has any number of findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np

from featurestore.arrays import Array, Indices, Matrix, Texts
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.datasets.findings import NO_FINDING, SEPARATOR, findings_in
from featurestore.datasets.numbers import are_unknown, number_in
from featurestore.errors import DataError
from featurestore.learning.bootstrap import Resampling
from featurestore.learning.calibration import Platt, log_odds
from featurestore.learning.measures.detection import Cases, Detection, MeanOverFindings
from featurestore.learning.pooling import pool_rows
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Prediction, Ticks, sigmoid
from featurestore.tables import Cell, Table
from featurestore.tasks.scores import Result, Spread, figure, measured, span
from featurestore.tasks.task import Calibrator, Task
from featurestore.wording import counted, examples

MAX_FINDINGS = 500
_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_NOTHING = {NO_FINDING, "no finding", "no findings", "no_finding"}


@dataclass(frozen=True)
class Multilabel(Task):
    key, kind, learner, blender = "multilabel", Ticks, "lda", "logreg"
    metrics = brief = ("auc", "average_precision")
    baseline_metric, probe_metric = "average_precision", "auc"
    sections = ("roc",)

    @classmethod
    def read(cls, parts: Sequence[Dataset], columns: Sequence[str], notes: list[str]) -> tuple[Self, Array]:
        if columns and (columns[1:] or holds_ticks(parts[0][columns[0]])):
            names, ticks = list(columns), np.vstack([ticks_of(part, columns) for part in parts])
        else:
            names, ticks = _of_labels(stacked(parts, "label"))
        own = ticks[: len(parts[0])]
        usable = np.minimum((own == 0).sum(axis=0), (own == 1).sum(axis=0)) > 1
        if not usable.any():
            raise DataError(
                f"No finding of {examples(names)} is present on two images and absent from two. A blank cell counts "
                "as unknown, so write 0 where a finding is absent."
            )
        if rare := [name for name, kept in zip(names, usable, strict=True) if not kept]:
            notes.append(f"Left out, as under two images have it or lack it: {examples(rare, 10)}.")
        if gaps := int(np.isnan(ticks[:, usable]).sum()):
            notes.append(f"{counted(gaps, 'unknown cell')} each leave an image out of one finding.")
        return cls(tuple(name for name in names if name not in rare)), ticks[:, usable]

    @property
    def subject(self) -> str:
        return counted(len(self.names), "finding")

    def unit_truth(self, truth: Array, units: Indices) -> Array:
        """A unit has a finding if any of its images does, and lacks it if all do."""
        most = pool_rows(np.nan_to_num(truth, nan=0.5), units, "max")
        return np.where(most == 0.5, np.nan, most)

    def ticks(self, truth: Array) -> Matrix:
        return truth

    def calibrator(self, held_out: Prediction, truth: Array, for_risks: bool) -> Calibrator:
        return Platt.fit(held_out.scores, truth)

    def strands(self) -> list[slice]:
        return [slice(place, place + 1) for place in range(len(self.names))]

    def evidence(self, answers: Matrix) -> Matrix:
        return log_odds(answers)

    def answers(self, evidence: Matrix) -> Matrix:
        return sigmoid(evidence)

    def spelt(self, truth: Array) -> Array:
        return spell_ticks(self.names, truth)

    def columns(self, answered: Prediction) -> dict[str, Array]:
        return {"predicted": self.spelt(answered.scores >= 0.5)} | self._probabilities(answered.scores)

    def measures(self, tally: Tally, resampling: Resampling) -> list[MeanOverFindings]:
        cases = [Cases(tally, column, resampling) for column in tally.truth.T]
        return [MeanOverFindings(list(map(Detection, cases, own.T))) for own in tally.scores]

    def details(self, measure: MeanOverFindings) -> dict[str, Any]:
        scores, intervals = {}, {}
        for name, each in zip(self.names, measure.findings, strict=True):
            own, counts = measured(each, self.metrics), each.cases.counts
            counts = {"prevalence": counts["positives"] / max(sum(counts.values()), 1), **counts}
            scores[name], intervals[name] = {key: own.get(key) for key in self.metrics} | counts, own["intervals"]
        return {
            "per_class": scores,
            "class_intervals": intervals,
            "class_means": {name: measure.score(name) for name in self.metrics},
            "folds": _spread(measure, "folds"),
            "repeats": _spread(measure, "repeats"),
        }

    def baseline(self, metric: str, measure: MeanOverFindings) -> float:
        return 0.5 if metric == "auc" else fmean([each.cases.positive.mean() for each in measure.measured] or [0])

    def guessing(self, metric: str) -> str:
        return "giving every image the findings' prevalence"

    def detail_table(self, result: Result) -> Table:
        rows: list[list[Cell]] = []
        for name, scores in result.per_class.items():
            rows.append([name, int(scores["positives"] or 0), figure("prevalence", scores["prevalence"])])
            for metric in self.metrics:
                rows[-1] += [scores[metric], span(result.class_intervals[name].get(metric), metric)]
        columns = "finding", "positives", "prevalence", "AUC", "AUC interval", "average precision", "its interval"
        return Table(f"By finding: {result.name}", columns, rows, "Intervals are 95%.")


def holds_ticks(cells: Texts) -> bool:
    return all(_tick(cell) in (0, 1, -1) for cell in set(cells[~are_unknown(cells)]))


def ticks_of(dataset: Dataset, columns: Sequence[str]) -> Matrix:
    """(n, k): 1, 0, or NaN for an unknown cell. Any -1 that is left is a no."""
    ticks = np.empty((len(dataset), len(columns)))
    for place, column in enumerate(columns):
        cells = dataset[column]
        numbers = {cell: _tick(cell) for cell in set(cells[~are_unknown(cells)])}
        if strays := sorted(cell for cell, number in numbers.items() if number not in (0, 1, -1)):
            raise DataError(
                f"Several --target columns are findings, which hold 1, 0, or -1 or a blank where that is unknown. "
                f"But {column!r} has {strays[0]!r}. Evaluate a column of classes or numbers on its own."
            )
        ticks[:, place] = [numbers.get(cell, np.nan) for cell in cells]
    return np.maximum(ticks, 0)


def spell_ticks(names: Sequence[str], ticks: Array) -> Texts:
    """`A|B?` for a row that has A, and may have B. A row of which nothing is known has no label."""

    def label(row: Array) -> str:
        found = [name + "?" * (tick != 2) for name, tick in zip(names, row.tolist(), strict=True) if tick]
        return "" if (row == 1).all() else SEPARATOR.join(found) or NO_FINDING

    kinds, rows = np.unique(np.nan_to_num(2.0 * ticks, nan=1).astype(np.uint8), return_inverse=True, axis=0)
    return np.asarray(np.array(list(map(label, kinds)), object)[rows])


def _tick(cell: str) -> float:
    return _WORDS.get(cell.lower(), number_in(cell))


def _of_labels(labels: Texts) -> tuple[list[str], Matrix]:
    kinds, rows = np.unique(labels, return_inverse=True)
    found = [{each for each in findings_in(label) if each.lower() not in _NOTHING} for label in kinds]
    if len(names := sorted(set().union(*found))) > MAX_FINDINGS:
        raise DataError(
            f"The labels hold {len(names):,} findings, and the limit is {MAX_FINDINGS}. Merge some with --relabel."
        )
    return names, np.array([[name in own for name in names] for own in found], float)[rows]


def _spread(measure: MeanOverFindings, level: str) -> Spread:
    """The mean AUC in each fold or repeat that tests some finding on both sides."""
    size = 1 + max(getattr(each.cases, level).max() for each in measure.measured)
    wins, pairs = np.zeros((2, len(measure.measured), size))
    for place, each in enumerate(measure.measured):
        bins = getattr(each.cases, level)
        wins[place], pairs[place] = np.bincount(bins, each.wins, size), np.bincount(bins, each.cases.rivals, size)
    means = (wins / np.maximum(pairs, 1)).sum(axis=0) / np.maximum((pairs > 0).sum(axis=0), 1)
    return Spread.of(means[pairs.any(axis=0)].tolist())

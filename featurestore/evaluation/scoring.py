"""From out-of-fold predictions to ranked results, with intervals and the corrected winner."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from featurestore.arrays import Indices
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.numbers import categories
from featurestore.errors import DataError
from featurestore.evaluation.results import Gain, Winner
from featurestore.learning.bootstrap import Contest, Difference, Interval
from featurestore.learning.measures.detection import Focused
from featurestore.learning.metrics import METRICS
from featurestore.learning.pooling import count_kinds
from featurestore.learning.tally import Tally
from featurestore.tasks.diagnosis import detections, diagnoses
from featurestore.tasks.scores import Result, Slice, measured, title
from featurestore.tasks.task import Task

REVISION = 2
"""Stored with each run, so that its report describes the method that scored it."""


class Scoring:
    """The measures of a tally's configurations, which are known by their places in it."""

    def __init__(
        self,
        task: Task,
        tally: Tally,
        metric: str,
        seed: int,
        positive: str | None = None,
        beside: Sequence[Tally] = (),
    ) -> None:
        """Scorings that have the same tallies `beside` them are paired."""
        self.task, self.tally, self.metric, self.positive = task, tally, metric, positive
        self.resampling = task.resampling(seed, *beside or [tally])
        self.measures = self._wholes = task.measures(tally, self.resampling)
        if positive:
            sought = detections(task, tally, positive, self.resampling, at=False)
            self.measures = list(map(Focused, self._wholes, sought))

    def baseline(self, metric: str) -> float:
        if isinstance(measure := self.measures[0], Focused) and metric == "average_precision":
            return float(measure.detection.cases.positive.sum() / max(len(measure.detection.cases.positive), 1))
        return self.task.baseline(metric, self._wholes[0])

    def beats_baseline(self, place: int, optimism: float) -> bool:
        if self.positive and self.metric in Focused.METRICS:
            return self.measures[place].interval(self.metric, optimism)[0] > self.baseline(self.metric)
        return self.task.beats_baseline(self.metric, self._wholes[place], optimism)

    def ranked(self, places: Sequence[int] = ()) -> list[int]:
        """From best to worst, of some or else of all."""
        scores = {place: self.measures[place].score(self.metric) for place in places or range(len(self.measures))}
        if None in scores.values():
            raise DataError(f"The test rows are too alike to measure {title(self.metric)}. Choose another --cv.")
        return sorted(scores, key=lambda place: -METRICS[self.metric].sign * (scores[place] or 0))

    def results(self, facts: Sequence[dict[str, Any]], slices: Mapping[str, Tally] = {}) -> list[Result]:
        """Best first. `facts` holds each configuration's fields that are not scores, and `slices` those of `--by`."""
        scores, order = self._scores(self.task.metrics_of(self.tally.truth)), self.ranked()
        sliced = {value: self._slices(part) for value, part in slices.items()}
        results: list[Result] = []
        for place in order:
            measure, behind = self.measures[place], (0.0, 0.0)
            if results:
                pair = (self.measures[order[0]], measure)[:: METRICS[self.metric].sign]
                behind = Difference.of(pair[0], pair[1], self.metric).interval
            fields = facts[place] | scores[place] | self.task.details(self._wholes[place])
            by = {value: own[place] for value, own in sliced.items()}
            results.append(Result(**fields, behind_winner=behind, tied_with_winner=behind[0] <= 0, by=by))
        return results

    def winner(self, best: Result) -> Winner:
        place, tally = self.ranked()[0], self.tally
        contest = Contest(self.measures, self.metric)
        expected = contest.expected(self.metric)
        optimism = abs(best.score(self.metric) - expected)
        return Winner(
            *(best.features, best.select, best.clf, best.accuracy),
            None if best.accuracy is None else contest.expected("accuracy"),
            *(self.metric, expected, self.measures[place].interval(self.metric, optimism)),
            baseline=self.baseline(self.metric),
            beats_baseline=self.beats_baseline(place, optimism),
            groups=count_kinds(tally.groups),
            rarest_class_groups=self.task.rarest(tally.truth, tally.groups),
        )

    def corrected(self, places: Sequence[int]) -> tuple[float, Interval]:
        """What to expect of picking the best of only some configurations."""
        best = self.measures[self.ranked(places)[0]]
        expected = Contest([self.measures[place] for place in places], self.metric).expected(self.metric)
        return expected, best.interval(self.metric, abs((best.score(self.metric) or 0) - expected))

    def gain(self, name: str, both: int, rivals: Sequence[int], covariates: int, images: int) -> Gain:
        """Of the configuration that has `both`, and was picked among `rivals`. Its images were picked with it."""
        measure = self.measures[both]
        optimism = abs((measure.score(self.metric) or 0) - self.corrected(rivals)[0])
        over_covariates = Difference.of(measure, self.measures[covariates], self.metric, optimism)
        return Gain(name, over_covariates, Difference.of(measure, self.measures[images], self.metric))

    def _scores(self, metrics: Sequence[str]) -> list[dict[str, Any]]:
        """For each configuration, the fields of `Scores`."""
        task, found = self.task, [measured(each, metrics) for each in self.measures]
        baseline = self.baseline(task.baseline_metric)
        for own in found:
            own |= {"accuracy_interval": own["intervals"].get("accuracy"), "baseline": baseline}
        for field, at in ("diagnosis", False), ("operating_point", True):
            if self.positive and (self.tally.thresholds is not None or not at):
                each = diagnoses(task, self.tally, self.positive, self.resampling, at)
                found = [own | {field: diagnosis} for own, diagnosis in zip(found, each, strict=True)]
        return found

    def _slices(self, part: Tally) -> list[Slice]:
        counts: dict[str, Any] = {"images": count_kinds(part.rows), "groups": count_kinds(part.groups)}
        scoring = Scoring(self.task, part, self.metric, self.resampling.seed, self.positive)
        return [Slice(**counts, **each) for each in scoring._scores([self.metric, *self.task.brief])]


def subgroups(images: Tally, rows: Dataset, column: str) -> dict[str, Indices]:
    """The entries of each value or bin of a column of the run's `rows`."""
    cells, kinds = categories(rows, column, quarters=True)
    numbers = {kind: number for number, kind in enumerate(kinds)}
    found = np.array([numbers[cell] for cell in cells])[images.rows]
    return {kind: own for kind, number in numbers.items() if len(own := np.flatnonzero(found == number))}

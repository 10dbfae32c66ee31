"""`--positive` and `--at`: one class or finding against the rest, and the threshold at which it is called."""

import re
from dataclasses import dataclass
from math import ceil

import numpy as np

from featurestore.arrays import Mask, Vector
from featurestore.errors import DataError, UsageError
from featurestore.learning.bootstrap import Resampling
from featurestore.learning.measures.detection import OF_CALLS, OF_SCORES, Cases, Detection
from featurestore.learning.tally import Tally
from featurestore.tasks.scores import Diagnosis, measured
from featurestore.tasks.task import Task


@dataclass(frozen=True)
class Demand:
    """A parsed `--at`."""

    metric: str
    level: float

    @classmethod
    def parse(cls, text: str) -> "Demand":
        found = re.fullmatch(r"\s*(sensitivity|specificity)\s*=\s*(\d*\.?\d+)\s*(%?)\s*", text.lower())
        if not (found and 0 < (level := float(found[2]) / (100 if found[3] else 1)) < 1):
            raise UsageError(f"--at takes specificity=0.9 or sensitivity=0.9, between 0 and 1; not {text!r}.")
        return cls(found[1], level)

    @property
    def side(self) -> int:
        """The tick of the rows that it concerns."""
        return int(self.metric == "sensitivity")

    @property
    def side_name(self) -> str:
        return "positive" if self.side else "negative"

    def threshold(self, ticks: Vector, probabilities: Vector) -> float:
        """The least demanding one that new rows can be expected to meet the level at, halfway to the next score."""
        sign, side = 1 - 2 * self.side, self.side
        scores = sign * probabilities
        if not len(own := np.sort(scores[ticks == side])):
            raise DataError(f"The training rows have no {self.side_name} one to set the threshold on.")
        last = own[min(ceil(self.level * (len(own) + 1) - 1e-9), len(own)) - 1]
        beyond = min(scores[scores > last], default=last + 2e-9)
        return float(sign * (last + beyond) / 2)


def detections(task: Task, tally: Tally, positive: str, resampling: Resampling, at: bool) -> list[Detection]:
    """For each configuration, with the calls made `at` its thresholds or else by its own predictions."""
    place = task.names.index(positive)
    cases, probabilities = Cases(tally, task.ticks_for(positive, tally.truth), resampling), tally.scores_of(place)
    calls: Mask = tally.predicted == place if task.classes else probabilities >= 0.5
    if at:
        calls = probabilities >= np.asarray(tally.thresholds)
    return [Detection(cases, *own) for own in zip(probabilities, calls, strict=True)]


def diagnoses(task: Task, tally: Tally, positive: str, resampling: Resampling, at: bool) -> list[Diagnosis]:
    found, firsts = [], np.unique(tally.folds, return_index=True)[1]
    for place, each in enumerate(detections(task, tally, positive, resampling, at)):
        threshold = float(np.asarray(tally.thresholds)[place, firsts].mean()) if at else None
        scores = measured(each, (*OF_CALLS, *OF_SCORES))
        scores["calls"] = each.calls
        found.append(Diagnosis(positive=positive, threshold=threshold, **each.cases.counts, **scores))
    return found

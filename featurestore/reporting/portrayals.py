"""What a report says and shows differently for each task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Texts, Vector
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.numbers import categories, without_edges
from featurestore.evaluation.results import Findings
from featurestore.learning.tally import Tally
from featurestore.reporting import prose
from featurestore.reporting.characteristics import Characteristic, Kinds, Measurement, Presence
from featurestore.tables import Cell, Quantity
from featurestore.tasks.classification import MANY_CLASSES, Classification
from featurestore.tasks.diagnosis import Demand
from featurestore.tasks.multilabel import Multilabel
from featurestore.tasks.regression import Regression
from featurestore.tasks.scores import title
from featurestore.wording import counted

_MOST_NAMED, _MOST_STRATA = 14, 7


class Faults(NamedTuple):
    """For each entry (e,) of one configuration."""

    sizes: Vector
    """Negative for one that is right."""
    truths: Sequence[Cell]
    answers: Sequence[Cell]


@dataclass(frozen=True)
class Portrayal(ABC):
    findings: Findings

    fault_words: ClassVar[tuple[str, str, str]]
    """The title of the worst predictions, the name of their size, and what that means."""
    pooled_truth: ClassVar[str] = ""
    scored_unit: ClassVar[str]
    """Both are sentences about a `{unit}`."""
    resampling: ClassVar[str] = "with a prior worth one {unit}"

    @property
    @abstractmethod
    def aim(self) -> str:
        """What was predicted, as a noun phrase."""

    @property
    def calibration(self) -> str:
        """What turns scores into probabilities, if there are any."""
        return "Platt scaling"

    @abstractmethod
    def strata(self, truth: Array) -> tuple[Indices, Sequence[str]]:
        """A few kinds to colour the rows (n,) by, and their names."""

    @abstractmethod
    def faults(self, tally: Tally) -> Faults:
        """Of its first configuration."""

    @abstractmethod
    def target(self, truth: Array) -> Characteristic:
        """For the table of the cohort."""

    def averages(self, metric: str) -> bool:
        """Whether a metric is a mean over classes or findings, though its title does not say so."""
        return False

    def title(self, metric: str) -> str:
        return "mean " * self.averages(metric) + title(metric)

    @property
    def sought(self) -> str:
        """The positive class or finding."""
        return str(self.findings.request.positive)

    @property
    def demand(self) -> str:
        """Any `--at`, as in `90% specificity`."""
        at = self.findings.request.at
        return f"{100 * Demand.parse(at).level:g}% {Demand.parse(at).metric}" if at else ""

    def _listed(self, noun: str) -> str:
        names = self.findings.classes
        return counted(len(names), noun) + f" ({prose.series(names)})" * (len(names) <= _MOST_NAMED)


class OfClasses(Portrayal):
    fault_words = (
        "Most confident mistakes",
        "lead",
        "The lead is the predicted class's score less the true class's.",
    )
    scored_unit = (
        "Each {unit} was scored by the majority vote and the mean score of all its images, once for each class "
        "that it was of."
    )

    @property
    def _column(self) -> str:
        return without_edges(self.findings.request.target[0]) if self.findings.request.target else ""

    @property
    def aim(self) -> str:
        return f"one of {self._listed('class')}" + f" of {self._column}" * bool(self._column)

    @property
    def calibration(self) -> str:
        request = self.findings.request
        return super().calibration if request.positive or request.covariates else "temperature scaling for each class"

    @property
    def sought(self) -> str:
        return f"{self._column} = {super().sought}" if self._column else super().sought

    def averages(self, metric: str) -> bool:
        return not self.findings.request.positive and metric == "auc" and len(self.findings.classes) > 2

    def strata(self, truth: Array) -> tuple[Indices, Sequence[str]]:
        names = self.findings.classes
        return _commonest(self.findings.task.spelt(truth)) if len(names) > MANY_CLASSES else (truth, names)

    def faults(self, tally: Tally) -> Faults:
        truth, predicted, spelt = tally.truth, tally.predicted[0], self.findings.task.spelt
        leads = np.where(predicted == truth, -1, np.abs(tally.scores_of(predicted) - tally.scores_of(truth))[0])
        return Faults(leads, spelt(truth).tolist(), spelt(predicted).tolist())

    def target(self, truth: Array) -> Characteristic:
        return Kinds(self._column or "class", truth * 1.0, self.findings.classes)


class OfFindings(Portrayal):
    fault_words = (
        "Most confident mistakes",
        "gap",
        "The gap is the largest between a finding's probability and its truth. A finding is predicted from 0.5 up.",
    )
    pooled_truth = "Each {unit} had a finding if any of its images did."
    scored_unit = "Each {unit} was scored once, by the mean probabilities of its images."

    @property
    def aim(self) -> str:
        return f"the presence of {self._listed('finding')}, each against its absence wherever that was known"

    def averages(self, metric: str) -> bool:
        return not self.findings.request.positive and True

    def strata(self, truth: Array) -> tuple[Indices, Sequence[str]]:
        return _commonest(self.findings.task.spelt(truth))

    def faults(self, tally: Tally) -> Faults:
        truth, scores = tally.truth, tally.scores[0]
        gaps, spelt = np.nan_to_num(np.abs(scores - truth)).max(axis=1), self.findings.task.spelt
        return Faults(np.where(gaps > 0.5, gaps, -1), spelt(truth).tolist(), spelt(scores >= 0.5).tolist())

    def target(self, truth: Array) -> Characteristic:
        return Presence(self.findings.classes, truth)


class OfNumbers(Portrayal):
    fault_words = "Largest errors", "error", "The error is the distance between the two."
    pooled_truth = "The true value of each {unit} was the mean over its images."
    scored_unit = "Each {unit} was scored once, by the mean prediction for its images."
    resampling = "widened by Student's t for the number of {unit}s"

    @property
    def aim(self) -> str:
        return f"the value of {self.findings.classes[0]}"

    @property
    def calibration(self) -> str:
        return ""

    def strata(self, truth: Array) -> tuple[Indices, Sequence[str]]:
        cells, kinds = categories(Dataset("", {"x": np.array([f"{each:g}" for each in truth], object)}), "x", True)
        return _places(cells, kinds), [f"{self.findings.classes[0]} {kind}" for kind in kinds]

    def faults(self, tally: Tally) -> Faults:
        truth, scores = tally.truth, tally.scores[0]
        errors = np.abs(scores[:, 0] - truth)
        return Faults(np.where(errors > 0, errors, -1), list(map(Quantity, truth)), list(map(Quantity, scores[:, 0])))

    def target(self, truth: Array) -> Characteristic:
        return Measurement(self.findings.classes[0], truth)


PORTRAYALS: dict[str, type[Portrayal]] = {
    Classification.key: OfClasses,
    Multilabel.key: OfFindings,
    Regression.key: OfNumbers,
}


def _commonest(labels: Texts) -> tuple[Indices, Sequence[str]]:
    """Strata of the commonest labels, and one of all the rest."""
    names = [name for name, _ in Counter(labels).most_common(_MOST_STRATA)]
    places = _places(labels, names)
    return places, [*(name or "unknown" for name in names), "any other"][: places.max() + 1]


def _places(cells: Texts, names: Sequence[str]) -> Indices:
    """Each cell's place among the names, or one past them."""
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(cell, len(names)) for cell in cells])

"""What a run found, as it is stored and as `--json` prints it."""

from dataclasses import dataclass, field
from typing import Any

from featurestore.auditing.shortcuts import Shortcut
from featurestore.cohorts.cohort import Flow
from featurestore.cohorts.units import GROUP
from featurestore.learning.bootstrap import Difference, Interval
from featurestore.requests import EvaluateRequest
from featurestore.tasks.posing import TASKS
from featurestore.tasks.scores import Result
from featurestore.tasks.task import Task


@dataclass(frozen=True)
class Winner:
    """The best configuration, and what to expect of picking the best in this way."""

    features: str
    select: str
    clf: str
    accuracy: float | None
    corrected_accuracy: float | None
    """Both are None unless classes are predicted."""
    metric: str
    corrected: float
    corrected_interval: Interval
    baseline: float | None = None
    """The ranking metric without skill. This field and those below are None in runs of `scoring` 1."""
    beats_baseline: bool | None = None
    """Whether the corrected 95% interval is clear of it, or that of the paired difference clear of 0."""
    groups: int | None = None
    """The number of independent groups that were scored."""
    rarest_class_groups: int | None = None
    """The fewest of them that hold any one scored class."""


@dataclass(frozen=True)
class Gain:
    """What the best configuration that has both images and covariates gains on each alone, less its luck."""

    configuration: str
    over_covariates: Difference
    over_images: Difference


@dataclass(frozen=True)
class Failure:
    configuration: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    endorsed: bool
    """Whether the winner beats the baseline, and no check speaks against reporting its corrected score."""
    doubts: list[str]
    """What speaks against it, as clauses."""
    sentences: list[str]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What `evaluate --json` prints and `run.json` holds."""

    run: str
    results: list[Result]
    winner: Winner | None
    """None where every configuration failed."""
    failures: list[Failure]
    classes: tuple[str, ...]
    """Or the findings, or the name of the number."""
    images: int
    left_out: int
    """Test images that had a twin or a patient in training."""
    grouping: str
    notes: list[str]
    request: EvaluateRequest
    """With its defaults filled in, and its datasets named with their versions."""
    groups: dict[str, str]
    """Each feature group's full name, by the name that the results use."""
    versions: dict[str, str]
    created: str
    seconds: float
    scoring: int = 1
    """The revision of the method. In 1, intervals were a plain bootstrap's, and AUC pooled a repeat's folds."""
    trained: int = 0
    """The images that some fold trained on. Runs of `scoring` 1 have neither this field nor those below."""
    scored: int = 0
    """The images that were scored, or the units of `score_by`."""
    shortcuts: list[Shortcut] = field(default_factory=list)
    tried_before: int = 0
    """Other configurations that earlier runs scored on this dataset."""
    verdict: Verdict | None = None
    gain: Gain | None = None
    """Under `covariates`."""
    development: list[Result] = field(default_factory=list)
    """Where an external test had several configurations to pick from, their scores in folds of its training rows."""
    flows: tuple[Flow, ...] = ()
    patients: bool = False
    """Whether every image's patient is known."""
    calibrated: bool = True
    """False where no row was left to calibrate on."""
    recipes: dict[str, Any] = field(default_factory=dict)
    """How to build each classifier that was given as an object, by its name; None where that cannot be told."""

    @property
    def task(self) -> Task:
        return TASKS[self.request.task or "class"](self.classes)

    @property
    def metric(self) -> str:
        """The one that ranks the results."""
        return str(self.request.rank_by)

    @property
    def unit(self) -> str:
        """What is scored: `image`, `patient`, `group`, or the name of a column."""
        return "patient" if self.request.score_by == GROUP and self.patients else self.request.score_by

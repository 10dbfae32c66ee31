"""The scores of a run, as they are stored and as `--json` prints them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from featurestore.auditing.shortcuts import Shortcut
from featurestore.learning.bootstrap import Interval
from featurestore.requests import EvaluateRequest


@dataclass(frozen=True)
class Spread:
    """Accuracy over folds or over repeats."""

    mean: float
    deviation: float
    lowest: float
    highest: float
    values: tuple[float, ...]

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(fmean(values), stdev(values) if len(values) > 1 else 0.0, min(values), max(values), tuple(values))


@dataclass(frozen=True)
class Slice:
    """The score on the rows that have one value in the `--by` column."""

    images: int
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    baseline: float


@dataclass(frozen=True, kw_only=True)
class Result:
    """One configuration's scores: each is taken over a repeat's pooled folds, then averaged over the repeats."""

    features: str
    select: str
    clf: str
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    g_mean: float
    mcc: float
    auc: float | None
    """Over all pairs that share a fold. None where no fold tests two classes."""
    accuracy_interval: Interval
    intervals: dict[str, Interval]
    """For every metric that was measured."""
    baseline: float
    """The accuracy of always naming the commonest class."""
    behind_winner: Interval
    """Of the paired difference in the ranking metric."""
    tied_with_winner: bool
    per_class: dict[str, dict[str, float | None]]
    class_means: dict[str, float | None]
    confusion: list[list[int]]
    folds: Spread
    repeats: Spread
    by: dict[str, Slice]
    chosen: tuple[tuple[str, ...], ...]
    """By fold, the members that a vote or a tuning chose."""
    columns: float
    seconds: float

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.features, self.select, self.clf]))

    def score(self, metric: str) -> float:
        return float(getattr(self, metric))


@dataclass(frozen=True)
class Winner:
    """The best configuration, and what to expect of picking the best in this way."""

    features: str
    select: str
    clf: str
    accuracy: float
    corrected_accuracy: float
    metric: str
    corrected: float
    corrected_interval: Interval
    baseline: float | None = None
    """The ranking metric without skill. This field and those below are None in runs of `scoring` 1."""
    beats_baseline: bool | None = None
    """Whether the corrected 95% interval lies above it or, for accuracy, that of the paired difference above 0."""
    groups: int | None = None
    """The number of independent groups that were scored."""
    rarest_class_groups: int | None = None
    """The fewest of them that hold any one scored class."""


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
    """The images that were scored, or the groups under `score_by="group"`."""
    shortcuts: list[Shortcut] = field(default_factory=list)
    tried_before: int = 0
    """Other configurations that earlier runs scored on this dataset."""
    verdict: Verdict | None = None

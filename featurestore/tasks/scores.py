"""One configuration's scores, as they are stored and as `--json` prints them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from featurestore.learning.bootstrap import Interval, Measure
from featurestore.learning.metrics import METRICS
from featurestore.tables import Quantity, Share, Span


@dataclass(frozen=True)
class Spread:
    """Accuracy, mean AUC or MAE, over folds or over repeats."""

    mean: float
    deviation: float
    lowest: float
    highest: float
    values: tuple[float, ...]

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(fmean(values), stdev(values) if len(values) > 1 else 0.0, min(values), max(values), tuple(values))


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Metrics as fields, each None where the task lacks it or the rows do not allow it."""

    auc: float | None = None
    """Over all pairs that share a fold."""
    average_precision: float | None = None
    intervals: dict[str, Interval] = field(default_factory=dict)
    """For every metric that was measured."""

    def score(self, metric: str) -> float:
        return float(getattr(self, metric))


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Measured):
    """One class or finding against the rest."""

    positive: str
    positives: int
    negatives: int
    threshold: float | None = None
    """The mean of the folds' thresholds under `--at`. Without one, the calls are the classifier's own."""
    calls: dict[str, float] = field(default_factory=dict)
    """`tp`, `fp`, `fn` and `tn`, as means over the repeats."""
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    brier: float | None = None
    calibration_slope: float | None = None


@dataclass(frozen=True, kw_only=True)
class Scores(Measured):
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    macro_f1: float | None = None
    g_mean: float | None = None
    mcc: float | None = None
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    pearson: float | None = None
    spearman: float | None = None
    kappa: float | None = None
    accuracy_interval: Interval | None = None
    baseline: float
    """The accuracy of always naming the commonest class, the findings' mean prevalence, or the training mean's MAE."""
    diagnosis: Diagnosis | None = None
    """Under `--positive`."""
    operating_point: Diagnosis | None = None
    """The same at the threshold of `--at`."""


@dataclass(frozen=True, kw_only=True)
class Slice(Scores):
    """The scores on the rows that have one value in the `--by` column."""

    images: int
    """Or the units, where those are scored."""
    groups: int | None = None


@dataclass(frozen=True, kw_only=True)
class Result(Scores):
    """One configuration's scores."""

    features: str
    select: str
    clf: str
    behind_winner: Interval
    """Of how much better the winner is in the ranking metric, paired over groups."""
    tied_with_winner: bool
    per_class: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """By class or finding."""
    class_intervals: dict[str, dict[str, Interval]] = field(default_factory=dict)
    """Of each finding's scores."""
    class_means: dict[str, float | None] = field(default_factory=dict)
    confusion: list[list[int]] = field(default_factory=list)
    folds: Spread
    repeats: Spread
    by: dict[str, Slice]
    chosen: tuple[tuple[str, ...], ...]
    """By fold, the members that a vote or a tuning chose."""
    columns: float
    seconds: float
    approximation: str = ""
    """What stood in for the exact fit in some fold, such as "6,144 landmarks"."""

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.features, self.select, self.clf]))


def measured(measure: Measure, metrics: Iterable[str]) -> dict[str, Any]:
    """The fields of a `Measured`."""
    scores = {name: score for name in metrics if (score := measure.score(name)) is not None}
    return {**scores, "intervals": {name: measure.interval(name) for name in scores}}


def title(metric: str) -> str:
    return METRICS[metric].title


def figure(metric: str, value: float | None) -> float | None:
    return None if value is None else _form(metric)(value)


def span(interval: Interval | None, metric: str = "accuracy") -> Span | None:
    return interval and Span(*map(_form(metric), interval))


def _form(metric: str) -> type[float]:
    return Share if METRICS[metric].is_share else Quantity if metric in ("mae", "rmse") else float

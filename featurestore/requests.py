"""What a user asks for. The command line, the Python API and pipeline files all build these."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

Several: TypeAlias = str | Sequence[str]
"""One text, a comma list, or a sequence of either."""


def listed(values: Several) -> list[str]:
    """The single values of an option that takes several plain words."""
    texts = [values] if isinstance(values, str) else values
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """How files get their labels, groups and other columns. A dataset remembers these options."""

    labels: str | Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    keep_column: Several = ()
    pattern: str | None = None
    exclude: Several = ()


@dataclass(frozen=True)
class AddRequest(Labelling):
    """Record a folder of images as a dataset, or as a new version of one."""

    images: str | Path
    _: KW_ONLY
    dataset: str | None = None


@dataclass(frozen=True)
class ExtractRequest(Labelling):
    """Store the feature groups `backbone` for a dataset, adding the folder `images` first if it is given."""

    backbone: Several
    _: KW_ONLY
    images: str | Path | None = None
    dataset: str | None = None
    size: int | Sequence[int] = ()
    weights: str | Path | None = None
    name: str | None = None
    normalise: str | None = None
    views: Several = ()
    precision: str | None = None
    device: str = "auto"
    strict: bool = False
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class Split:
    """Which rows to use and how to cut them into folds. `cv` is 5 and `seed` 0 unless features bring folds."""

    dataset: str | None = None
    cv: str | int | None = None
    seed: int | None = None
    repeats: int | None = None
    where: Several = ()
    relabel: Several = ()
    groups: bool = True


@dataclass(frozen=True)
class TrainRequest(Split):
    """Train `network`, which is `rescnn` or a timm name, once per fold and store what each copy sees."""

    network: str
    _: KW_ONLY
    size: int | None = None
    epochs: int | None = None
    batch: int | None = None
    rate: float | None = None
    validation: float = 0.1
    """The share of each fold's training rows kept from the network, for tuning and for choosing a vote."""
    final: bool = True
    """Whether to train one more network, on all rows, for `predict` and external tests."""
    name: str | None = None
    normalise: str | None = None
    device: str = "auto"


@dataclass(frozen=True)
class EvaluateRequest(Split):
    """Cross-validate every combination of `features`, `select` and `clf`.

    `clf` also takes scikit-learn classifiers as objects, alone or in a list.
    """

    features: Several
    clf: Any = "lda"
    _: KW_ONLY
    select: Several = ()
    combine: bool = False
    views: Several = ()
    per_class: int | None = None
    """Bring each class to this many training rows: a seeded cut if it has more, views if it has fewer."""
    test_dataset: str | None = None
    rank_by: str = "accuracy"
    score_by: str = "image"
    by: str | None = None
    scheduler: str | None = None


@dataclass(frozen=True)
class RunRequest(Labelling):
    """Run a pipeline, given by name or path, on the folder `images` or on a dataset that is already stored."""

    pipeline: str | Path
    images: str | Path | None = None
    _: KW_ONLY
    dataset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of the pipeline's settings, or of cv, seed, repeats, where and relabel in all of its steps."""
    as_published: bool = False
    report: str | Path | None = None
    device: str = "auto"

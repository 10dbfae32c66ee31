"""What every classifier and selector is: a dataclass of settings that solves from shared statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.errors import DataError
from featurestore.learning.partition import inner_tests
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.statistics import Block, Design, Scaler, Scaling, scaled, times
from featurestore.learning.streaming.tall import are_tall, design_of, in_bands
from featurestore.learning.targets import Classes, Prediction, Subtarget, Target, Ticks, highest

Count: TypeAlias = Annotated[int, Meta(ge=1, le=10**9)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=1e30)]
Seed: TypeAlias = Annotated[int, Meta(ge=0, lt=2**32)]

BATCH_CELLS = 2**26
"""The most entries in a matrix between rows to classify and training rows."""


class Rows(Sharing, tuple[Block, ...]):
    """Rows to classify, as one block per feature group."""

    def __init__(self, blocks: object) -> None:
        super().__init__()

    def take(self, rows: Indices) -> "Rows":
        return Rows([block.take(rows) for block in self])

    @shared
    def predicted(self, model: "Model") -> Prediction:
        """The model's prediction, in batches where one matrix for all the rows would be too large."""
        if len(self[0].index) <= model.batch and not are_tall(self):
            return model.solution(self)
        return Prediction(*in_bands(self, partial(_predicted, model.solution), model.batch))


def _predicted(solution: "Solution", blocks: Sequence[Block]) -> Prediction:
    return solution(Rows(blocks))


Solution: TypeAlias = Callable[[Rows], Prediction]
"""A frozen dataclass of arrays, so that a model file can hold it. It keeps no training row unless its method must."""


@dataclass(frozen=True, eq=False)
class Linear:
    """Scores Q W + b, from W (p, k) and b (k,)."""

    scalers: tuple[Scaler, ...]
    weights: Matrix
    bias: Vector

    def __call__(self, test: Rows) -> Prediction:
        return linear_prediction(self, self.weights, self.bias, test)


def linear_prediction(scaling: Design | Linear, weights: Matrix, bias: Vector, test: Rows) -> Prediction:
    return highest(times(scaled(test, scaling.scalers), weights) + bias)


@dataclass(frozen=True, eq=False)
class Model:
    solution: Solution
    batch: int
    settled: "Classifier"
    """A classifier that gives this model with no choosing: a tuning's winner, or a vote of the chosen members."""


@dataclass(frozen=True, eq=False)
class EachFinding:
    """Models of some findings each. One that could not be learnt scores 0."""

    models: tuple[Model, ...]
    findings: tuple[tuple[int, ...], ...]
    width: int

    def __call__(self, test: Rows) -> Prediction:
        scores = np.zeros((len(test[0].index), self.width))
        for model, findings in zip(self.models, self.findings, strict=True):
            own = test.predicted(model).scores
            scores[:, findings] = own if own.shape[1] == len(findings) else np.diff(own)
        return highest(scores)


@dataclass(frozen=True, eq=False)
class Guard:
    """What keeps a choice made inside the training rows honest, and the metric that it is made by."""

    groups: Indices
    real: Mask
    """False for the flipped and rotated views, which are never validated on."""
    reserved: Mask
    """The rows that a trained network has not seen. Where there are any, they alone can validate."""
    metric: str = "accuracy"

    @classmethod
    def of_independent(cls, rows: int) -> "Guard":
        return cls(np.arange(rows), np.ones(rows, bool), np.zeros(rows, bool))

    def take(self, rows: Indices) -> "Guard":
        return Guard(self.groups[rows], self.real[rows], self.reserved[rows], self.metric)


@dataclass(frozen=True, eq=False)
class Validation:
    target: Target
    tests: Sequence[Indices]
    predictions: list[list[Prediction]]
    """By inner fold and classifier."""
    metric: str

    def merit(self, candidate: Callable[[list[Prediction]], Prediction]) -> float:
        """The score of a candidate that makes its prediction from the classifiers', fold by fold."""
        return self.target.merit(self.metric, self.tests, list(map(candidate, self.predictions)))


class Training(Sharing):
    """The training rows of one concatenation in one fold. Each classifier is fitted to them once."""

    def __init__(self, blocks: Sequence[Block], target: Target, guard: Guard) -> None:
        super().__init__()
        self.blocks, self.target, self.guard = blocks, target, guard

    def design(self, scaling: Scaling) -> Design:
        return design_of(self.blocks, self.target, scaling)

    @shared
    def model(self, classifier: "Classifier") -> Model:
        target = self.target
        if isinstance(target, Classes) and len(target.learnt) < 2:
            raise DataError("The training rows have one class; a classifier needs two or more.")
        if not isinstance(target, Ticks) or classifier.chooses:
            return self._model(classifier, classifier.learn(self))
        subtargets = target.subtargets(classifier.learns(Ticks))
        models = tuple(self._of_subtarget(each, classifier) for each in subtargets)
        findings = tuple(tuple(each.findings) for each in subtargets)
        return self._model(classifier, EachFinding(models, findings, len(target.learnt)))

    def _model(self, classifier: "Classifier", solution: Solution) -> Model:
        batch = _batch(len(self.target.labels), sum(block.values.shape[1] for block in self.blocks))
        return Model(solution, batch, getattr(solution, "settled", classifier))

    def _of_subtarget(self, subtarget: Subtarget, classifier: "Classifier") -> Model:
        _, rows, target = subtarget
        own = Training(self.blocks, target, self.guard) if rows is None else self._take(rows, target)
        return self._model(classifier, classifier.learn(own))

    def _take(self, rows: Indices, target: Target) -> "Training":
        return Training([block.take(rows) for block in self.blocks], target, self.guard.take(rows))

    def validate(self, classifiers: Sequence["Classifier"], folds: int) -> "Validation":
        """The classifiers' predictions on up to `folds` grouped inner folds."""
        tests, predictions, width = [], [], len(self.target.learnt)
        for train, held in self._inner_folds(folds):
            inner, test = self._take(train, self.target.take(train)), Rows(self.blocks).take(held)
            tests.append(held)
            predictions.append([test.predicted(inner.model(c)).among(inner.target.learnt, width) for c in classifiers])
        if not tests:
            raise DataError("There are too few training rows to set some aside and choose between settings.")
        # A user who asks for balanced classes wants the choice that serves them.
        balanced = self.guard.metric == "accuracy" and all(getattr(each, "balanced", False) for each in classifiers)
        metric = "balanced_accuracy" if balanced else self.guard.metric
        is_one_finding = isinstance(self.target, Classes) and metric == "average_precision"
        return Validation(self.target, tests, predictions, "auc" if is_one_finding else metric)

    def _inner_folds(self, count: int) -> Iterator[tuple[Indices, Indices]]:
        labels, guard = self.target.labels, self.guard
        for held in inner_tests(labels, guard.groups, guard.reserved)[:count]:
            if (held & guard.real).any() and len(np.unique(labels[~held])) > 1:
                yield np.flatnonzero(~held), np.flatnonzero(held & guard.real)


def _batch(n: int, p: int) -> int:
    return max(BATCH_CELLS // max(n, p), 256)


class Shape(NamedTuple):
    """The size of a fit, before any row is read."""

    n: int
    p: int
    groups: int
    classes: int = 2
    streamed: bool = False
    test: int = 0

    @property
    def unbatched(self) -> int:
        """The test rows whose copies and products the fold keeps, as it does unless they go in batches."""
        return self.test if self.test <= _batch(self.n, self.p) else 0

    @property
    def held(self) -> int:
        """The bytes of one copy of the rows, or nothing where they only stream by."""
        return 0 if self.streamed else 4 * self.n * self.p


@dataclass(unsafe_hash=True, kw_only=True)
class Learner:
    """Settings are not frozen, only so that the scikit-learn estimators can inherit them as parameters."""

    scale: Literal["standard", "none"] = "standard"

    @property
    def streams(self) -> bool:
        """Whether, with many more rows than columns, it asks a `Design` for sums alone and never for all its rows."""
        return False

    def memory(self, shape: Shape) -> int:
        """The bytes that a fit takes beyond the scaled rows."""
        return shape.held + 40 * shape.classes * shape.p

    def scaling(self) -> Scaling:
        """Centring changes no answer of most learners, and spares float32 products from cancelling."""
        return "centre" if self.scale == "none" else "standard"


@dataclass(unsafe_hash=True, kw_only=True)
class Classifier(Learner, ABC):
    """What `--clf` names. Some learn numbers too."""

    targets: ClassVar[tuple[type[Target], ...]] = (Classes,)
    """What `learn` takes. Where it takes classes and no ticks, it is given one finding at a time."""
    chooses: ClassVar[bool] = False
    """Whether it only chooses between others, which it then does once for all findings."""

    def learns(self, kind: type[Target]) -> bool:
        """Balancing weights the rows by their classes, which differ from finding to finding."""
        return kind in self.targets and (kind is Classes or not getattr(self, "balanced", False))

    def model_memory(self, shape: Shape) -> int:
        """The bytes of the training rows that its model keeps."""
        return 0

    def approximation(self, rows: int) -> str:
        """What a fit to so many training rows is approximated by. It is empty for an exact one."""
        return ""

    @abstractmethod
    def learn(self, training: Training) -> Solution:
        """The function that scores new rows."""


@dataclass(unsafe_hash=True, kw_only=True)
class Committee(Classifier, ABC):
    """A classifier that is made of others."""

    members: tuple[Classifier, ...] = ()

    @property
    def streams(self) -> bool:
        return all(member.streams for member in self.members)

    def approximation(self, rows: int) -> str:
        return max(member.approximation(rows) for member in self.members)


@dataclass(frozen=True, eq=False)
class Kept:
    """Some of the columns, the weightiest first."""

    columns: Indices
    weights: Vector

    def __call__(self, rows: Matrix) -> Matrix:
        return rows.take(self.columns, axis=1)


@dataclass(frozen=True, eq=False)
class Projected:
    """New columns (X - shift) B."""

    shift: Vector
    basis: Matrix

    def __call__(self, rows: Matrix) -> Matrix:
        return (rows - self.shift) @ self.basis


@dataclass(unsafe_hash=True, kw_only=True)
class Selector(Learner, ABC):
    top: Count | None = None

    @abstractmethod
    def learn(self, design: Design) -> Kept | Projected:
        """A function from unscaled rows (m, p) to fewer columns."""

    def keep(self, weights: Vector, above: float) -> Kept:
        """The `top` columns, or else those whose weight is above a threshold; never none."""
        count = self.top or max(int((weights > above).sum()), 1)
        return Kept(np.argsort(-weights, kind="stable")[:count], weights)

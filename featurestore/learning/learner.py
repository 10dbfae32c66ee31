"""What every classifier and selector is: a dataclass of settings that solves from shared statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.errors import DataError
from featurestore.learning import metrics
from featurestore.learning.partition import inner_tests
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.statistics import Block, Design, Scaling, Target

Count: TypeAlias = Annotated[int, Meta(ge=1, le=10**9)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=1e30)]
Seed: TypeAlias = Annotated[int, Meta(ge=0, lt=2**32)]

BATCH_CELLS = 2**26
"""The most entries in a matrix between rows to classify and training rows."""


class Prediction(NamedTuple):
    labels: Indices
    scores: Matrix
    """(m, classes), higher for likelier classes: logits, margins or shares of a vote."""

    def among(self, learnt: Indices, classes: int) -> "Prediction":
        """The same over all `classes`, of which it knows those at the places `learnt`. The others score -inf."""
        scores = np.full((len(self.labels), classes), -np.inf)
        scores[:, learnt] = self.scores
        return Prediction(learnt[self.labels], scores)


class Rows(Sharing, tuple[Block, ...]):
    """Rows to classify, as one block per feature group."""

    def __init__(self, blocks: object) -> None:
        super().__init__()

    def take(self, rows: Indices) -> "Rows":
        return Rows([block.take(rows) for block in self])

    @shared
    def predicted(self, model: "Model") -> Prediction:
        """The model's prediction, in batches where one matrix for all the rows would be too large."""
        size = len(self[0].index)
        if size <= model.batch:
            return model.solution(self)
        batches = np.array_split(np.arange(size), -(-size // model.batch))
        labels, scores = zip(*(model.solution(self.take(batch)) for batch in batches), strict=True)
        return Prediction(np.concatenate(labels), np.concatenate(scores))


Solution: TypeAlias = Callable[[Rows], Prediction]


@dataclass(frozen=True, eq=False)
class Model:
    solution: Solution
    batch: int
    settled: "Classifier"
    """A classifier that gives this model with no choosing: a tuning's winner, or a vote of the chosen members."""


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
    truths: Sequence[Indices]
    predictions: list[list[Prediction]]
    """By inner fold and classifier."""
    metric: str

    def merit(self, candidate: Callable[[list[Prediction]], Prediction]) -> float:
        """The score of a candidate that makes its prediction from the classifiers', fold by fold."""
        made = list(map(candidate, self.predictions))
        if self.metric == "auc":
            return sum(map(_area, self.truths, made))
        truth, labels = np.concatenate(self.truths), np.concatenate([each.labels for each in made])
        counts = metrics.Counts.of(truth, labels, made[0].scores.shape[1], np.zeros_like(truth))
        return float(metrics.FROM_COUNTS[self.metric](counts)[0])


def _area(truth: Indices, prediction: Prediction) -> float:
    """The AUC of one fold. Scores compare between rows only as probabilities, which must not saturate."""
    gaps = prediction.scores - prediction.scores.max(axis=1, keepdims=True)
    return float(metrics.auc(truth, softmax(gaps / (gaps[np.isfinite(gaps)].std() or 1)))[0])


class Training(Sharing):
    """The training rows of one concatenation in one fold. Each classifier is fitted to them once."""

    def __init__(self, blocks: Sequence[Block], target: Target, guard: Guard) -> None:
        super().__init__()
        self.blocks, self.target, self.guard = blocks, target, guard

    def design(self, scaling: Scaling) -> Design:
        return Design(self.blocks, self.target, scaling)

    @shared
    def model(self, classifier: "Classifier") -> Model:
        if len(self.target.classes) < 2:
            raise DataError("The training rows have one class; a classifier needs two or more.")
        width = max(len(self.target.labels), sum(block.values.shape[1] for block in self.blocks))
        solution = classifier.learn(self)
        return Model(solution, max(BATCH_CELLS // width, 256), getattr(solution, "settled", classifier))

    def validate(self, classifiers: Sequence["Classifier"], folds: int) -> "Validation":
        """The classifiers' predictions on up to `folds` grouped inner folds."""
        labels, truths, predictions = self.target.labels, [], []
        for train, held in self._inner_folds(folds):
            inner = Training([b.take(train) for b in self.blocks], Target(labels[train]), self.guard.take(train))
            test, classes = Rows(self.blocks).take(held), len(self.target.classes)
            truths.append(labels[held])
            predictions.append(
                [test.predicted(inner.model(c)).among(inner.target.classes, classes) for c in classifiers]
            )
        if not truths:
            raise DataError("There are too few training rows to set some aside and choose between settings.")
        # A user who asks for balanced classes wants the choice that serves them.
        balanced = self.guard.metric == "accuracy" and all(getattr(each, "balanced", False) for each in classifiers)
        return Validation(truths, predictions, "balanced_accuracy" if balanced else self.guard.metric)

    def _inner_folds(self, count: int) -> Iterator[tuple[Indices, Indices]]:
        labels, guard = self.target.labels, self.guard
        for held in inner_tests(labels, guard.groups, guard.reserved)[:count]:
            if (held & guard.real).any() and len(np.unique(labels[~held])) > 1:
                yield np.flatnonzero(~held), np.flatnonzero(held & guard.real)


class Shape(NamedTuple):
    """The size of a fit, before any row is read."""

    n: int
    p: int
    groups: int


@dataclass(unsafe_hash=True, kw_only=True)
class Learner:
    """Settings are not frozen, only so that the scikit-learn estimators can inherit them as parameters."""

    scale: Literal["standard", "none"] = "standard"

    def memory(self, shape: Shape) -> int:
        """The bytes that a fit takes beyond the scaled rows."""
        return 4 * shape.n * shape.p

    def scaling(self) -> Scaling:
        """Centring changes no answer of most learners, and spares float32 products from cancelling."""
        return "centre" if self.scale == "none" else "standard"


@dataclass(unsafe_hash=True, kw_only=True)
class Classifier(Learner, ABC):
    @abstractmethod
    def learn(self, training: Training) -> Solution:
        """A picklable function that classifies rows."""


def highest(scores: Matrix) -> Prediction:
    """The class with the highest score; a tie goes to the lowest class."""
    return Prediction(scores.argmax(axis=1), scores)


def softmax(logits: Matrix) -> Matrix:
    """Probabilities (m, classes)."""
    odds: Matrix = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def linear_prediction(design: Design, weights: Matrix, bias: Matrix, test: Rows) -> Prediction:
    return highest(design.queries_times(test, weights) + bias)


@dataclass(frozen=True)
class Kept:
    """Some of the columns, the weightiest first."""

    columns: Indices
    weights: Vector

    def __call__(self, rows: Matrix) -> Matrix:
        return rows.take(self.columns, axis=1)


@dataclass(frozen=True)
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

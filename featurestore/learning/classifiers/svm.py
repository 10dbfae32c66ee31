"""Support vector machines, solved by libsvm on kernels that we supply, or by descent where those would not fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations
from math import comb
from typing import Any, Literal

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.learning.kernels import MOST_EXACT_ROWS, Dual, Kernel, KernelClassifier
from featurestore.learning.landmarks import Landmarks, landmarks_memory
from featurestore.learning.learner import Linear, Positive, Rows, Shape, Solution, Training
from featurestore.learning.linalg import bands, gram, whole
from featurestore.learning.statistics import Design, Scaling
from featurestore.learning.targets import Prediction, class_weights

_WORKING_SET, _LARGEST_WORKING_SET = 500, 2000
_LARGEST_GRAM = 12_000
_MOST_MARGINS = 2**24
"""Of rows by pairs of classes, at a time."""
_LIBSVM_CACHE = 200 * 2**20
_TOLERANCE = 1e-3
"""libsvm's own, on the margins."""
_ROUGH_TOLERANCE = 3e-2
"""Landmarks move the margins by more than this."""


@dataclass(unsafe_hash=True, kw_only=True)
class Svm(KernelClassifier):
    """One against one. C is 10/p for the linear kernel and 10 for the others; the width is p."""

    kernel: Literal["linear", "rbf", "poly"] = "linear"
    c: Positive | None = None

    def memory(self, shape: Shape) -> int:
        n, p, classes, pairs = shape.n, shape.p, shape.classes, comb(shape.classes, 2)
        voting = 20 * min(n * pairs, max(_MOST_MARGINS, pairs)) + 32 * classes * (n + classes) + 100 * n
        if self._takes_working_sets(shape):
            rows, copies = min(n, _LARGEST_WORKING_SET), (shape.groups > 1) + (classes > 2)
            solving = 4 * p * n * copies + 4 * rows * (4 * rows + 3 * p) + 100 * n
            return 4 * p * pairs + max(solving, 4 * p * pairs + voting)
        if count := self.landmarks_for(n):
            return landmarks_memory(self, shape, max(4 * count * (n + 5 * pairs) + 100 * n, 8 * count * pairs + voting))
        solving = 8 * n**2 + max(self.shared_memory(n), min(4 * n**2, _LIBSVM_CACHE) + 24 * n * classes)
        planes = 12 * p * (n + pairs) if self.kernel == "linear" and pairs <= n else 0
        return self.kernel_memory(shape, max(solving, planes), voting)

    def scaling(self) -> Scaling:
        return "centre" if (self.scale, self.kernel) == ("none", "linear") else super().scaling()

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        c = self.c or (10 / design.p if self.kernel == "linear" else 10)
        return Duels(self._margins(design, c * class_weights(design.labels, self.balanced)), design.classes)

    def _margins(self, design: Design, costs: Vector) -> "Linear | Dual | KernelMargins":
        if self._takes_working_sets(Shape(design.n, design.p, len(design.scalers), design.classes)):
            return Linear(design.scalers, *_planes(design, costs, design.p, partial(_by_working_set, design)))
        kernel = self.kernel_of(design, design.p)
        if count := self.landmarks_for(design.n):
            landmarks = Landmarks.of(self, design, kernel)
            features = np.empty((design.n, count), design.dtype)
            for band in bands(design.n):
                features[band] = landmarks.features(band)
            return landmarks.dual(*_planes(design, costs, count, partial(_by_descent, features)))
        machine = _solve(whole(kernel.panels(design), design.n, np.float64), design.labels, costs)
        sign = -1 if design.classes == 2 else 1  # scikit-learn turns a single margin round
        support = Support(machine.support_, machine.n_support_, sign * machine.dual_coef_)
        bias = sign * machine.intercept_
        if self.kernel == "linear" and len(bias) <= design.n:
            return Linear(design.scalers, support.sums(design.rows(support.rows).T), bias)
        return KernelMargins(kernel, support, bias)

    def _takes_working_sets(self, shape: Shape) -> bool:
        """Solving several times over pays where the Gram matrix is the dear part, or would not fit."""
        dear = shape.p > _WORKING_SET and shape.n > 2 * _WORKING_SET * shape.classes
        largest = _LARGEST_GRAM if comb(shape.classes, 2) <= shape.n else MOST_EXACT_ROWS
        return self.kernel == "linear" and (dear or shape.n > largest)


@dataclass(frozen=True, eq=False)
class Support:
    """The s support vectors, class after class, as libsvm gives them."""

    rows: Indices
    counts: Indices
    coefficients: Matrix
    """(classes - 1, s): each one's part in its class's machine against each other class."""

    def sums(self, values: Matrix) -> Matrix:
        """(m, pairs): each machine's weighted sum of values (m, s)."""
        classes, edges = len(self.counts), np.cumsum(self.counts[:-1])
        sums = np.zeros((comb(classes, 2), len(values)))
        for pairs, own, weights in zip(
            pairs_of(classes), np.hsplit(values, edges), np.hsplit(self.coefficients, edges), strict=True
        ):
            sums[pairs] += weights @ own.T
        return sums.T


@dataclass(frozen=True, eq=False)
class KernelMargins:
    kernel: Kernel
    support: Support
    bias: Vector

    def __call__(self, test: Rows) -> Prediction:
        sums = [self.support.sums(band[:, self.support.rows]) for band in self.kernel(test)]
        margins = sums[0] if len(sums) == 1 else np.concatenate(sums)
        margins += self.bias
        return Prediction(np.zeros(len(margins), int), margins)  # The highest of them is no class.


@dataclass(frozen=True, eq=False)
class Duels:
    margins: Linear | Dual | KernelMargins
    classes: int

    def __call__(self, test: Rows) -> Prediction:
        parts = bands(len(test[0].index), max(_MOST_MARGINS // comb(self.classes, 2), 1))
        some = [test] if len(parts) == 1 else (test.take(np.r_[part]) for part in parts)
        labels, scores = zip(*(_vote(self.margins(rows).scores, self.classes) for rows in some), strict=True)
        return Prediction(np.concatenate(labels), np.concatenate(scores))


@lru_cache(maxsize=1)
def pairs_of(classes: int) -> Indices:
    """(classes, classes - 1): the place of each class's machine against each other class."""
    places = np.zeros((classes, classes), int)
    places[np.triu_indices(classes, 1)] = np.arange(comb(classes, 2))
    return np.reshape((places + places.T)[~np.eye(classes, dtype=bool)], (classes, -1))


def _solve(kernel: Matrix, labels: Indices, costs: Vector) -> Any:
    from sklearn import config_context
    from sklearn.svm import SVC

    weights = dict(enumerate(costs))
    machine = SVC(kernel="precomputed", class_weight=weights, tol=_TOLERANCE, decision_function_shape="ovo")
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return machine.fit(kernel, labels)


def _planes(
    design: Design, costs: Vector, width: int, solve: Callable[[Indices, Mask, Vector], Vector]
) -> tuple[Matrix, Vector]:
    """Weights (width, pairs) and biases (pairs,) of linear machines, each positive for its first class."""
    members, pairs = (
        [np.flatnonzero(design.labels == label) for label in range(design.classes)],
        comb(design.classes, 2),
    )
    weights, biases = np.empty((pairs, width), design.dtype), np.empty(pairs)
    for place, (first, second) in enumerate(combinations(range(design.classes), 2)):
        pair = np.union1d(members[first], members[second])
        plane = solve(pair, design.labels[pair] == first, costs[[second, first]])
        weights[place], biases[place] = plane[:-1], plane[-1]
    return weights.T, biases


def _by_working_set(design: Design, pair: Indices, positive: Mask, costs: Vector) -> Vector:
    """Weights and bias (p + 1,) for the rows in `pair`, from the costs (2,) of a negative and a positive one.

    Rows beyond the margin do not change the answer. So solve on a few rows, add those that violate the
    margin, and repeat until none does: the result is the full problem's, without its (n, n) matrix.
    """
    everything = None if len(pair) == design.n else design.rows(pair)
    sides = np.flatnonzero(positive), np.flatnonzero(~positive)
    active = np.concatenate([side[:: max(2 * len(side) // _WORKING_SET, 1)] for side in sides])
    for round_ in range(len(pair)):
        if len(active) > _LARGEST_WORKING_SET:
            rows = design.rows() if everything is None else everything
            return _by_descent(rows, np.arange(len(pair)), positive, costs, _TOLERANCE)
        own = design.rows(pair[active])
        machine = _solve(gram(own), positive[active].astype(int), costs)
        weights = machine.dual_coef_.astype(own.dtype) @ own[machine.support_]
        values = design.times(weights.T) if everything is None else everything @ weights.T
        margins = (values[:, 0] + machine.intercept_) * np.where(positive, 1, -1)
        others = np.setdiff1d(np.flatnonzero(margins < 1.15), active)
        if not (margins[others] < 1 - _TOLERANCE).any():
            break
        # After some rounds nothing is dropped any more, so that the set cannot cycle.
        kept = active if round_ > 8 else np.union1d(active[machine.support_], active[margins[active] < 1.15])
        active = np.union1d(kept, others[np.argsort(margins[others])[: max(_WORKING_SET, len(kept))]])
    return np.append(weights, machine.intercept_)


def _by_descent(
    rows: Matrix, pair: Indices, positive: Mask, costs: Vector, tolerance: float = _ROUGH_TOLERANCE
) -> Vector:
    from featurestore.learning.classifiers.svm_descent import descend

    return descend(rows, pair, positive, costs[positive.astype(int)], tolerance)


def _vote(margins: Matrix, classes: int) -> Prediction:
    """From margins (m, pairs), positive for each pair's first class: the class that wins most pairs.

    A class's score is its worst margin against any other, so it is positive only for one that beats them all.
    Two classes have one margin, which is the second one's score.
    """
    if classes == 2:
        return Prediction((margins[:, 0] <= 0) * 1, np.column_stack([np.zeros(len(margins)), -margins[:, 0]]))
    wins, scores = np.empty((2, len(margins), classes))
    for label, pairs in enumerate(pairs_of(classes)):
        own = margins.T[pairs]
        wins[:, label] = (own[label:] > 0).sum(axis=0) + (own[:label] <= 0).sum(axis=0)
        own[:label] *= -1
        scores[:, label] = own.min(axis=0)
    # Where each class loses to another, the vote's winner may not have the best worst margin. It is lifted just past.
    winners = wins.argmax(axis=1)
    passed = np.flatnonzero(scores.argmax(axis=1) != winners)
    scores[passed, winners[passed]] = scores[passed].max(axis=1) + 1e-9
    return Prediction(winners, scores)

"""Support vector machines, solved by libsvm on kernels that we supply."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.kernels import Kernel, KernelClassifier
from featurestore.learning.learner import Linear, Positive, Rows, Shape, Solution, Training
from featurestore.learning.statistics import Design, Scaling
from featurestore.learning.targets import Prediction, class_weights, highest

_WORKING_SET = 500
_LARGEST_GRAM = 12_000
_TOLERANCE = 1e-3
"""libsvm's own, on the margins."""


@dataclass(unsafe_hash=True, kw_only=True)
class Svm(KernelClassifier):
    """One against one. C is 10/p for the linear kernel and 10 for the others; the width is p."""

    kernel: Literal["linear", "rbf", "poly"] = "linear"
    c: Positive | None = None

    def memory(self, shape: Shape) -> int:
        rows = min(shape.n, _LARGEST_GRAM) if self.kernel == "linear" else shape.n
        return super().memory(shape._replace(n=rows))

    def scaling(self) -> Scaling:
        return "centre" if (self.scale, self.kernel) == ("none", "linear") else super().scaling()

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        linear = self.kernel == "linear"
        costs = (self.c or (10 / design.p if linear else 10)) * class_weights(design.labels, self.balanced)
        # Solving several times over pays where the Gram matrix is the dear part, or would not fit.
        dear = design.p > _WORKING_SET and design.n > 2 * _WORKING_SET * design.classes
        if linear and (dear or design.n > _LARGEST_GRAM):
            planes = np.array([_plane(design, costs, *pair) for pair in combinations(range(design.classes), 2)])
            return Duels(Linear(design.scalers, planes[:, :-1].T, planes[:, -1]), design.classes)
        kernel = self.kernel_of(design, design.p)
        machine = _solve(kernel.among(design), design.labels, costs)
        sign = -1 if design.classes == 2 else 1  # scikit-learn turns a single margin round
        support = Support(machine.support_, machine.n_support_, sign * machine.dual_coef_)
        bias = sign * machine.intercept_
        if linear and len(bias) <= design.n:
            return Duels(Linear(design.scalers, support.sums(design.rows(support.rows).T), bias), design.classes)
        return Duels(KernelMargins(kernel, support, bias), design.classes)


@dataclass(frozen=True, eq=False)
class Support:
    """The s support vectors, class after class, as libsvm gives them."""

    rows: Indices
    counts: Indices
    coefficients: Matrix
    """(classes - 1, s): each one's part in its class's machine against each other class."""

    def sums(self, values: Matrix) -> Matrix:
        """(m, pairs): each machine's weighted sum of values (m, s)."""
        by_class = (np.hsplit(each, np.cumsum(self.counts[:-1])) for each in (values, self.coefficients))
        parts = np.array([own @ weights.T for own, weights in zip(*by_class, strict=True)])
        firsts, seconds = np.triu_indices(len(self.counts), 1)
        return np.asarray(parts[firsts, :, seconds - 1] + parts[seconds, :, firsts]).T


@dataclass(frozen=True, eq=False)
class KernelMargins:
    kernel: Kernel
    support: Support
    bias: Vector

    def __call__(self, test: Rows) -> Prediction:
        return highest(self.support.sums(self.kernel(test)[:, self.support.rows]) + self.bias)


@dataclass(frozen=True, eq=False)
class Duels:
    margins: Linear | KernelMargins
    classes: int

    def __call__(self, test: Rows) -> Prediction:
        return _vote(self.margins(test).scores, self.classes)


def _solve(kernel: Matrix, labels: Indices, costs: Vector) -> Any:
    from sklearn import config_context
    from sklearn.svm import SVC

    weights = dict(enumerate(costs))
    machine = SVC(kernel="precomputed", class_weight=weights, tol=_TOLERANCE, decision_function_shape="ovo")
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return machine.fit(kernel, labels)


def _plane(design: Design, costs: Vector, first: int, second: int) -> Vector:
    """Weights and bias (p + 1,) of the linear machine that is positive for class `first`.

    Rows beyond the margin do not change the answer. So solve on a few rows, add those that violate the
    margin, and repeat until none does: the result is the full problem's, without its (n, n) matrix.
    """
    pair = np.flatnonzero(np.isin(design.labels, (first, second)))
    positive = design.labels[pair] == first
    everything = None if len(pair) == design.n else design.rows(pair)
    sides = np.flatnonzero(positive), np.flatnonzero(~positive)
    active = np.concatenate([side[:: max(2 * len(side) // _WORKING_SET, 1)] for side in sides])
    for round_ in range(len(pair)):
        rows = design.rows(pair[active])
        machine = _solve(rows @ rows.T, positive[active].astype(int), costs[[second, first]])
        weights = machine.dual_coef_.astype(rows.dtype) @ rows[machine.support_]
        values = design.times(weights.T) if everything is None else everything @ weights.T
        margins = (values[:, 0] + machine.intercept_) * np.where(positive, 1, -1)
        others = np.setdiff1d(np.flatnonzero(margins < 1.15), active)
        if not (margins[others] < 1 - _TOLERANCE).any():
            break
        # After some rounds nothing is dropped any more, so that the set cannot cycle.
        kept = active if round_ > 8 else np.union1d(active[machine.support_], active[margins[active] < 1.15])
        active = np.union1d(kept, others[np.argsort(margins[others])[: max(_WORKING_SET, len(kept))]])
    return np.append(weights, machine.intercept_)


def _vote(margins: Matrix, classes: int) -> Prediction:
    """From margins (m, pairs), positive for each pair's first class: the class that wins most pairs.

    A class's score is its worst margin against any other, so it is positive only for one that beats them all.
    Two classes have one margin, which is the second one's score.
    """
    if classes == 2:
        return Prediction((margins[:, 0] <= 0) * 1, np.column_stack([np.zeros(len(margins)), -margins[:, 0]]))
    firsts, seconds = np.triu_indices(classes, 1)
    wins, scores = np.empty((2, len(margins), classes))
    for label in range(classes):
        ahead, behind = margins[:, firsts == label], margins[:, seconds == label]
        wins[:, label] = (ahead > 0).sum(axis=1) + (behind <= 0).sum(axis=1)
        scores[:, label] = np.hstack([ahead, -behind]).min(axis=1)
    # Where each class loses to another, the vote's winner may not have the best worst margin. It is lifted just past.
    winners = wins.argmax(axis=1)
    passed = np.flatnonzero(scores.argmax(axis=1) != winners)
    scores[passed, winners[passed]] = scores[passed].max(axis=1) + 1e-9
    return Prediction(winners, scores)

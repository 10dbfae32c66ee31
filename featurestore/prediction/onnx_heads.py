"""The solutions of `learning` as ONNX nodes. Each takes one row (1, p) of every feature group and gives (1, k)."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from featurestore.learning.calibration import Calibration, Platt, Risks
from featurestore.learning.classifiers.argmax import Logits
from featurestore.learning.classifiers.elm import Hidden
from featurestore.learning.classifiers.nb import Quadratic
from featurestore.learning.classifiers.svm import Duels, KernelMargins, pairs_of
from featurestore.learning.classifiers.tuned import Choice
from featurestore.learning.kernels import Dual, Kernel
from featurestore.learning.learner import EachFinding, Kept, Linear, Projected
from featurestore.learning.statistics import Scaler
from featurestore.prediction.onnx_nodes import Nodes, Value, cannot_join
from featurestore.tasks.regression import Unchanged


def selection_of(selection: Kept | Projected, row: Value, node: Nodes) -> Value:
    if isinstance(selection, Kept):
        return node.columns(row, selection.columns)
    return node("MatMul", node("Sub", row, selection.shift), selection.basis)


@singledispatch
def scores_of(solution: object, rows: Sequence[Value], node: Nodes) -> Value:
    """In float64. The predicted class is the first with the highest score."""
    raise cannot_join("its classifier is a tree, a vote or k-NN, and not a linear or kernel one such as lda or kelm")


@scores_of.register
def _linear(solution: Linear, rows: Sequence[Value], node: Nodes) -> Value:
    products = node("MatMul", _scaled(rows, solution.scalers, node), solution.weights)
    return node("Add", node.cast(products, np.float64), node.double(solution.bias))


@scores_of.register
def _logits(solution: Logits, rows: Sequence[Value], node: Nodes) -> Value:
    return node.cast(node.columns(rows[0], solution.columns), np.float64)


@scores_of.register
def _choice(solution: Choice, rows: Sequence[Value], node: Nodes) -> Value:
    return scores_of(solution.model.solution, rows, node)


@scores_of.register
def _hidden(solution: Hidden, rows: Sequence[Value], node: Nodes) -> Value:
    return node("MatMul", node("Sigmoid", scores_of(solution.units, rows, node)), node.double(solution.outputs))


@scores_of.register
def _quadratic(solution: Quadratic, rows: Sequence[Value], node: Nodes) -> Value:
    row = node.cast(_scaled(rows, solution.scalers, node), np.float64)
    powers, weights = node.beside([row, node("Mul", row, row)]), np.vstack([solution.linear, solution.quadratic])
    return _affine(powers, weights, solution.bias, node)


@scores_of.register
def _dual(solution: Dual, rows: Sequence[Value], node: Nodes) -> Value:
    return _affine(_kernel(solution.kernel, rows, node), solution.weights, solution.bias, node)


@scores_of.register
def _margins(solution: KernelMargins, rows: Sequence[Value], node: Nodes) -> Value:
    support = solution.support
    classes, kernel = len(support.counts), _kernel(solution.kernel.take(support.rows), rows, node)
    places = np.split(np.arange(len(support.rows)), np.cumsum(support.counts[:-1]))
    parts = [node("MatMul", node.columns(kernel, own), node.double(support.coefficients[:, own].T)) for own in places]
    both = pairs_of(classes).argsort(axis=None).reshape(-1, 2)  # where each machine's two classes have their parts
    return node(
        "Add", node("ReduceSum", node.columns(node.beside(parts), both), [2], keepdims=0), node.double(solution.bias)
    )


@scores_of.register
def _duels(solution: Duels, rows: Sequence[Value], node: Nodes) -> Value:
    margins, classes = scores_of(solution.margins, rows, node), solution.classes
    if classes == 2:
        return node("MatMul", margins, node.double([[0, -1]]))
    rivals = ~np.eye(classes, dtype=bool)
    signs = np.sign(np.arange(classes) - np.arange(classes)[:, None])[rivals].reshape(classes, -1)
    against = node("Mul", node.columns(margins, pairs_of(classes)), node.double(signs))
    wins = node("ReduceSum", node.cast(node("Greater", against, node.double(0)), np.float32), [2], keepdims=0)
    scores = node("ReduceMin", against, [2], keepdims=0)
    is_winner = node("Equal", node("ArgMax", wins, axis=1), np.arange(classes))
    return node("Where", is_winner, node("Add", node("ReduceMax", scores, [1]), node.double(1e-9)), scores)


@scores_of.register
def _each_finding(solution: EachFinding, rows: Sequence[Value], node: Nodes) -> Value:
    total = node.double(np.zeros((1, solution.width)))
    for model, findings in zip(solution.models, solution.findings, strict=True):
        own, places = scores_of(model.solution, rows, node), np.eye(solution.width)[list(findings)]
        if len(findings) == 1:  # Its model gives one score, or those of two classes.
            own = node("Concat", node.double([[0]]), own, axis=1)
            own = node("Sub", node.columns(own, [-1]), node.columns(own, [-2]))
        total = node("Add", total, node("MatMul", own, node.double(places)))
    return total


@singledispatch
def calibrated(calibrator: object, scores: Value, width: int, node: Nodes) -> Value:
    """The answers, from float64 scores (1, width)."""
    raise cannot_join(f"its scores are calibrated by {type(calibrator).__name__}")


@calibrated.register
def _unchanged(calibrator: Unchanged, scores: Value, width: int, node: Nodes) -> Value:
    return scores


@calibrated.register
def _by_gaps(calibrator: Calibration, scores: Value, width: int, node: Nodes) -> Value:
    sharpness = node.double(-np.broadcast_to(calibrator.sharpness, width))
    gaps = node("Pow", node("Sub", node("ReduceMax", scores, [1]), scores), node.double(calibrator.power))
    return node("Softmax", node("Mul", gaps, node("Gather", sharpness, node("ArgMax", scores, axis=1))))


@calibrated.register
def _platt(calibrator: Platt, scores: Value, width: int, node: Nodes) -> Value:
    standard = node("Div", node("Sub", scores, node.double(calibrator.centre)), node.double(calibrator.spread))
    tamed = node.cast(node("Asinh", node.cast(standard, np.float32)), np.float64)
    return node("Sigmoid", _affine(tamed, np.diag(calibrator.slope), calibrator.intercept, node))


@calibrated.register
def _risks(calibrator: Risks, scores: Value, width: int, node: Nodes) -> Value:
    rivals = np.tile(np.arange(width), (width, 1))[~np.eye(width, dtype=bool)].reshape(width, -1)
    leads = node("Sub", scores, node("ReduceMax", node.columns(scores, rivals), [2], keepdims=0))
    odds = calibrated(calibrator.platt, leads, width, node)
    return node("Div", odds, node("ReduceSum", odds, [1]))


def _affine(row: Value, weights: object, bias: object, node: Nodes) -> Value:
    return node("Add", node("MatMul", row, node.double(weights)), node.double(bias))


def _scaled(rows: Sequence[Value], scalers: Sequence[Scaler], node: Nodes) -> Value:
    shift, gain = np.hstack([each.shift for each in scalers]), np.hstack([each.gain for each in scalers])
    return node("Mul", node("Sub", node.beside(list(rows)), shift), gain)


def _kernel(kernel: Kernel, rows: Sequence[Value], node: Nodes) -> Value:
    """float64 (1, n). Products are as precise as the training rows, which are float64 where a fit needed that."""
    row = _scaled(rows, [each.scaler for each in kernel.exemplars], node)
    dtype = kernel.norms.dtype.type
    row, exemplars = node.cast(row, dtype), node.constant(np.hstack([each.rows for each in kernel.exemplars]).T, dtype)

    def differences() -> Value:
        return node("Sub", node("Transpose", row), exemplars)

    def decay(distances: Value) -> Value:
        return node("Exp", node("Div", distances, node.double(-kernel.width)))

    if kernel.name == "laplacian":
        return decay(node.cast(node("ReduceL1", differences(), [0]), np.float64))
    products = node.cast(node("MatMul", row, exemplars), np.float64)
    if kernel.name == "linear":
        return products
    if kernel.name in ("poly", "sigmoid"):
        inner = node("Add", node("Div", products, node.double(kernel.width)), node.double(kernel.offset))
        return node("Pow", inner, node.double(kernel.degree)) if kernel.name == "poly" else node("Tanh", inner)
    norms = node("Add", node.cast(node("ReduceSumSquare", row), np.float64), node.double(kernel.norms))
    near = decay(node("Sub", norms, node("Add", products, products)))
    if kernel.name == "rbf":
        return near
    angles = node("Mul", differences(), node.constant(1.75 / (kernel.width / 2) ** 0.5, dtype))
    waves = node("Sin", node("Add", angles, node.constant(np.pi / 2, dtype)))  # ONNX Runtime's Cos lacks float64.
    return node("Mul", near, node.cast(node("ReduceProd", waves, [0]), np.float64))

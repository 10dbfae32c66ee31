"""Nyström's approximation: a kernel as products of features, which come from a few of the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.kernels import Dual, Kernel, KernelClassifier
from featurestore.learning.learner import Shape
from featurestore.learning.least_squares import BAND, ridge_memory, solve_ridge
from featurestore.learning.linalg import bands, inverse_root, times_triangle, whole
from featurestore.learning.statistics import Design

_JITTER = 1e-5
"""Of each landmark's similarity to itself. Without it, landmarks that are alike would magnify rounding."""
_PILOT_SHARE, _PILOT_C = 1 / 6, 100.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Features Φ = K U, with K (n, m) the kernel to m landmarks and U Uᵀ the inverse of the kernel among them.

    Φ Φᵀ is near the whole kernel (n, n), so a linear fit to Φ is near the kernel's own.
    """

    design: Design
    kernel: Kernel
    root: Matrix
    noise: float
    """The sum of squares that rounding may put in one feature. A ridge below it would let a fit use that."""

    @classmethod
    def of(cls, classifier: KernelClassifier, design: Design, kernel: Kernel) -> "Landmarks":
        """Some are drawn evenly, for a pilot fit. The others are drawn by how much that fit needs each row."""
        kernel = replace(kernel, quick=True)
        count, random = classifier.landmarks_for(design.n), np.random.RandomState(classifier.seed)
        first = _evenly(design.labels, min(max(int(count * _PILOT_SHARE), design.classes), count), random)
        needs = cls._at(classifier, design, kernel.take(first))._needs(kernel, classifier.balanced)
        urgency = needs / random.standard_exponential(design.n)  # Its highest are a draw in proportion to the needs.
        urgency[first] = np.inf
        return cls._at(classifier, design, kernel.take(np.sort(np.argsort(-urgency, kind="stable")[:count])))

    @classmethod
    def _at(cls, classifier: KernelClassifier, design: Design, kernel: Kernel) -> "Landmarks":
        among = whole(kernel.in_float64().panels(design), len(kernel.norms), np.float64)
        if not classifier.is_definite:
            among = _made_definite(among)
        among[np.diag_indices_from(among)] += _JITTER * np.maximum(among.diagonal(), np.median(among.diagonal()) or 1)
        noise = design.n * float(np.finfo(design.dtype).eps) ** 2 * among.diagonal().mean() / _JITTER
        dtype = np.float64 if kernel.name == "poly" else design.dtype
        return cls(design, kernel, inverse_root(among).astype(dtype, copy=False), noise)

    def features(self, band: slice) -> Matrix:
        """Φ, for some of the training rows."""
        return times_triangle(self.kernel.of([each.rows[band] for each in self.design.exemplars]), self.root)

    def least_squares(self, c: float, balanced: bool) -> Matrix:
        """(I/c + ΦᵀΦ)⁻¹ ΦᵀT (m, k)."""
        return solve_ridge(self.features, len(self.root), self.design.target, min(c, 1 / self.noise), balanced)

    def dual(self, weights: Matrix, bias: float | Vector) -> Dual:
        """The scores Φ W + b of new rows, from W (m, k)."""
        return Dual(self.kernel, self.root @ weights.astype(np.float64, copy=False), bias)

    def _needs(self, exact: Kernel, balanced: bool) -> Vector:
        """Each row's (n,) squared error, times the part of its similarity to itself that the features miss."""
        weights, targets = self.least_squares(_PILOT_C, balanced), self.design.target.matrix()
        needs = exact.diagonal()
        for band in bands(self.design.n, BAND):
            features = self.features(band)
            needs[band] -= np.vecdot(features, features)
            needs[band] *= np.square(features @ weights.astype(features.dtype) - targets[band]).sum(axis=1)
        return np.abs(needs) * self.design.target.weights(balanced)


def landmarks_memory(classifier: KernelClassifier, shape: Shape, fit: int) -> int:
    """The bytes for the classifier's landmarks, and for a fit to their features that takes `fit` of them itself."""
    count = classifier.landmarks_for(shape.n)
    pilot = min(max(int(count * _PILOT_SHARE), shape.classes), count)
    making = 8 * count * shape.p + (16 if classifier.is_definite else 40) * count**2
    most = max(making, 8 * pilot**2 + ridge_memory(shape, pilot), 8 * count**2 + fit)
    return (4 * shape.p + count) * count + most + classifier.band_memory(shape, count)


def _evenly(labels: Indices, count: int, random: np.random.RandomState) -> Indices:
    """Rows at random: one of each stratum, and then more in proportion to their sizes."""
    order = np.lexsort((random.random_sample(len(labels)), labels))
    labels = labels[order]
    shares = (np.arange(len(labels)) - labels.searchsorted(labels)) / np.bincount(labels)[labels]
    return order[shares.argsort(kind="stable")[:count]]


def _made_definite(matrix: Matrix) -> Matrix:
    """Features cannot have negative products with themselves, so negative eigenvalues count by their sizes."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.abs(values) @ vectors.T)

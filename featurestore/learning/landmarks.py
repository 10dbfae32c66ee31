"""Nyström's approximation: a kernel as products of features, which come from a few of the training rows."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.kernels import Dual, Kernel, KernelClassifier
from featurestore.learning.learner import Shape
from featurestore.learning.linalg import inverse_root, times_triangle, whole
from featurestore.learning.statistics import Design

_JITTER = 1e-5
"""Of each landmark's similarity to itself. Without it, landmarks that are alike would magnify rounding."""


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
        count = classifier.landmarks_for(design.n)
        kernel = kernel.take(_sample(design.labels, count, classifier.seed))
        among = whole(kernel.in_float64().panels(design), count, np.float64)
        if not classifier.is_definite:
            among = _made_definite(among)
        among[np.diag_indices(count)] += _JITTER * np.maximum(among.diagonal(), np.median(among.diagonal()) or 1)
        noise = design.n * float(np.finfo(design.dtype).eps) ** 2 * among.diagonal().mean() / _JITTER
        return cls(
            design, kernel, inverse_root(among).astype(np.float64 if kernel.name == "poly" else design.dtype), noise
        )

    def features(self, band: slice) -> Matrix:
        """Φ, for some of the training rows."""
        return times_triangle(self.kernel.of([each.rows[band] for each in self.design.exemplars]), self.root)

    def dual(self, weights: Matrix, bias: float | Vector) -> Dual:
        """The scores Φ W + b of new rows, from W (m, k)."""
        return Dual(self.kernel, self.root @ weights.astype(np.float64, copy=False), bias)


def landmarks_memory(classifier: KernelClassifier, shape: Shape, fit: int) -> int:
    """The bytes for the classifier's landmarks, and for a fit to their features that takes `fit` of them itself."""
    count = classifier.landmarks_for(shape.n)
    making = 8 * count * shape.p + (16 if classifier.is_definite else 40) * count**2
    return (4 * shape.p + count) * count + max(making, 8 * count**2 + fit) + classifier.band_memory(shape, count)


def _sample(labels: Indices, count: int, seed: int) -> Indices:
    """Rows at random: one of each stratum, and then more in proportion to their sizes."""
    order = np.lexsort((np.random.RandomState(seed).random_sample(len(labels)), labels))
    labels = labels[order]
    shares = (np.arange(len(labels)) - labels.searchsorted(labels)) / np.bincount(labels)[labels]
    return np.sort(order[shares.argsort(kind="stable")[:count]])


def _made_definite(matrix: Matrix) -> Matrix:
    """Features cannot have negative products with themselves, so negative eigenvalues count by their sizes."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.abs(values) @ vectors.T)

"""Kernels for the SVM and KELM."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from featurestore.arrays import Matrix
from featurestore.learning.learner import Classifier, Positive, Rows, Shape
from featurestore.learning.statistics import Design, Scaling


@dataclass(unsafe_hash=True, kw_only=True)
class KernelClassifier(Classifier):
    """With w the width:

    linear     x·y                         rbf        exp(-|x - y|² / w)
    poly       (x·y / w + offset)^degree   laplacian  exp(-|x - y|₁ / w)
    sigmoid    tanh(x·y / w + offset)      wavelet    rbf × Π cos(1.75 (x_r - y_r) / √(w / 2))
    """

    kernel: Literal["linear", "rbf", "poly", "sigmoid", "laplacian", "wavelet"] = "rbf"
    width: Positive | None = None
    degree: Annotated[int, Meta(ge=1, le=20)] = 3
    offset: Annotated[float, Meta(ge=-1e30, le=1e30)] = 1.0
    balanced: bool = False

    def memory(self, shape: Shape) -> int:
        return (4 * shape.groups + 8 + 8 * (self.kernel in ("poly", "sigmoid", "wavelet"))) * shape.n**2

    def scaling(self) -> Scaling:
        return self.scale if self.kernel in ("linear", "poly", "sigmoid") else super().scaling()

    def similarities(self, design: Design, width: float, test: Rows | None = None) -> Matrix:
        """The float64 kernel (m, n) from `test` to the training rows, or (n, n) among the training rows."""
        if self.kernel == "laplacian":
            from featurestore.learning.pairwise import manhattan

            distances = manhattan(design.queries(test), design.rows()) if test else manhattan(design.rows())
            return _decay(distances.astype(np.float64), width)
        kernel: Matrix = design.products(test).astype(np.float64) if test else design.gram()
        if self.kernel == "linear":
            return kernel
        if self.kernel in ("poly", "sigmoid"):
            kernel /= width
            kernel += self.offset
            return np.asarray(kernel**self.degree if self.kernel == "poly" else np.tanh(kernel))
        rows = design.queries(test) if test else design.rows()
        kernel *= -2
        kernel += np.vecdot(rows, rows)[:, None]
        kernel += design.norms()
        _decay(np.maximum(kernel, 0, out=kernel), width)
        if self.kernel == "wavelet":
            from featurestore.learning.pairwise import cosine_products

            frequency = 1.75 / (width / 2) ** 0.5
            kernel *= cosine_products(rows * frequency, design.rows() * frequency)
        return kernel


def _decay(distances: Matrix, width: float) -> Matrix:
    distances *= -1 / width
    np.exp(distances, out=distances)
    return distances

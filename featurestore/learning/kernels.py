"""Kernels for the SVM and KELM."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from featurestore.arrays import Matrix, Vector
from featurestore.learning.learner import Classifier, Positive, Rows, Shape
from featurestore.learning.statistics import Design, Exemplars, Scaling, products, scaled, side_by_side, squared_lengths

KernelName: TypeAlias = Literal["linear", "rbf", "poly", "sigmoid", "laplacian", "wavelet"]


@dataclass(frozen=True, eq=False)
class Kernel:
    """Similarities to the training rows. With w the width:

    linear     x·y                         rbf        exp(-|x - y|² / w)
    poly       (x·y / w + offset)^degree   laplacian  exp(-|x - y|₁ / w)
    sigmoid    tanh(x·y / w + offset)      wavelet    rbf × Π cos(1.75 (x_r - y_r) / √(w / 2))
    """

    name: KernelName
    width: float
    degree: int
    offset: float
    exemplars: tuple[Exemplars, ...]
    norms: Vector
    """The squared lengths (n,) of the training rows."""

    def among(self, design: Design) -> Matrix:
        """The float64 kernel (n, n) of the training rows."""
        if self.name == "laplacian":
            return self._laplacian(design.rows())
        return self._of_products(design.gram(), self._rows, self.norms)

    def __call__(self, test: Rows) -> Matrix:
        """The float64 kernel (m, n) from `test` to the training rows."""
        rows = scaled(test, [each.scaler for each in self.exemplars])
        if self.name == "laplacian":
            return self._laplacian(side_by_side(rows), side_by_side(self._rows))
        return self._of_products(products(test, self.exemplars).astype(np.float64), rows, squared_lengths(rows))

    @property
    def _rows(self) -> list[Matrix]:
        return [each.rows for each in self.exemplars]

    def _laplacian(self, first: Matrix, second: Matrix | None = None) -> Matrix:
        from featurestore.learning.pairwise import manhattan

        return self._decay(manhattan(first, second).astype(np.float64))

    def _of_products(self, kernel: Matrix, rows: list[Matrix], norms: Vector) -> Matrix:
        if self.name == "linear":
            return kernel
        if self.name in ("poly", "sigmoid"):
            kernel /= self.width
            kernel += self.offset
            return np.asarray(kernel**self.degree if self.name == "poly" else np.tanh(kernel))
        kernel *= -2
        kernel += norms[:, None]
        kernel += self.norms
        self._decay(np.maximum(kernel, 0, out=kernel))
        if self.name == "wavelet":
            from featurestore.learning.pairwise import cosine_products

            frequency = 1.75 / (self.width / 2) ** 0.5
            kernel *= cosine_products(side_by_side(rows) * frequency, side_by_side(self._rows) * frequency)
        return kernel

    def _decay(self, distances: Matrix) -> Matrix:
        distances *= -1 / self.width
        np.exp(distances, out=distances)
        return distances


@dataclass(unsafe_hash=True, kw_only=True)
class KernelClassifier(Classifier):
    kernel: KernelName = "rbf"
    width: Positive | None = None
    degree: Annotated[int, Meta(ge=1, le=20)] = 3
    offset: Annotated[float, Meta(ge=-1e30, le=1e30)] = 1.0
    balanced: bool = False

    def memory(self, shape: Shape) -> int:
        return (4 * shape.groups + 8 + 8 * (self.kernel in ("poly", "sigmoid", "wavelet"))) * shape.n**2

    def scaling(self) -> Scaling:
        return self.scale if self.kernel in ("linear", "poly", "sigmoid") else super().scaling()

    def kernel_of(self, design: Design, default_width: float) -> Kernel:
        width = float(self.width or default_width)
        return Kernel(self.kernel, width, self.degree, self.offset, design.exemplars, design.norms())

"""Kernels for the SVM and KELM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Count, Positive, Rows, Seed, Shape
from featurestore.learning.linalg import PANEL, bands
from featurestore.learning.statistics import Design, Exemplars, Scaling, products, scaled, squared_lengths
from featurestore.learning.targets import Prediction, highest
from featurestore.wording import counted

KernelName: TypeAlias = Literal["linear", "rbf", "poly", "sigmoid", "laplacian", "wavelet"]

MOST_EXACT_ROWS = 20_000
LANDMARKS = 6144
"""How many stand for more training rows than that."""
_MOST_SHARED_ROWS = 8192
"""Past this, products are not kept for other learners: they would take more room than the fit, and save little."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """Similarities to n training rows. With w the width:

    linear     x·y                         rbf        exp(-|x - y|² / w)
    poly       (x·y / w + offset)^degree   laplacian  exp(-|x - y|₁ / w)
    sigmoid    tanh(x·y / w + offset)      wavelet    rbf × Π cos(1.75 (x_r - y_r) / √(w / 2))

    They are float64, from products in the precision of the rows.
    """

    name: KernelName
    width: float
    degree: int
    offset: float
    exemplars: tuple[Exemplars, ...]
    norms: Vector
    """The squared lengths (n,) of the training rows."""
    shares: bool = False
    """Whether it takes the products that a fold keeps for all its learners and combinations."""
    quick: bool = False
    """Whether the decaying kernels keep the precision of the rows too, for a fit that can bear it."""

    def take(self, chosen: Indices | slice) -> "Kernel":
        exemplars = tuple(replace(each, rows=each.rows[chosen]) for each in self.exemplars)
        return replace(self, exemplars=exemplars, norms=self.norms[chosen], shares=False)

    def in_float64(self) -> "Kernel":
        exemplars = tuple(replace(each, rows=each.rows.astype(np.float64, copy=False)) for each in self.exemplars)
        return replace(self, exemplars=exemplars, norms=squared_lengths([e.rows for e in exemplars]), shares=False)

    def diagonal(self) -> Vector:
        """Each training row's (n,) similarity to itself."""
        norms = self.norms.astype(np.float64)
        if self.name in ("poly", "sigmoid"):
            return self._bend(norms)
        return norms if self.name == "linear" else np.ones_like(norms)

    def rounding(self) -> Vector:
        """About how far off (n,) each training row's similarities can be."""
        size = 1 + 2 * self.norms.astype(np.float64) / self.width
        if self.name == "poly":
            size *= (size / 2 + abs(self.offset)) ** (self.degree - 1)
        return size * float(np.finfo(self.norms.dtype).epsneg)

    def panels(self, design: Design) -> Callable[[slice], Matrix]:
        """The function from a band of its own rows to their panel of the kernel (n, n)."""
        gram = design.gram(design.dtype) if self.shares else None

        def panel(band: slice) -> Matrix:
            known = None if gram is None else gram[band, band.start :]
            return self.take(slice(band.start, None)).of([each.rows[band] for each in self.exemplars], known)

        return panel

    def __call__(self, test: Rows) -> Iterator[Matrix]:
        """The kernel (m, n) from `test`, a band of rows at a time."""
        rows = scaled(test, [each.scaler for each in self.exemplars])
        known = products(test, self.exemplars) if self.shares else None
        for band in bands(len(rows[0]), PANEL // 2):
            yield self.of([each[band] for each in rows], None if known is None else known[band])

    def of(self, rows: list[Matrix], known: Matrix | None = None) -> Matrix:
        """The kernel (m, n) from scaled rows, group by group. Their products, if `known`, are overwritten."""
        own = [each.rows for each in self.exemplars]
        rows = [each.astype(own[0].dtype, copy=False) for each in rows]
        if self.name == "laplacian":
            from featurestore.learning.pairwise import manhattan

            return self._decay(self._fine(reduce(iadd, map(manhattan, rows, own))))
        kernel = reduce(iadd, (a @ b.T for a, b in zip(rows, own, strict=True))) if known is None else known
        if self.name == "linear":
            return kernel
        if self.name in ("poly", "sigmoid"):
            return self._bend(kernel.astype(np.float64, copy=False))
        kernel = self._fine(kernel)
        kernel *= -2
        kernel += squared_lengths(rows)[:, None]
        kernel += self.norms
        self._decay(np.maximum(kernel, 0, out=kernel))
        if self.name == "wavelet":
            from featurestore.learning.pairwise import cosine_products

            frequency = 1.75 / (self.width / 2) ** 0.5
            for a, b in zip(rows, own, strict=True):
                kernel *= cosine_products(a * frequency, b * frequency)
        return kernel

    def _fine(self, values: Matrix) -> Matrix:
        return values if self.quick else values.astype(np.float64, copy=False)

    def _bend(self, inner: Matrix) -> Matrix:
        inner /= self.width
        inner += self.offset
        return np.power(inner, self.degree, out=inner) if self.name == "poly" else np.tanh(inner, out=inner)

    def _decay(self, distances: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            distances *= max(-1 / self.width, float(np.finfo(distances.dtype).min))
        return np.exp(distances, out=distances)


@dataclass(frozen=True, eq=False)
class Dual:
    """Scores K W + b, from W (n, k)."""

    kernel: Kernel
    weights: Matrix
    bias: float | Vector

    def __call__(self, test: Rows) -> Prediction:
        return highest(np.concatenate([band @ self.weights for band in self.kernel(test)]) + self.bias)


@dataclass(unsafe_hash=True, kw_only=True)
class KernelClassifier(Classifier):
    kernel: KernelName = "rbf"
    width: Positive | None = None
    degree: Annotated[int, Meta(ge=1, le=20)] = 3
    offset: Annotated[float, Meta(ge=-1e30, le=1e30)] = 1.0
    balanced: bool = False
    landmarks: Count | None = None
    seed: Seed = 0

    @property
    def is_definite(self) -> bool:
        return self.kernel != "sigmoid" and (self.kernel != "poly" or self.offset >= 0)

    def landmarks_for(self, rows: int) -> int:
        """How many of so many training rows the kernel is approximated from; 0 for an exact fit."""
        count = self.landmarks or (LANDMARKS if rows > MOST_EXACT_ROWS else rows)
        return count if count < rows and self.kernel != "linear" else 0

    def approximation(self, rows: int) -> str:
        return counted(count, "landmark") if (count := self.landmarks_for(rows)) else ""

    def model_memory(self, shape: Shape) -> int:
        return 0 if self.kernel == "linear" else 4 * shape.p * (self.landmarks_for(shape.n) or shape.n)

    def shared_memory(self, rows: int) -> int:
        """The bytes of one group's shared products among so many training rows; 0 where it takes none."""
        return 4 * rows**2 if rows <= _MOST_SHARED_ROWS and self.kernel != "laplacian" else 0

    def kernel_memory(self, shape: Shape, fit: int, scoring: int = 0) -> int:
        """The bytes for an exact fit and then for up to as many new rows, given what each step takes itself."""
        shared = self.shared_memory(shape.n)
        # The fold keeps each group's products among the training rows, and then those with the new rows too.
        return (
            shape.groups * shared + max(fit, (shape.groups + 1) * shared + scoring) + self.band_memory(shape, shape.n)
        )

    def band_memory(self, shape: Shape, exemplars: int) -> int:
        """The bytes for working out a band of the kernel to so many of the training rows."""
        rows, waves = min(shape.n, PANEL), self.kernel == "wavelet"
        return (12 + 8 * waves) * rows * exemplars + (8 * rows + 24 * waves * exemplars) * shape.p

    def scaling(self) -> Scaling:
        return self.scale if self.kernel in ("linear", "poly", "sigmoid") else super().scaling()

    def kernel_of(self, design: Design, default_width: float) -> Kernel:
        settings = self.kernel, float(self.width or default_width), self.degree, self.offset
        return Kernel(*settings, design.exemplars, design.norms(), self.shared_memory(design.n) > 0)

"""Local binary patterns, equal to scikit-image's bit for bit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from featurestore.arrays import Array, Bytes, Indices, Vector
from featurestore.compiling import compiled
from featurestore.errors import UsageError
from featurestore.extractors.extractor import Descriptor

_TABLE_POINTS = 16
"""The most points for which an array with an entry per pattern is small."""


@dataclass(frozen=True)
class Lbp(Descriptor):
    """The L2-normalised histogram of the patterns of all pixels whose circle lies within the image."""

    points: Annotated[int, Meta(ge=2, le=64)] = 16
    radius: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    method: Literal["nri_uniform", "uniform", "ror", "default"] = "nri_uniform"

    native_size = 256
    released = "normalise points radius method"

    def __post_init__(self) -> None:
        super().__post_init__()
        if "uniform" not in self.method and self.points > _TABLE_POINTS:
            raise UsageError(f"lbp(method={self.method}) has 2^points bins: use {_TABLE_POINTS} points at most.")

    @property
    def border(self) -> int:
        return math.ceil(self.radius)

    @property
    def bins(self) -> int:
        uniform = {"nri_uniform": self.points * (self.points - 1) + 3, "uniform": self.points + 2}
        return uniform.get(self.method, 1 << self.points)

    def smallest_size(self) -> int:
        return 2 * self.border + 1

    def describer(self, size: int) -> Callable[[Bytes], Vector]:
        fast = self.method == "nri_uniform" and self.points <= _TABLE_POINTS
        count = self._fast_counter() if fast else self._count

        def describe(image: Bytes) -> Vector:
            counts = count(image)
            return counts / math.sqrt(counts @ counts)

        return describe

    def _count(self, image: Bytes) -> Indices:
        from skimage.feature import local_binary_pattern

        inner = slice(self.border, -self.border)
        patterns = local_binary_pattern(image, self.points, self.radius, self.method)[inner, inner]
        return np.bincount(patterns.astype(int).ravel(), minlength=self.bins)

    def _fast_counter(self) -> Callable[[Bytes], Indices]:
        angles = 2 * np.pi * np.arange(self.points) / self.points
        down, right = np.round([-self.radius * np.sin(angles), self.radius * np.cos(angles)], 5)
        kernel, table, border = compiled()(_count_patterns), self._bin_of_pattern(), self.border
        return lambda image: kernel(image, down, right, border, table)

    def _bin_of_pattern(self) -> Bytes:
        """All zeros, then each run of ones by its length and rotation, then all ones, then the rest."""
        points, full = self.points, (1 << self.points) - 1
        runs = [((1 << ones) - 1) * (full + 2) >> turn & full for ones in range(1, points) for turn in range(points)]
        table = np.full(full + 1, self.bins - 1, np.uint8)
        table[[0, *runs, full]] = np.arange(self.bins - 1)
        return table


def _count_patterns(image: Bytes, down: Vector, right: Vector, border: int, table: Bytes) -> Array:
    """The histogram of `table[pattern]`, where bit i compares the pixel with the one at (down[i], right[i]).

    On flat ground rounding decides that comparison, so the interpolation keeps scikit-image's operations and
    their order. The inner loop runs along a row, which lets it use vector instructions.
    """
    size, grey = len(image), image.astype(np.float64)
    width = size - 2 * border
    columns = np.arange(border, size - border) + right.reshape(-1, 1)
    fractions = columns - np.floor(columns)
    counts, patterns = np.zeros(table.max() + 1, np.int64), np.empty(width, np.int64)
    for row in range(border, size - border):
        patterns[:] = 0
        centre = grey[row, border:]
        for point in range(len(down)):
            y, x, across = row + down[point], columns[point, 0], fractions[point]
            above, below, first, second = math.floor(y), math.ceil(y), math.floor(x), math.ceil(x)
            a, b, c, d = grey[above, first:], grey[above, second:], grey[below, first:], grey[below, second:]
            fall, bit = y - above, 1 << point
            for i in range(width):
                top = (1 - across[i]) * a[i] + across[i] * b[i]
                bottom = (1 - across[i]) * c[i] + across[i] * d[i]
                patterns[i] |= bit if (1 - fall) * top + fall * bottom >= centre[i] else 0
        for pattern in patterns:
            counts[table[np.uint16(pattern)]] += 1
    return counts

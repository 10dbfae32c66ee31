"""Histograms of oriented gradients, as scikit-image defines them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from PIL import Image

from featurestore.arrays import Array, Bytes, Matrix, Vector
from featurestore.compiling import compiled
from featurestore.errors import UsageError
from featurestore.extractors.extractor import Descriptor, Kit, Order

_EPSILON = 1e-5


@dataclass(frozen=True)
class Hog(Descriptor):
    """`cells` cells a side, of whole pixels, normalised in overlapping blocks of `block` cells a side."""

    orientations: Annotated[int, Meta(ge=1, le=180)] = 9
    cells: Annotated[int, Meta(ge=1)] = 16
    block: Annotated[int, Meta(ge=1)] = 2
    norm: Literal["l1", "l1-sqrt", "l2", "l2-hys"] = "l2-hys"

    native_size = 64
    released = "normalise orientations cells block norm"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.block > self.cells:
            raise UsageError(f"A hog block of {self.block} cells needs cells={self.block} or more.")

    def smallest_size(self) -> int:
        return max(self.cells, 3)

    def plan(self, order: Order) -> Kit:
        """The first recipe gave more than `cells` cells at the sizes that are now enlarged."""
        spec = super().plan(order).spec
        return Kit(spec if self._side(spec.size) == spec.size else replace(spec, recipe=2))

    def _side(self, size: int) -> int:
        """The size, or the next multiple of `cells` if whole cells would leave room for another."""
        return size if size // (size // self.cells) == self.cells else self.cells * (size // self.cells + 1)

    def describer(self, size: int) -> Callable[[Bytes], Vector]:
        if (side := self._side(size)) != size:
            enlarged, bicubic = self.describer(side), Image.Resampling.BICUBIC
            return lambda image: enlarged(np.asarray(Image.fromarray(image).resize((side, side), bicubic)))
        histograms, table, cell = compiled()(_cell_histograms), self._bin_of_gradient(), size // self.cells
        places = np.arange(self.cells**2).reshape(self.cells, -1)
        blocks = np.lib.stride_tricks.sliding_window_view(places, (self.block,) * 2).reshape(-1, self.block**2)

        def describe(image: Bytes) -> Vector:
            cells = histograms(image, cell, self.orientations, table)
            return self._normalised(cells.take(blocks, axis=0).reshape(len(blocks), -1)).ravel()

        return describe

    def _bin_of_gradient(self) -> Bytes:
        """(511, 511): a gradient of bytes has so few values that a table replaces the arc tangent."""
        steps = np.arange(-255.0, 256.0)
        degrees = np.rad2deg(np.arctan2(steps[:, None], steps)) % 180
        edges = np.float32(180 / self.orientations) * np.arange(1, self.orientations, dtype=np.float32)
        return np.array(np.searchsorted(edges, degrees, side="right"), np.uint8)

    def _normalised(self, blocks: Matrix) -> Matrix:
        if self.norm.startswith("l1"):
            shares: Matrix = blocks / (blocks.sum(axis=1, keepdims=True) + _EPSILON)
            return np.sqrt(shares) if self.norm == "l1-sqrt" else shares
        return _unit(np.minimum(_unit(blocks), 0.2)) if self.norm == "l2-hys" else _unit(blocks)


def _unit(rows: Matrix) -> Matrix:
    lengths: Matrix = np.sqrt(np.einsum("ij,ij->i", rows, rows) + _EPSILON**2)
    return rows / lengths[:, None]


def _cell_histograms(image: Bytes, cell: int, orientations: int, table: Bytes) -> Array:
    """(cells², orientations): the mean gradient magnitude of each cell, by direction."""
    size = len(image)
    cells = size // cell
    sums = np.zeros((cells * cells, orientations))
    down, right = np.zeros(size, np.int32), np.zeros(size, np.int32)
    magnitudes, owners = np.empty(size), np.arange(size) // cell
    for row in range(cells * cell):
        inside = 0 < row < size - 1
        above, here, below = image[row - inside], image[row], image[row + inside]
        for x in range(size - 2):
            right[x + 1] = np.int32(here[x + 2]) - np.int32(here[x])
        for x in range(size):
            down[x] = np.int32(below[x]) - np.int32(above[x])
            magnitudes[x] = np.sqrt(down[x] * down[x] + right[x] * right[x])
        band = sums[row // cell * cells :]
        for x in range(cells * cell):
            direction = table[np.uint16(down[x] + 255), np.uint16(right[x] + 255)]
            band[np.uint32(owners[x]), direction] += magnitudes[x]
    return sums / cell**2

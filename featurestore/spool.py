"""A matrix in a scratch file, for work that would not fit in memory."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.errors import DataError
from featurestore.machine import cache_folder


def scratch_folder() -> TemporaryDirectory[str]:
    """In the user's cache, since the system's folder for such files often lies in memory."""
    return TemporaryDirectory(dir=cache_folder("scratch"))


def require_room(size: int, what: object) -> None:
    """A small file can declare any size, so the disk is asked before it is filled."""
    if size > shutil.disk_usage(folder := cache_folder("scratch")).free:
        raise DataError(f"{what} needs {size >> 20:,} MB in {folder}. Set FSTORE_CACHE to a larger disk.")


def bands_within(rows: int, width: int, size: int) -> Iterator[slice]:
    """Runs of rows that each take about `size` bytes as float32."""
    step = max(1, size // (4 * max(width, 1)))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


@dataclass(frozen=True)
class Spool:
    """Rows of float32, which are written and read in any order."""

    path: Path
    width: int

    def write(self, rows: Indices, values: Matrix) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            for place, run in self._runs(rows, np.ascontiguousarray(values, np.float32)):
                file.seek(place)
                file.write(run.data)

    def read(self, rows: Indices) -> Matrix:
        values = np.empty((len(rows), self.width), np.float32)
        with self.path.open("rb") as file:
            for place, run in self._runs(rows, values):
                file.seek(place)
                file.readinto(run.data)
        return values

    def _runs(self, rows: Indices, values: Array) -> Iterator[tuple[int, Array]]:
        """Each run of consecutive rows, with its place in the file."""
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        return zip((rows[starts] * 4 * self.width).tolist(), np.split(values, starts[1:]), strict=False)

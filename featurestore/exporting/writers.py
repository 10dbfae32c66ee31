"""One writer for each format of `export`. All but MATLAB's take a band of rows at a time."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from featurestore.arrays import Matrix, Texts
from featurestore.errors import UsageError
from featurestore.exporting.lazy_matrix import LazyMatrix
from featurestore.reporting.outputs import write_rows
from featurestore.storage.version_file import text_column

_LARGEST_MAT, _TILE = 2**31 - 1024, 256


@dataclass(frozen=True)
class Contents:
    matrix: LazyMatrix
    titles: Sequence[str]
    """Of the matrix's columns."""
    texts: Mapping[str, Texts]

    def table(self, band: slice, values: Matrix) -> pa.Table:
        columns = np.empty(values.shape[::-1], np.float32)
        for start in range(0, len(values), _TILE):  # a transposition is fast only within the cache
            columns[:, start : start + _TILE] = values[start : start + _TILE].T
        numbers = [pa.Array.from_buffers(pa.float32(), len(each), [None, pa.py_buffer(each)]) for each in columns]
        texts = [text_column(cells[band]) for cells in self.texts.values()]
        return pa.Table.from_arrays([*texts, *numbers], [*self.texts, *self.titles])

    def arrays(self, forbidden: str) -> dict[str, Texts]:
        """The texts, under names that have an underscore for whatever the format forbids."""
        names = [re.sub(forbidden, "_", name) for name in self.texts]
        names = [f"x{name}" if name.startswith("_") else name for name in names]
        for name, own in zip(names, self.texts, strict=True):
            if ["X", *names].count(name) > 1:
                raise UsageError(f"In this format, the column {own!r} would take another's name. Export to .parquet.")
        return dict(zip(names, self.texts.values(), strict=True))


def _write_table(contents: Contents, path: Path) -> None:
    write_rows((contents.table(*band) for band in contents.matrix), path)


def _write_npz(contents: Contents, path: Path) -> None:
    with ZipFile(path, "w") as archive:
        for name, cells in contents.arrays(r"[/\\]").items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, cells.astype(str))
        with archive.open("X.npy", "w", force_zip64=True) as member:
            npy.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": contents.matrix.shape})
            for _, values in contents.matrix:
                member.write(values.astype("<f4", copy=False).data.cast("B"))


def _write_hdf5(contents: Contents, path: Path) -> None:
    import h5py

    with h5py.File(path, "w", track_order=True) as file:
        for name, cells in contents.arrays("/").items():
            file.create_dataset(name, data=cells, dtype=h5py.string_dtype())
        matrix = file.create_dataset("X", contents.matrix.shape, "f4")
        for band, values in contents.matrix:
            matrix[band] = values


def _write_mat(contents: Contents, path: Path) -> None:
    from scipy.io import savemat

    if 4 * np.prod(contents.matrix.shape) > _LARGEST_MAT:
        raise UsageError("A .mat file holds a matrix of 2 GB at most. Export to .h5, which MATLAB reads too.")
    savemat(path, {"X": contents.matrix.whole, **contents.arrays(r"[^A-Za-z0-9]")}, oned_as="column")


WRITERS: dict[str, Callable[[Contents, Path], None]] = {
    ".npz": _write_npz,
    ".mat": _write_mat,
    ".csv": _write_table,
    ".parquet": _write_table,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
}

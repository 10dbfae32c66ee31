"""What is to be imported: read once, checked whole, and held in a scratch file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePath
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from featurestore.arrays import Indices, Texts
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.sheets import columns_of_frame, read_sheets
from featurestore.errors import DataError, FstoreError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.importing.readers.numpy_files import open_npy
from featurestore.importing.readers.pieces import (
    Piece,
    Reader,
    Stored,
    array_pieces,
    as_cells,
    frame_pieces,
    require_length,
)
from featurestore.importing.titles import roles_of
from featurestore.sources.kinds import file_at
from featurestore.spool import Spool, bands_within
from featurestore.wording import examples

BAND_BYTES = 32 * 2**20
READERS = {
    ".npz": "numpy_files:read_npz",
    ".npy": "numpy_files:read_npy",
    ".parquet": "parquet_files:read_parquet",
    ".mat": "matlab_files:read_mat",
    **dict.fromkeys([".csv", ".tsv", ".txt"], "csv_files:read_csv"),
    **dict.fromkeys([".h5", ".hdf5"], "hdf5_files:read_hdf5"),
}
"""By name, so that each library is loaded only for its own format."""


@dataclass(frozen=True, eq=False)
class Incoming:
    vectors: Spool
    columns: dict[str, Texts]
    """Under the dataset's names where they have a role, and otherwise under their own."""
    titles: dict[str, str]
    """What the file calls each column that has a role."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def names(self) -> Texts:
        """What messages call the rows."""
        return self.columns["path" if "path" in self.columns else "hash"]

    def banded(self, rows: Indices) -> Iterator[Indices]:
        """The rows, in parts whose vectors may be held at once."""
        return (rows[band] for band in bands_within(len(rows), self.vectors.width, BAND_BYTES))

    def digests(self) -> Texts:
        """The SHA-256 of each vector, in which the two zeros are one."""
        parts = self.banded(np.arange(len(self)))
        return np.array([sha256(row).hexdigest() for rows in parts for row in self.vectors.read(rows) + 0], object)


def receive(source: Any, paths: Any, named: Sequence[str], scratch: Path) -> Incoming:
    """Read a file or an array to its end. `paths` adds columns to the source's own, or replaces them."""
    given, cells, count, spool = _path_columns(paths), defaultdict[str, list[str]](list), 0, None
    unfit: list[int] = []
    for piece in _pieces(source, named):
        spool = spool or Spool(scratch, piece.vectors.shape[1])
        if piece.vectors.shape[1] != spool.width:
            raise DataError(f"The vectors differ in width: {spool.width:,} and {piece.vectors.shape[1]:,}.")
        with np.errstate(over="ignore"):
            vectors = piece.vectors.astype(np.float32, order="C", copy=False)
            unfit += (count + np.flatnonzero(~np.isfinite(np.abs(vectors).sum(axis=1)))).tolist()
        spool.write(np.arange(count, count := count + len(vectors)), vectors)
        for title, own in piece.cells.items():
            cells[title] += own
    if not (spool and spool.width and count):
        raise DataError("There are no vectors to import.")
    incoming = _with_roles(spool, [cells, given], count)
    if unfit:
        rows = examples([f"{incoming.names[row]} (row {row + 1})" for row in unfit])
        raise DataError(
            f"Some values are missing, NaN, infinite or too large for float32, in: {rows}. Mend or drop them."
        )
    return incoming


def _with_roles(spool: Spool, tables: Iterable[Mapping[str, list[str]]], count: int) -> Incoming:
    columns, titles = dict[str, Texts](), dict[str, str]()
    for table in tables:
        titles |= (own := roles_of(table))
        roles = {title: role for role, title in own.items()}
        for title, cells in table.items():
            require_length(title, len(cells), count, spool.width)
            if (role := roles.get(title, title)) in columns.keys() & {"path", "hash"}:
                _refuse_another_order(columns[role], cells)
            columns[role] = np.array(cells, object)
    if "hash" not in columns and _are_numbers(columns.get("path", ())) and (title := _column_of_files(columns, titles)):
        columns["path"], titles["path"] = columns.pop(title), title
    if not columns.keys() & {"path", "hash"}:
        raise UsageError(
            "Nothing says which image each vector is of. Give the file a `path` or `hash` column, "
            "or list the images in the rows' order and pass: --paths FILE"
        )
    return Incoming(spool, columns, titles)


def _refuse_another_order(own: Texts, given: list[str]) -> None:
    """`paths` is laid beside the vectors row by row, and is not joined to them."""
    found = {} if _are_numbers(own) else FileIndex(PurePath(), given).find(own)
    for row, name in enumerate(own):
        if row not in found.get(name, [row]):
            raise DataError(
                f"--paths has the images in another order than the vectors: row {row + 1} is {given[row]!r} there, "
                f"and {name!r} beside the vectors. Sort it as they are."
            )


def _are_numbers(names: Iterable[str]) -> bool:
    """Which may only count the rows, and fit numbered files by chance."""
    return all(name.isdigit() for name in names)


def _column_of_files(columns: Mapping[str, Texts], roles: Mapping[str, str]) -> str:
    """The one column without a role that is full of images' names, such as an index that has no title."""
    found = [title for title, cells in columns.items() if title not in roles and all(map(is_named_as_image, cells))]
    return found[0] if len(found) == 1 else ""


def _pieces(source: Any, named: Sequence[str]) -> Iterator[Piece]:
    if not isinstance(source, str | os.PathLike):
        with _reading("the vectors"):
            yield from frame_pieces(source, named) if hasattr(source, "columns") else _matrix_pieces(source)
        return
    file = _existing(source)
    if file.suffix.lower() not in READERS:
        raise UsageError(f"Cannot import {file}. Name a file that ends in one of: {', '.join(READERS)}.")
    read: Reader = resolve_name(f"featurestore.importing.readers.{READERS[file.suffix.lower()]}")
    with _reading(file):
        yield from read(file, named)


def _matrix_pieces(matrix: Any) -> Iterator[Piece]:
    """A lazy array is computed a piece at a time."""
    array = matrix if isinstance(getattr(matrix, "dtype", None), np.dtype) else np.asarray(matrix)
    return (Piece(np.asarray(piece.vectors), {}) for piece in array_pieces({"X": Stored.of(array)}, ()))


def _path_columns(paths: Any) -> dict[str, list[str]]:
    """From a list of paths or a table of columns, in memory or in a file."""
    if paths is None:
        return {}
    if isinstance(paths, set | frozenset):
        raise UsageError("A set of paths has no order. Give a list, in the order of the vectors.")
    if hasattr(paths, "columns"):
        return dict(columns_of_frame(paths))
    if not isinstance(paths, str | os.PathLike):
        table = paths if isinstance(paths, Mapping) else {"path": paths}
        return {str(title): as_cells(pa.array(_listed(table[title]), from_pandas=True).to_pylist()) for title in table}
    with _reading(file := _existing(paths)):
        if file.suffix.lower() == ".npy":
            return {"path": as_cells(open_npy(file, file.name).rows(slice(None)))}
        sheet = next(iter(read_sheets(file_at(file), FileIndex(file.parent, []))), None)
        if not sheet or not (rows := [row for row in sheet.rows if any(row)]):
            raise DataError(f"{file} is empty.")
        header = [title.strip() for title in rows[0]]
        has_header = not any(map(is_named_as_image, header)) and bool(roles_of(header).keys() & {"path", "hash"})
        if has_header and (len(header) > 1 or file.suffix.lower() not in (".txt", ".csv")):
            return {title: ["".join(row[at : at + 1]) for row in rows[1:]] for at, title in enumerate(header)}
        # In a plain list, a space or a comma is part of the path.
        lines = [line.strip().strip('"') for line in file.read_text(sheet.encoding).split("\n") if line.strip()]
        return {header[0]: lines[1:]} if has_header else {"path": lines}


def _listed(values: Any) -> list[Any]:
    return [os.fspath(value) if isinstance(value, os.PathLike) else value for value in values]


def _existing(name: str | os.PathLike[str]) -> Path:
    if not (file := Path(name).expanduser()).is_file():
        raise UsageError(f"There is no file at {file}.")
    return file


@contextmanager
def _reading(what: object) -> Iterator[None]:
    """Five libraries raise errors of every kind at a spoilt file. This makes one of them all."""
    try:
        yield
    except (FstoreError, MemoryError):
        raise
    except Exception as error:
        cure = " Save its text as UTF-8." if isinstance(error, UnicodeError) or "UTF8" in str(error) else ""
        raise DataError(f"Cannot read {what}: {str(error)[:300].rstrip('.')}.{cure}") from error

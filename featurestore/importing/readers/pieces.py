"""What every reader gives, and how the two kinds of file, named arrays and tables, become that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from featurestore.arrays import Array
from featurestore.datasets.sheets import text_of_cell
from featurestore.errors import DataError, UsageError
from featurestore.importing.titles import roles_of, vector_columns
from featurestore.spool import bands_within, require_room
from featurestore.wording import examples

PIECE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Piece:
    """The next vectors (n, p) of a file, and the next cells of its other columns. The two need not keep step."""

    vectors: Array
    cells: Mapping[str, list[str]]


Reader: TypeAlias = Callable[[Path, Sequence[str]], Iterator[Piece]]
"""From a file, and the names that `--vectors` gave."""


@dataclass(frozen=True)
class Stored:
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    is_numeric: bool
    rows: Callable[[slice], Array]

    @classmethod
    def of(cls, array: Any) -> "Stored":
        """From anything that is sliced as NumPy's arrays are."""
        return cls(array.shape, array.dtype.kind in "fiub", array.__getitem__)

    @property
    def is_matrix(self) -> bool:
        return self.is_numeric and len(self.shape) > 1


def as_cells(values: Any) -> list[str]:
    """Typed values as texts. Bytes must be UTF-8."""
    values = values.ravel().tolist() if isinstance(values, np.ndarray) else values
    return [value.decode() if isinstance(value, bytes) else text_of_cell(value) for value in values]


def require_length(title: str, length: int, count: int, width: int) -> None:
    if length != count:
        raise DataError(f"There are {count:,} vectors of {width:,} values, but {length:,} of {title!r}.")


def array_pieces(arrays: Mapping[str, Stored], named: Sequence[str]) -> Iterator[Piece]:
    """The vectors are in the array that is `named`, or in `X`, or in the only matrix."""
    matrices = [name for name, array in arrays.items() if array.is_matrix and max(array.shape[1:]) > 1 < array.shape[0]]
    chosen = named or (["X"] if "X" in arrays else matrices)
    if len(chosen) != 1 or chosen[0] not in arrays:
        held = examples([f"{name} {array.shape}" for name, array in arrays.items()], 10) or "nothing"
        raise UsageError(f"Name the one array that holds the vectors, with --vectors NAME. The file has: {held}.")
    matrix = arrays[chosen[0]]
    if not matrix.is_matrix or sum(side != 1 for side in matrix.shape[1:]) > 1:
        raise DataError(
            f"{chosen[0]} must be a matrix of real numbers with a row for each image, and its shape is {matrix.shape}."
        )
    count, width = matrix.shape[0], prod(matrix.shape[1:])
    require_room(4 * count * width, chosen[0])
    others = {name: array for name, array in arrays.items() if name != chosen[0] and 0 < len(array.shape) < 3}
    for name in roles_of(others).values():
        require_length(name, prod(others[name].shape), count, width)
    cells = {
        name: as_cells(array.rows(slice(None)))
        for name, array in others.items()
        if prod(array.shape) == count == max(array.shape)
    }
    for band in bands_within(count, width, PIECE_BYTES):
        yield Piece(matrix.rows(band).reshape(-1, width), {} if band.start else cells)


def frame_pieces(frame: Any, named: Sequence[str]) -> Iterator[Piece]:
    """From pandas, with its index, or from any table that Arrow reads."""
    table = pa.table(frame.rename(columns=str) if hasattr(frame, "iloc") else frame)
    vectors = typed_vector_columns(table.schema, named)
    for batch in table.to_batches(max(1, PIECE_BYTES * len(table) // max(table.nbytes, 1))):
        if len(batch):
            yield table_piece(batch, vectors)


def typed_vector_columns(schema: pa.Schema, named: Sequence[str]) -> list[str]:
    """A column for each feature, or one column of lists."""
    types = {field.name: field.type for field in schema}
    lists = [name for name, kind in types.items() if pa.types.is_nested(kind) and _holds_numbers(kind)]
    vectors = vector_columns(list(types), named, lists)
    for name in vectors:
        if not _holds_numbers(types[name]) or (name in lists and len(vectors) > 1):
            raise DataError(f"The vectors are columns of numbers or one of lists, and {name!r} is {types[name]}.")
    return vectors


def _holds_numbers(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_nested(kind) and hasattr(kind, "value_type") else kind
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def table_piece(batch: pa.RecordBatch, vectors: Sequence[str]) -> Piece:
    """A missing number becomes NaN."""
    numbers, chosen = batch.select(vectors), set(vectors)
    cells = {
        field.name: as_cells(batch[place].to_pylist())
        for place, field in enumerate(batch.schema)
        if field.name not in chosen and not pa.types.is_nested(field.type)
    }
    if len(vectors) == 1 and pa.types.is_nested(numbers[0].type):
        lengths = numbers[0].value_lengths().to_pylist()
        if len(set(lengths)) > 1 or None in lengths:
            raise DataError(f"The vectors in {vectors[0]!r} differ in width, or some are missing.")
        numbers = pa.RecordBatch.from_arrays([numbers[0].flatten()], vectors)
    return Piece(np.asarray(numbers.to_tensor(null_to_nan=True, row_major=False)).reshape(len(batch), -1), cells)

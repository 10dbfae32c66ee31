"""Parquet: a column for each feature, or one column of lists."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from featurestore.errors import DataError
from featurestore.importing.readers.pieces import PIECE_BYTES, Piece, table_piece
from featurestore.importing.titles import vector_columns


def read_parquet(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    with ParquetFile(file, pre_buffer=False, buffer_size=2**16) as table:
        types = {field.name: field.type for field in table.schema_arrow}
        lists = [name for name, kind in types.items() if pa.types.is_nested(kind) and _holds_numbers(kind)]
        vectors = vector_columns(list(types), named, lists)
        for name in vectors:
            if not _holds_numbers(types[name]) or (name in lists and len(vectors) > 1):
                raise DataError(f"The vectors are columns of numbers or one of lists, and {name!r} is {types[name]}.")
        for group in range(table.num_row_groups):
            facts = table.metadata.row_group(group)
            values = sum(facts.column(column).num_values for column in range(facts.num_columns))
            rows = max(1, PIECE_BYTES * facts.num_rows // max(4 * values, 1))
            for batch in table.iter_batches(rows, [group], use_threads=False):
                yield table_piece(batch, vectors)


def _holds_numbers(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_nested(kind) and hasattr(kind, "value_type") else kind
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

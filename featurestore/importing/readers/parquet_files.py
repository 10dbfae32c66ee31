"""Parquet: a column for each feature, or one column of lists."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pyarrow.parquet import ParquetFile

from featurestore.importing.readers.pieces import PIECE_BYTES, Piece, table_piece, typed_vector_columns


def read_parquet(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    with ParquetFile(file, pre_buffer=False, buffer_size=2**16) as table:
        vectors = typed_vector_columns(table.schema_arrow, named)
        for group in range(table.num_row_groups):
            facts = table.metadata.row_group(group)
            values = sum(facts.column(column).num_values for column in range(facts.num_columns))
            rows = max(1, PIECE_BYTES * facts.num_rows // max(4 * values, 1))
            for batch in table.iter_batches(rows, [group], use_threads=False):
                yield table_piece(batch, vectors)

"""Writing results to the user's files."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.drafts import replacing
from featurestore.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

ROW_FORMATS = (".csv", ".parquet")
REPORT_FORMATS = (".html", ".md", ".csv", ".tex", ".pdf", ".svg", ".png")


def suffix_of(path: str | Path, formats: Collection[str]) -> str:
    """The file's extension. Call it before the work, so that a wrong name costs nothing."""
    path = Path(path)
    if path.suffix.lower() not in formats or path.is_dir():
        raise UsageError(f"Cannot write {path}. Name a file that ends in one of: {', '.join(formats)}.")
    folder = next(each for each in path.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"Cannot write {path}: {folder} is not a folder that you may write to. Name another place.")
    return path.suffix.lower()


def writing(path: str | Path) -> AbstractContextManager[Path]:
    """A draft of a user's file, in folders made as needed, so that a failure spoils no older file."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return replacing(path)


def write_rows(rows: "pa.Table | Iterator[pa.Table]", path: str | Path) -> None:
    """A table, or its parts one by one, as Parquet or CSV, by the extension."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    as_parquet = suffix_of(path, ROW_FORMATS) == ".parquet"
    with writing(path) as draft, ExitStack() as stack:
        writer = None
        for table in rows if isinstance(rows, Iterator) else [rows]:
            texts = [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]
            table = table if as_parquet else _inert_table(table, texts)
            # Measured numbers do not repeat, so trying to pack them only takes time.
            packing = {"use_dictionary": texts, "compression": dict.fromkeys(texts, "snappy")}
            start = partial(parquet.ParquetWriter, **packing) if as_parquet else csv.CSVWriter
            writer = writer or stack.enter_context(start(draft, table.schema))
            writer.write_table(table)


def _inert_table(table: "pa.Table", texts: Collection[str]) -> "pa.Table":
    import pyarrow as pa

    columns = [
        pa.array([text and inert(text) for text in column.to_pylist()], pa.string()) if name in texts else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, [inert(name) for name in table.column_names])


def inert(text: str) -> str:
    """The text behind an apostrophe if a spreadsheet would otherwise run it as a formula.

    Such a text that has an apostrophe already gets another, so that taking one off always gives the text back.
    """
    return f"'{text}" if re.match(r"(?![-+]?[0-9]*\.?[0-9]+\Z|.\Z)\s*[-=+@]", text.lstrip("'")) else text

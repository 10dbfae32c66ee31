"""Writing results to the user's files."""

import os
import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.drafts import replacing
from featurestore.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

ROW_FORMATS = (".csv", ".parquet")
REPORT_FORMATS = (".html", ".md", ".csv", ".tex", ".svg", ".png")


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


def write_rows(table: "pa.Table", path: str | Path) -> None:
    """As Parquet or CSV, by the extension."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    as_parquet = suffix_of(path, ROW_FORMATS) == ".parquet"
    texts = [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]
    with writing(path) as draft:
        if as_parquet:  # measured numbers do not repeat, so trying to pack them only takes time
            parquet.write_table(table, draft, use_dictionary=texts, compression=dict.fromkeys(texts, "snappy"))
            return
        columns = [
            pa.array([text and inert(text) for text in column.to_pylist()]) if name in texts else column
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        csv.write_csv(pa.table(columns, [inert(name) for name in table.column_names]), draft)


def inert(text: str) -> str:
    """The text behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if re.match(r"(?![-+]?[0-9]*\.?[0-9]+\Z|.\Z)\s*[-=+@]", text) else text

"""Delimited text, as programs and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from featurestore.errors import DataError
from featurestore.importing.readers.pieces import Piece, table_piece
from featurestore.importing.titles import vector_columns
from featurestore.reporting.outputs import inert

_BLOCK_BYTES, _TOP_LINES = 2**21, 20
_NUMBER = re.compile(r"\s*[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?\s*", re.I)
_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")
"""No evidence of a decimal comma."""


@dataclass(frozen=True)
class _Dialect:
    encoding: str
    delimiter: str
    decimal_point: str
    skipped: int
    """How many lines lie above the first row of values."""
    titles: list[str]


def read_csv(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    dialect = _dialect_of(file)
    titles = [title or " " * (place + 1) for place, title in enumerate(dialect.titles)]
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise DataError(f"{file} has several columns called {repeated[0]!r}. Rename all but one.")
    vectors = vector_columns(titles, named)
    reading = ReadOptions(
        use_threads=False,
        block_size=max(_BLOCK_BYTES, 256 * len(titles)),
        skip_rows=dialect.skipped,
        column_names=titles,
        encoding=dialect.encoding,
    )
    types = dict.fromkeys(titles, pa.string()) | dict.fromkeys(vectors, pa.float64())
    converting = ConvertOptions(column_types=types, decimal_point=dialect.decimal_point)
    parsing = ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank)
    with open_csv(file, reading, parsing, converting) as batches:
        for piece in (table_piece(batch, vectors) for batch in batches if len(batch)):
            yield _as_written(piece)


def _skip_if_blank(row: InvalidRow) -> str:
    return "error" if row.text.strip() else "skip"


def _dialect_of(file: Path) -> _Dialect:
    with file.open("rb") as stream:
        found = chardet.detect(stream.read(4096), include_encodings=("utf-8", "utf-16"), no_match_encoding="utf-8")
    encoding = found["encoding"] or "utf-8"
    with file.open(encoding=encoding) as text:
        lines = [line.removeprefix("\ufeff") for line in islice(text, _TOP_LINES)]
    delimiter = _delimiter_of("".join(lines))
    rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise DataError(f"{file} is empty.")
    top = next(place for place, count in enumerate(filled) if count >= max(2, max(filled) / 2) or count == max(filled))
    numbers = [cell for row in rows[top:] for cell in row if _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)]
    commas, points = (sum(mark in cell for cell in numbers) for mark in ",.")
    point = "," if commas > points and delimiter != "," else "."
    titles = [_plain(title.strip()) for title in rows[top]]
    if all(map(_NUMBER.fullmatch, titles)) and not _count_up(titles):
        return _Dialect(encoding, delimiter, point, top, list(map(str, range(len(titles)))))
    return _Dialect(encoding, delimiter, point, top + 1, titles)


def _delimiter_of(text: str) -> str:
    """Commas count for less, as each number may hold one. Spaces separate only where nothing else does."""
    unquoted = re.sub(r'"[^"]*"', "", text)
    counts = {each: unquoted.count(each) / (2 if each == "," else 1) for each in "\t;|,"}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "


def _count_up(titles: Sequence[str]) -> bool:
    """As the names do that pandas gives to the columns of an array."""
    return any(titles == [str(first + place) for place in range(len(titles))] for first in (0, 1))


def _as_written(piece: Piece) -> Piece:
    """Without the empty rows that a spreadsheet leaves, and without what `export` puts before a formula."""
    filled = ~np.isnan(piece.vectors).all(axis=1)
    for cells in piece.cells.values():
        filled |= np.array(cells, object) != ""
    rows = np.flatnonzero(filled).tolist()
    cells_of = {title: [_plain(cells[row]) for row in rows] for title, cells in piece.cells.items()}
    return Piece(piece.vectors if filled.all() else piece.vectors[filled], cells_of)


def _plain(text: str) -> str:
    return text[1:] if text.startswith("'") and inert(text[1:]) == text else text

"""A table file as rows of text. No cell is taken for a number or a missing value."""

import csv
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import chain
from typing import TYPE_CHECKING, Any

from featurestore.datasets.file_index import FileIndex
from featurestore.errors import DataError, UnopenableFileError
from featurestore.images.formats import is_named_as_image
from featurestore.sources.image_source import SourceFile

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_BYTES = 256 * 2**20
_DELIMITERS = "\t;,|"
_SAMPLE = 2**16
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5"),
)
"""What spreadsheets save. Any other, such as UTF-7, could only be a false match."""
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[str]]
    """Empty ones included, so that a row's place is its number in a spreadsheet, less one."""
    encoding: str = "utf-8"
    is_spaced: bool = False
    """Whether spaces separate the cells, so that an empty one leaves no trace."""


def read_sheets(file: SourceFile, index: FileIndex) -> list[Sheet]:
    """The format is told by content, and `index` has the files that it names. Only a workbook has several sheets."""
    if not file.exists():
        raise DataError(f"There is no label table at {file}. Check the path given to --labels.")
    data = _content(file)
    if data.startswith(b"PAR1"):
        return [Sheet(file.name, _parquet_rows(data, file))]
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook_sheets(data, file)
    return [_text_sheet(data, file, index)] if data else []


def _content(file: SourceFile) -> bytes:
    try:
        data = file.read(MAX_BYTES)
        if data and data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_BYTES + 1)
    except UnopenableFileError as error:
        raise DataError(f"Cannot read {file}: {error}.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(file, error) from error
    if data is None or len(data) > MAX_BYTES:
        raise DataError(f"{file} is past the limit of {MAX_BYTES >> 20} MB. Save only the columns you need.")
    return data


def _text_sheet(data: bytes, file: SourceFile, index: FileIndex) -> Sheet:
    import chardet

    encoding = str(chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"])
    try:
        text = data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise _unreadable(file, "it is not text in a known encoding") from error
    if _JSON_START.match(text) or file.place.suffix.lower() in (".json", ".jsonl"):
        return Sheet(file.name, _json_rows(text, file), encoding)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiter = _delimiter(text[:_SAMPLE], index)
    return Sheet(file.name, _text_rows(text, delimiter, file), encoding, is_spaced=delimiter == " ")


def _json_rows(text: str, file: SourceFile) -> list[list[str]]:
    """A header and a row for each record: of a list, or of a line."""
    lines = [text] if text.lstrip().startswith("[") else StringIO(text, newline=None)
    records = []
    for number, line in enumerate(lines, 1):
        try:
            value = json.loads(line, parse_float=str) if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise _unreadable(
                file, f"the text from line {number} is not JSON with one flat record for each image"
            ) from error
        records += value if isinstance(value, list) else [value]
    if not all(map(_is_record, records)) or (len(records) == 1 and _holds_records(records[0])):
        raise _unreadable(file, "it is not JSON with one flat record for each image")
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([text_of_cell(record.get(key)) for key in header] for record in records)]


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and not any(map(is_named_as_image, value))


def _holds_records(record: dict[str, object]) -> bool:
    """As a COCO file does."""
    return any(isinstance(each, dict) for value in record.values() if isinstance(value, list) for each in value)


def _text_rows(text: str, delimiter: str, file: SourceFile) -> list[list[str]]:
    rows = []
    try:
        for row in _reader(text, delimiter, strict=True):
            rows.append(row)
    except csv.Error as error:
        raise _unreadable(file, f"row {len(rows) + 1} has a stray quotation mark ({error})") from error
    return rows


def _reader(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = StringIO(text, newline="")
    trimmed = map(str.rstrip, lines) if delimiter == " " else lines
    return csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter(sample: str, index: FileIndex) -> str:
    """Titles mislead `csv.Sniffer`. Values hold spaces so often that those separate only where nothing else serves."""
    rows = {delimiter: list(_reader(sample, delimiter)) for delimiter in _DELIMITERS}
    usual = max(rows, key=lambda delimiter: _regular(rows[delimiter]))
    spaced = list(_reader(sample, " "))
    if _regular(rows[usual]) < _regular(spaced) // 2:
        is_list_of_paths = any(map(index.has_path, chain(*rows[usual])))
        return usual if is_list_of_paths else " "
    if any(map(index.knows, chain(*rows[usual]))):
        return usual
    return " " if any(map(index.knows, filter(is_named_as_image, chain(*spaced)))) else usual


def _regular(rows: list[list[str]]) -> int:
    """How many of the rows have one same number of cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _workbook_sheets(data: bytes, file: SourceFile) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names]
        return [Sheet(f"{file.name} (sheet {sheet.name})", _sheet_rows(sheet)) for sheet in sheets]
    except CalamineError as error:
        raise _unreadable(file, error) from error


def _sheet_rows(sheet: "CalamineSheet") -> list[list[str]]:
    rows = [list(map(text_of_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards speaks for all of its rows, but is stored in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _parquet_rows(data: bytes, file: SourceFile) -> list[list[str]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(file, error) from error
    # Widened directly, a float32's 0.1 would be 0.10000000149.
    typed = (own.cast(pa.string()).cast(pa.float64()) if own.type == pa.float32() else own for own in table.columns)
    columns = [map(text_of_cell, column.to_pylist()) for column in typed]
    return [table.column_names, *map(list, zip(*columns, strict=True))]


def columns_of_frame(frame: Any) -> list[tuple[str, list[str]]]:
    """Titles and cells: from pandas, with a named index as a column, or from any table that Arrow reads."""
    if hasattr(frame, "iloc"):
        frame = frame.reset_index() if set(frame.index.names) - {None, *frame.columns} else frame
        columns = [(name, values.astype(object).where(values.notna(), None)) for name, values in frame.items()]
    else:
        import pyarrow as pa

        columns = list(pa.table(frame).to_pydict().items())
    return [(str(name), list(map(text_of_cell, values))) for name, values in columns]


def text_of_cell(value: object) -> str:
    """A typed cell as its owner sees it: a spreadsheet holds 7 as 7.0."""
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _unreadable(file: SourceFile, cause: object) -> DataError:
    return DataError(f"Cannot read {file} as a table: {cause}. Save it again as CSV UTF-8 or as .xlsx.")

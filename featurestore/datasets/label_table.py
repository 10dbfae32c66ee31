"""Where a label table's header is, and which of its columns mean what."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.sheets import Sheet, read_sheets
from featurestore.datasets.spelling import tidy
from featurestore.errors import DataError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.sources.image_source import SourceFile
from featurestore.wording import counted, examples

LABEL_NAMES = re.compile(r"(class|finding)?labels?|class(name)?|category|findings?|diagnosis|dx|target")
GROUP_NAMES = re.compile(r"(patient|subject|participant)(id|no|number)?")
SOURCE_NAMES = re.compile(r"(lesion|slide|case)id")
"""What several images may come from, in a table that names no patients."""
SPLIT_NAMES = re.compile(r"split|subset|set|fold|partition")
PRIVATE_NAMES = re.compile(r".*(patient|subject|name|note|comment|remark|report|birth|dob|mrn).*")
_PATH_NAMES = re.compile(r"(file|image|img)?(name|path|id|file|index)?")
_NUMBER = re.compile(r"-?[\d.]+")
_HEADER_ROWS = 100


@dataclass(frozen=True)
class LabelTable:
    file: SourceFile
    name: str
    header: list[str]
    rows: list[list[str]]
    numbers: list[int]
    """Each row's number, as a spreadsheet shows it."""
    encoding: str
    has_header: bool

    @cached_property
    def _columns(self) -> dict[int, list[str]]:
        return {}

    def cells(self, column: int) -> list[str]:
        if column not in self._columns:
            self._columns[column] = [tidy(row[column]) if column < len(row) else "" for row in self.rows]
        return self._columns[column]

    def find(self, name: str) -> int | None:
        """The column that the user named, in any case and spacing."""
        exact = [column for column, title in enumerate(self.header) if title == name]
        found = exact or [column for column, title in enumerate(self.header) if title_key(title) == title_key(name)]
        if len(found) > 1 and len({tuple(self.cells(column)) for column in found}) > 1:
            raise DataError(f"{self.name} has {len(found)} columns called {name!r}. Rename all but one.")
        return found[0] if found else None

    def columns_called(self, names: re.Pattern[str]) -> list[int]:
        return [column for column, title in enumerate(self.header) if names.fullmatch(title_key(title))]

    def cite(self, row: int, cell: str) -> str:
        return f"{cell or 'blank'} (row {self.numbers[row]})"

    def ask(self, trouble: str, option: str, columns: Sequence[int] = (), also: str = "") -> UsageError:
        """Columns that have no names are shown with a value."""
        titles = [
            self.header[column] + ("" if self.has_header else f" ({self.cells(column)[0][:40]})")
            for column in columns or range(len(self.header))
        ]
        return UsageError(f"{self.name} {trouble}. Pass {option} with one of: {examples(titles, 60)}.{also}")


def read_label_table(file: SourceFile, named: Sequence[str], index: FileIndex) -> LabelTable:
    """The sheet that names images, or else has the best header, from there down. It should have the `named` columns."""
    sheets = [sheet for sheet in read_sheets(file, index) if any(map(_is_filled, sheet.rows))]
    if not sheets:
        raise DataError(f"{file} is empty. It needs a header and a row for each image.")
    if len(sheets) > 1:
        naming = [sheet for sheet in sheets if _first_image_row(sheet.rows, index) is not None]
        sheets = naming or [max(sheets, key=lambda sheet: _best_likeness(sheet, named))]
    if len(sheets) > 1:
        names = " and ".join(sheet.name for sheet in sheets)
        raise DataError(f"Both {names} name images. Save the rows that you want as a table of their own.")
    sheet = _without_remarks(sheets[0], index) if sheets[0].is_spaced else sheets[0]
    table = _below_header(file, sheet, _header_row(sheet, named, index))
    if sheet.is_spaced and _lacks_first_title(table):
        table = replace(table, header=["column1", *table.header])
    _check_widths(table, index, is_spaced=sheet.is_spaced)
    return table


def _without_remarks(sheet: Sheet, index: FileIndex) -> Sheet:
    """Blank the count of rows or the `#` comments that open a list. A comment that titles its columns is the header."""
    first, *rest = sheet.rows
    if len(first) == 1 and first[0].isdecimal() and any(row[1:] for row in rest):
        return replace(sheet, rows=[[], *rest])
    remarks = list(takewhile(lambda row: not row or (row[0].startswith("#") and not index.knows(row[0])), sheet.rows))
    if not (body := sheet.rows[len(remarks) :]):
        return sheet
    is_alone = sum(map(bool, remarks)) == 1

    def as_header(row: list[str]) -> list[str]:
        titles = list(filter(None, [row[0].lstrip("#"), *row[1:]])) if row else []
        fits = len(titles) == len(body[0]) and (is_alone or _PATH_NAMES.fullmatch(title_key(titles[0])))
        return titles if fits else []

    return replace(sheet, rows=[*map(as_header, remarks), *body])


def _lacks_first_title(table: LabelTable) -> bool:
    """Whether each row is a name and then a number for each title, as in CelebA's lists and R's tables."""
    if not table.has_header or table.columns_called(_PATH_NAMES):
        return False
    if {len(row) - 1 for row in table.rows} != {len(table.header)}:
        return False
    return all(map(_NUMBER.fullmatch, {cell for row in table.rows for cell in row[1:]}))


def _header_row(sheet: Sheet, named: Sequence[str], index: FileIndex) -> int | None:
    """Of the rows above the first image's, the likest to a header, if any. The rest are titles or orphans."""
    filled = [row for row, cells in enumerate(sheet.rows) if _is_filled(cells)][:_HEADER_ROWS]
    first = _first_image_row([sheet.rows[row] for row in filled], index)
    above = [row for row in filled[:first] or filled[:1] if not any(map(is_named_as_image, sheet.rows[row]))]
    if not above or (first == 0 and not any(_likeness(sheet.rows[above[0]], named)[:2])):
        return None
    return max(above, key=lambda row: _likeness(sheet.rows[row], named))


def _likeness(row: list[str], named: Sequence[str]) -> tuple[int, int, int]:
    """How like a header a row is: by its `named` titles, its usual ones, and its width."""
    keys = set(map(title_key, row)) - {""}
    usual = sum(any(map(names.fullmatch, keys)) for names in (LABEL_NAMES, GROUP_NAMES, _PATH_NAMES))
    return len(keys.intersection(map(title_key, named))), usual if len(keys) > 1 else 0, len(keys)


def _best_likeness(sheet: Sheet, named: Sequence[str]) -> tuple[int, int, int]:
    return max(_likeness(row, named) for row in sheet.rows[:_HEADER_ROWS])


def _below_header(file: SourceFile, sheet: Sheet, top: int | None) -> LabelTable:
    if top is None:
        titles, start = [""] * Counter(map(len, filter(_is_filled, sheet.rows))).most_common(1)[0][0], 0
    else:
        titles, start = sheet.rows[top], top + 1
    numbered = enumerate(sheet.rows[start:], start + 1)
    rows = {number: row for number, row in numbered if _is_filled(row) and row != titles}
    header = [tidy(title) or f"column{number}" for number, title in enumerate(titles, 1)]
    return LabelTable(file, sheet.name, header, list(rows.values()), list(rows), sheet.encoding, top is not None)


def _check_widths(table: LabelTable, index: FileIndex, *, is_spaced: bool) -> None:
    """Refuse a row whose cells may have slipped into other columns."""
    columns = len(table.header)
    for number, row in zip(table.numbers, table.rows, strict=True):
        is_long = len(row) > columns and _is_filled(row[columns:])
        if is_long or (is_spaced and 1 < len(row) < columns and any(map(index.knows, row))):
            cure = (
                "Spaces separate its cells, so none can be empty or hold a space. Save it with commas or tabs."
                if is_spaced
                else "Name every column, and put quotation marks round a value that holds the separator."
            )
            sizes = f"{len(row)} cells, but the table has {counted(columns, 'column')}"
            raise DataError(f"Row {number} of {table.name} has {sizes}. {cure}")


def _first_image_row(rows: list[list[str]], index: FileIndex) -> int | None:
    return next((number for number, row in enumerate(rows) if any(map(index.knows, row))), None)


def _is_filled(row: list[str]) -> bool:
    return bool("".join(row).strip())


def title_key(title: str) -> str:
    """`Patient ID` and `patient_id` are one name."""
    return re.sub(r"[ _-]", "", tidy(title).casefold())

"""Where a label table's header is, and which of its columns mean what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.sheets import Sheet, read_sheets
from featurestore.datasets.spelling import tidy
from featurestore.errors import DataError, UsageError
from featurestore.wording import examples

LABEL_NAMES = re.compile(r"(class|finding)?labels?|class(name)?|category|findings?|diagnosis|dx|target")
GROUP_NAMES = re.compile(r"(patient|subject|participant)(id|no|number)?")
SPLIT_NAMES = re.compile(r"split|subset|set|fold|partition")
PRIVATE_NAMES = re.compile(r".*(patient|subject|name|note|comment|report|birth|dob|mrn).*")
_PATH_NAMES = re.compile(r"(file|image|img)?(name|path|id|file|index)?")
_HEADER_ROWS = 100


@dataclass(frozen=True)
class LabelTable:
    name: str
    header: list[str]
    rows: list[list[str]]
    numbers: list[int]
    """Each row's number, as a spreadsheet shows it."""
    code_page: str

    def cells(self, column: int) -> list[str]:
        return [tidy(row[column]) if column < len(row) else "" for row in self.rows]

    def column(self, name: str, option: str) -> int:
        """The column that the user named, in any case and spacing."""
        exact = [column for column, title in enumerate(self.header) if title == name]
        found = exact or [column for column, title in enumerate(self.header) if title_key(title) == title_key(name)]
        if not found:
            raise self.ask(f"has no column {name!r}", option)
        if len({tuple(self.cells(column)) for column in found}) > 1:
            raise DataError(f"{self.name} has {len(found)} columns called {name!r}. Rename all but one.")
        return found[0]

    def columns_called(self, names: re.Pattern[str]) -> list[int]:
        return [column for column, title in enumerate(self.header) if names.fullmatch(title_key(title))]

    def ask(self, trouble: str, option: str, columns: Sequence[int] = ()) -> UsageError:
        titles = [self.header[column] for column in columns] or self.header
        return UsageError(f"{self.name} {trouble}. Pass {option} with one of: {examples(titles, 60)}.")


def read_label_table(file: Path, named: Sequence[str], index: FileIndex) -> LabelTable:
    """The one sheet that names images, from its header down. The header should have the `named` columns."""
    sheets = [sheet for sheet in read_sheets(file) if any(map(_is_filled, sheet.rows))]
    if not sheets:
        raise DataError(f"{file} is empty. It needs a header and a row for each image.")
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _first_image_row(sheet.rows, index) is not None] or sheets[:1]
    if len(sheets) > 1:
        names = " and ".join(sheet.name for sheet in sheets)
        raise DataError(f"Both {names} name images. Save the rows that you want as a table of their own.")
    return _below_header(sheets[0], _header_row(sheets[0], named, index))


def _header_row(sheet: Sheet, named: Sequence[str], index: FileIndex) -> int:
    """Of the rows above the first image's, the likest to a header. The rest are titles or orphans."""
    wanted = set(map(title_key, named))

    def likeness(row: int) -> tuple[int, int, int]:
        keys = {title_key(cell) for cell in sheet.rows[row]} - {""}
        usual = sum(any(map(names.fullmatch, keys)) for names in (LABEL_NAMES, GROUP_NAMES, _PATH_NAMES))
        return len(keys & wanted), usual if len(keys) > 1 else 0, len(keys)

    filled = [row for row, cells in enumerate(sheet.rows) if _is_filled(cells)][:_HEADER_ROWS]
    first = _first_image_row([sheet.rows[row] for row in filled], index)
    if first == 0 and not any(likeness(filled[0])[:2]):
        raise DataError(f"{sheet.name} has no header. Add a first row of column names, such as: file,label")
    return max(filled[:first] or filled[:1], key=likeness)


def _below_header(sheet: Sheet, top: int) -> LabelTable:
    titles = sheet.rows[top]
    numbered = enumerate(sheet.rows[top + 1 :], top + 2)
    rows = {number: row for number, row in numbered if _is_filled(row) and row != titles}
    for number, row in rows.items():
        if _is_filled(row[len(titles) :]):
            raise DataError(
                f"Row {number} of {sheet.name} has {len(row)} cells, but its header has {len(titles)}. "
                "Name every column, and put quotation marks round a value that holds the separator."
            )
    header = [tidy(title) or f"column {number}" for number, title in enumerate(titles, 1)]
    return LabelTable(sheet.name, header, list(rows.values()), list(rows), sheet.code_page)


def _first_image_row(rows: list[list[str]], index: FileIndex) -> int | None:
    return next((number for number, row in enumerate(rows) if any(map(index.knows, row))), None)


def _is_filled(row: list[str]) -> bool:
    return bool("".join(row).strip())


def title_key(title: str) -> str:
    """`Patient ID` and `patient_id` are one name."""
    return re.sub(r"[ _-]", "", tidy(title).casefold())

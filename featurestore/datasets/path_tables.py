"""A table or DataFrame that says where the images are. Its other columns are those of a label table."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.label_table import LabelTable, read_label_table
from featurestore.datasets.row_files import FILE_NAMES
from featurestore.datasets.sheets import columns_of_frame
from featurestore.errors import DataError
from featurestore.images.formats import is_named_as_image
from featurestore.sources.image_source import SourceFile
from featurestore.sources.kinds import file_at
from featurestore.sources.locations import beneath
from featurestore.wording import examples

_TABLE_NAME = re.compile(r".*\.(csv|tsv|txt|jsonl?|parquet|xls[xmb]?|ods)(\.gz)?", re.IGNORECASE | re.DOTALL)
_PROBES = 20


@dataclass(frozen=True)
class PathTable:
    table: LabelTable
    key: int
    """The column of paths."""
    locations: list[str]
    """Each row's file; an empty text where the cell is blank."""

    @property
    def has_labels(self) -> bool:
        return len(self.table.header) > 1


class _AnyImage(FileIndex):
    """Which files there are is what the table is yet to tell, so a cell counts by its looks."""

    def __init__(self) -> None:
        super().__init__(PurePath(), [])

    def knows(self, cell: str) -> bool:
        return is_named_as_image(cell.strip()) or bool(re.fullmatch(r"\S*/\S*\d\S*", cell))

    def has_path(self, cell: str) -> bool:
        return is_named_as_image(cell.strip())


def is_named_as_table(name: str) -> bool:
    return bool(_TABLE_NAME.fullmatch(name))


def read_path_table(file: SourceFile, path_column: str | None) -> PathTable:
    """Relative paths start at the table's folder or, as they often begin with its name, at the one above."""
    table, home = read_label_table(file, [path_column or ""], _AnyImage()), file.source.root
    return _with_paths(table, path_column, [home, beneath(home, "..")])


def table_of_frame(frame: Any, file: SourceFile, path_column: str | None) -> PathTable:
    """Paths start beside `file`."""
    columns = columns_of_frame(frame)
    header, rows = [name for name, _ in columns], list(map(list, zip(*(cells for _, cells in columns), strict=True)))
    table = LabelTable(file, "The DataFrame", header, rows, list(range(len(rows))), "utf-8", has_header=True)
    return _with_paths(table, path_column, [file.source.root])


def _with_paths(table: LabelTable, path_column: str | None, homes: list[str]) -> PathTable:
    if not table.rows:
        raise DataError(f"{table.name} has no rows. It needs one for each image.")
    columns = _candidates(table, path_column)
    found = {column: home for column in columns if (home := _home_of(_paths(table, column), homes))}
    if len(found) > 1:
        raise table.ask("has several columns that name files", "--path-column", list(found))
    if not found:
        raise DataError(
            f"{table.name} names no file that is there, such as {examples(_paths(table, columns[0])[:2])} in "
            f"{homes[0]}. If the images lie elsewhere, give their folder: fstore add FOLDER --labels TABLE"
        )
    key, home = found.popitem()
    return PathTable(table, key, [path and beneath(home, path) for path in _paths(table, key)])


def _candidates(table: LabelTable, path_column: str | None) -> list[int]:
    if path_column:
        if (named := table.find(path_column)) is None:
            raise table.ask(f"has no column {path_column!r}", "--path-column")
        return [named]
    every, looks = range(len(table.header)), _AnyImage()
    fitting = {column for column in every if any(map(looks.knows, _sample(_paths(table, column))))}
    if not (columns := sorted(fitting.union(table.columns_called(FILE_NAMES)))):
        raise table.ask("has no column that clearly holds the images' paths", "--path-column")
    return columns


def _home_of(paths: list[str], homes: list[str]) -> str:
    """The first folder from which any of a sample of the paths leads to a file."""
    sample = _sample(paths)
    return next((home for home in homes if any(file_at(beneath(home, path)).exists() for path in sample)), "")


def _sample(paths: list[str]) -> list[str]:
    filled = list(filter(None, paths))
    return filled[:: len(filled) // _PROBES + 1]


def _paths(table: LabelTable, column: int) -> list[str]:
    """As they are written, since a tidier spelling would name another file; but Windows' slashes count as ours."""
    cells = (row[column].strip() if column < len(row) else "" for row in table.rows)
    return [os.path.expanduser(cell.replace("\\", "/")) for cell in cells]  # noqa: PTH111

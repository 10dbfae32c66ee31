"""A label table's columns, put in the order of the image files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from featurestore.datasets.dataset import CORE_COLUMNS
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.label_table import (
    GROUP_NAMES,
    LABEL_NAMES,
    PRIVATE_NAMES,
    SPLIT_NAMES,
    LabelTable,
    read_label_table,
)
from featurestore.datasets.spelling import word_key
from featurestore.errors import DataError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.requests import Labelling, listed
from featurestore.wording import counted, examples


@dataclass(frozen=True)
class Joined:
    columns: dict[str, list[str]]
    notes: list[str]


def join_table(file: Path, root: Path, paths: Sequence[str], how: Labelling, filled: Collection[str]) -> Joined:
    """The columns that `how` names. Labels and patients are guessed, unless they are `filled` already."""
    index, named = FileIndex(root, paths), _named_columns(how, filled)
    table = read_label_table(file, [how.path_column or "", *(name for name, _ in named.values())], index)
    sources = {column: table.column(name, option) for column, (name, option) in named.items()}
    key = table.column(how.path_column, "--path-column") if how.path_column else _guess_paths(table, index)
    if "group" not in {*sources, *filled} and how.group_column is None:
        sources |= _guess_groups(table)
    if "label" not in {*sources, *filled} and how.label_column is None:
        others = *table.columns_called(SPLIT_NAMES), *table.columns_called(GROUP_NAMES)
        sources |= _guess_labels(table, used={key, *sources.values(), *others})

    rows, orphans = _rows_of_files(table, key, index)
    columns = {name: _values(table, source, rows, paths) for name, source in sources.items()}
    roles = ", ".join(f"{name} from {table.header[at]!r}" for name, at in ({"path": key} | sources).items())
    notes = [f"{table.name}: {roles}."]
    if table.code_page:
        notes.append(
            f"{table.name} is not Unicode, so its encoding was guessed: {table.code_page}. "
            "If a letter looks wrong, save it as CSV UTF-8 and add again."
        )
    if orphans:
        notes.append(f"{counted(len(orphans), 'row')} with no image: {examples(orphans)}.")
    if unlisted := [path for path, own in zip(paths, rows, strict=True) if not own]:
        notes.append(f"{counted(len(unlisted), 'image')} with no row: {examples(unlisted)}.")
    return Joined(columns, notes)


def _named_columns(how: Labelling, filled: Collection[str]) -> dict[str, tuple[str, str]]:
    """For each column of the dataset, the table's name for it and the option that gave the name."""
    named = {"label": (how.label_column, "--label-column"), "group": (how.group_column, "--group-column")}
    for name in listed(how.keep_column):
        if name.lower() == "split":
            named["split"] = name, "--keep-column"
        elif name in CORE_COLUMNS:
            raise UsageError(f"fstore has its own column {name!r}. To keep yours, write {name.title()!r}.")
        else:
            named[name] = name, "--keep-column"
    given = {column: (name, option) for column, (name, option) in named.items() if name}
    for column in sorted(given.keys() & filled):
        option = given[column][1]
        raise UsageError(f"Both --pattern and {option} give {column!r}. Drop one, as with: {option} ''")
    return given


def _guess_paths(table: LabelTable, index: FileIndex) -> int:
    """The column that names most of the images. Whole names outrank numbers, which can fit by chance."""
    distinct = [set(table.cells(column)) - {""} for column in range(len(table.header))]
    known = [list(filter(index.knows, cells)) for cells in distinct]
    most = max(map(len, known))
    if not most:
        raise _no_match(table.name, index)
    fitting = [column for column, cells in enumerate(known) if 2 * len(cells) > most]
    if whole := [column for column in fitting if any(map(is_named_as_image, known[column]))]:
        fitting = whole
    elif 2 * most < min(len(table.rows), len(index.paths)):
        raise table.ask("has no column that clearly names the images", "--path-column")
    if len(fitting) > 1 and not _agree(table, fitting, index):
        raise table.ask("has several columns that name images", "--path-column", fitting)
    return fitting[0]


def _agree(table: LabelTable, columns: list[int], index: FileIndex) -> bool:
    """Whether the columns name the same files, row by row."""
    first, *others = ([*map(index.find(cells).get, cells)] for cells in map(table.cells, columns))
    return all(other == first for other in others)


def _guess_groups(table: LabelTable) -> dict[str, int]:
    fitting = table.columns_called(GROUP_NAMES)
    if len(fitting) > 1:
        raise table.ask("has several columns that could hold patients", "--group-column", fitting)
    return {"group": fitting[0]} if fitting else {}


def _guess_labels(table: LabelTable, used: set[int]) -> dict[str, int]:
    """The column with a usual name, or the only one left. If none is left, the folders give the labels."""
    spare = [column for column in range(len(table.header)) if column not in used and any(table.cells(column))]
    usual = [column for column in table.columns_called(LABEL_NAMES) if column not in used]
    if len(fitting := usual or spare) > 1:
        raise table.ask("has several columns that could hold labels", "--label-column", spare)
    if spare and not usual and _may_be_private(table, spare[0]):
        raise table.ask("has no column that clearly holds labels", "--label-column '' for none, or", spare)
    return {"label": fitting[0]} if fitting else {}


def _may_be_private(table: LabelTable, column: int) -> bool:
    """Names and notes must not reach the store by a guess. Unlike classes, they seldom repeat."""
    kinds = set(map(word_key, table.cells(column))) - {""}
    return column in table.columns_called(PRIVATE_NAMES) or len(kinds) > max(2, len(table.rows) ** 0.5)


def _rows_of_files(table: LabelTable, key: int, index: FileIndex) -> tuple[list[list[int]], list[str]]:
    """The rows that name each file, and a word on each row that names none."""
    cells = table.cells(key)
    if not (found := index.find(cells)):
        raise _no_match(f"column {table.header[key]!r} of {table.name}", index, cells)
    rows: list[list[int]] = [[] for _ in index.paths]
    orphans = []
    for row, (number, cell) in enumerate(zip(table.numbers, cells, strict=True)):
        files = found.get(cell, [])
        if len(files) > 1:
            raise DataError(
                f"Row {number} of {table.name} names {cell!r}, which could be any of "
                f"{examples([index.paths[file] for file in files])}. "
                "Write the files' relative paths in the table, or drop some files with --exclude."
            )
        if files:
            rows[files[0]].append(row)
        else:
            orphans.append(f"{cell or 'blank'} (row {number})")
    return rows, orphans


def _values(table: LabelTable, column: int, rows: list[list[int]], paths: Sequence[str]) -> list[str]:
    """Each file's value, on which its rows must agree."""
    cells = table.cells(column)
    for path, own in zip(paths, rows, strict=True):
        if len(own) > 1 and len({word_key(cells[row]) for row in own} - {""}) > 1:
            claims = examples([f"{cells[row]!r} in row {table.numbers[row]}" for row in own], 10)
            raise DataError(f"{table.name} gives {path} more than one {table.header[column]!r}: {claims}. Keep one.")
    return [max(map(cells.__getitem__, own), default="") for own in rows]


def _no_match(where: str, index: FileIndex, cells: Sequence[str] = ()) -> DataError:
    held = f" It holds {examples(cells)}." if cells else ""
    return DataError(
        f"Nothing in {where} names an image of the folder, such as {examples(index.paths)}.{held} "
        "The table needs a column with each image's path, name, or name without its extension."
    )

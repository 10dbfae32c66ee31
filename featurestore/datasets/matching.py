"""Which rows of a label table speak of which files."""

import filecmp
import re
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from featurestore.arrays import Texts
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.label_table import LabelTable
from featurestore.datasets.layout import IMAGES_FOLDER, last_split, split_named
from featurestore.errors import DataError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.wording import examples

_FILE_NAMES = re.compile(r"(image|img)?(file|path)(name|path)?|(image|img)(name|id)?")
_PLAIN_NUMBER = re.compile(r"0|[1-9]\d*")
_COUNTER_NAMES = re.compile(r"column1|unnamed:0|row|#")


def guess_path_column(table: LabelTable, index: FileIndex) -> int:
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
    elif padded := [column for column in fitting if any(re.fullmatch(r"0\d+", cell) for cell in known[column])]:
        fitting = padded
    if len(fitting) > 1 and not _agree(table, fitting, index):
        raise table.ask("has several columns that name images", "--path-column", fitting)
    if all(_PLAIN_NUMBER.fullmatch(cell) for column in fitting for cell in known[column]):
        _refuse_a_counter(table, fitting)
    return fitting[0]


def _agree(table: LabelTable, columns: list[int], index: FileIndex) -> bool:
    """Whether the columns name the same files, row by row."""
    first, *others = ([*map(index.find(cells).get, cells)] for cells in map(table.cells, columns))
    return all(other == first for other in others)


def _refuse_a_counter(table: LabelTable, fitting: list[int]) -> None:
    """Numbers that count the rows fit numbered files by chance, so they serve only if nothing else could."""
    key, called = fitting[0], table.columns_called(_FILE_NAMES)
    if key in called:
        return
    title, cells = table.header[key], table.cells(key)
    for column in range(len(table.header)):
        names = table.cells(column)
        if column not in fitting and any(names) and (column in called or any(map(is_named_as_image, names))):
            raise UsageError(
                f"In {table.name}, {title!r} fits the files but may only count the rows, while "
                f"{table.header[column]!r} holds names that do not fit, such as {max(names[:9])!r}. "
                f"Write the files' names there, or if {cells[0]} does name a file, pass: --path-column {quote(title)}"
            )
    if table.has_header and set(fitting) <= set(table.columns_called(_COUNTER_NAMES)):
        raise table.ask(f"names images only in {title!r}, which may just count the rows", "--path-column", fitting)


def rows_of_files(
    table: LabelTable, key: int, index: FileIndex, hashes: Texts, *, is_guess: bool
) -> tuple[dict[int, list[int]], list[str]]:
    """The rows of each file that has any, and a word on each row that names none. Exact copies share their rows."""
    cells, home = table.cells(key), table.file.parent.resolve()
    folder = home.relative_to(index.root).as_posix() if index.root in home.parents else ""
    if not (found := index.find(cells, folder)):
        raise _no_match(f"column {table.header[key]!r} of {table.name}", index, cells)
    split = last_split([home.name, *re.split(r"[\W_]+", table.file.name)])
    if is_guess:
        _refuse_namesakes(table, key, index, min(found.items()))
    rows: dict[int, list[int]] = {}
    orphans = []
    for row, (number, cell) in enumerate(zip(table.numbers, cells, strict=True)):
        files = found.get(cell, [])
        if len(files) > 1 and len(set(hashes[files])) > 1:
            files = [file for file in files if split and index.split_of(file) == split] or files
            if len(set(hashes[files])) > 1:
                raise _ambiguous(f"Row {number} of {table.name} names {cell!r}", [index.paths[file] for file in files])
        for file in files:
            rows.setdefault(file, []).append(row)
        if not files:
            orphans.append(f"{cell or 'blank'} (row {number})")
    if is_guess and split and not any(index.split_of(file) in (split, "") for file in rows):
        _refuse_numbered(table, key, split, [index.paths[file] for file in rows])
    return rows, orphans


def _refuse_namesakes(table: LabelTable, key: int, index: FileIndex, match: tuple[str, list[int]]) -> None:
    """Refuse rows that name other files, which exist, and that fit these only by name."""
    cell, files = match
    named, own = Path(cell.replace("\\", "/")), index.root / index.paths[files[0]]
    folder = named.parent.name.casefold()
    if not folder or IMAGES_FOLDER.fullmatch(folder) or folder in map(str.casefold, own.parts):
        return
    for other in table.file.parent / named, index.root.parent / named:
        if other.is_file() and not filecmp.cmp(other, own, shallow=False):
            raise _other_images(table, key, f"names {cell}, which is another file than {own}")


def _refuse_numbered(table: LabelTable, key: int, split: str, paths: list[str]) -> None:
    if all(Path(path).stem.isdigit() for path in paths):
        raise _other_images(table, key, f"seems to list the {split} split, but fits only numbered files of another")


def _other_images(table: LabelTable, key: int, trouble: str) -> UsageError:
    return UsageError(
        f"{table.name} {trouble}. Add the folder that it describes, or if these are the same images, pass: "
        f"--path-column {quote(table.header[key])}"
    )


def _ambiguous(row: str, paths: list[str]) -> DataError:
    # A glob matches in any case, so it cannot part folders that differ in nothing else.
    can_exclude = len({path.casefold() for path in paths}) == len(paths)
    cure = ", or drop some files with --exclude" if can_exclude else ""
    return DataError(
        f"{row}, which could be any of {examples(paths)}. Write the files' relative paths in the table{cure}."
    )


def _no_match(where: str, index: FileIndex, cells: Sequence[str] = ()) -> DataError:
    folders = {name for cell in cells if index.knows(cell) for name in re.split(r"[/\\]", cell)[:-1]}
    if splits := sorted(filter(split_named, folders)):
        return DataError(
            f"The rows in {where} name images of another split, in {examples(splits)}, such as {cells[0]}. "
            f"Those in {index.root} only share their names. Add the folder that the table describes, "
            "or pass this one's own table."
        )
    held = f" It holds {examples(cells)}." if cells else ""
    return DataError(
        f"Nothing in {where} names an image of the folder, such as {examples(index.paths)}.{held} "
        "The table needs a row for each image, with its path, name, or name without its extension."
    )

"""Which rows of a label table speak of which files."""

import re
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.hashing import inspect_files
from featurestore.datasets.label_table import GROUP_NAMES, SPLIT_NAMES, LabelTable
from featurestore.datasets.layout import IMAGES_FOLDER, split_named
from featurestore.errors import DataError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.sources.kinds import file_at, source_at
from featurestore.sources.locations import beneath
from featurestore.wording import examples

FILE_NAMES = re.compile(r"(image|img)?(file|path)(name|path)?|(image|img)(name|id)?")
_PLAIN_NUMBER = re.compile(r"0|[1-9]\d*")
_NUMBERED_NAME = re.compile(r"(?=.{,255}$)(?=\D).*?(?<!\d)0*(?P<number>\d+)(\.[a-z]+)?", re.I)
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
        _refuse_a_counter(table, fitting, index)
    return fitting[0]


def _agree(table: LabelTable, columns: list[int], index: FileIndex) -> bool:
    """Whether the columns name the same files, row by row."""
    first, *others = ([*map(index.find(cells).get, cells)] for cells in map(table.cells, columns))
    return all(other == first for other in others)


def _refuse_a_counter(table: LabelTable, fitting: list[int], index: FileIndex) -> None:
    """Numbers that count the rows fit numbered files by chance, so they serve only if nothing else could."""
    key, called = fitting[0], table.columns_called(FILE_NAMES)
    if key in called:
        return
    title, cells = table.header[key], table.cells(key)
    for column in sorted(set(range(len(table.header))).difference(fitting, table.columns_called(GROUP_NAMES))):
        names = table.cells(column)
        if any(names) and _may_name_other_files(names, cells, index, is_called_so=column in called):
            raise UsageError(
                f"In {table.name}, {title!r} fits the files but may only count the rows, while "
                f"{table.header[column]!r} holds names that do not fit, such as {max(names[:9])!r}. "
                f"Write the files' names there, or if {cells[0]} does name a file, pass: --path-column {quote(title)}"
            )
    if table.has_header and set(fitting) <= set(table.columns_called(_COUNTER_NAMES)):
        raise table.ask(f"names images only in {title!r}, which may just count the rows", "--path-column", fitting)


def _may_name_other_files(names: list[str], counts: list[str], index: FileIndex, *, is_called_so: bool) -> bool:
    """Whether the names look like files' or hold their numbers, as `img_7` does, unless those are the `counts`."""
    numbers = [found["number"] if (found := _NUMBERED_NAME.fullmatch(name)) else "" for name in names]
    if all(number == count for name, number, count in zip(names, numbers, counts, strict=True) if name):
        return False
    fitting = set(filter(index.knows, numbers))
    return is_called_so or any(map(is_named_as_image, names)) or len(fitting) > 0.9 * min(len(names), len(index.paths))


def rows_of_files(
    table: LabelTable, key: int, index: FileIndex, images: Dataset, *, is_guess: bool
) -> tuple[dict[int, list[int]], list[str]]:
    """The rows of each file that has any, and a word on each row that names none. Exact copies share their rows."""
    cells, hashes, home = table.cells(key), images["hash"], table.file.place.parent
    folder = home.relative_to(index.root).as_posix() if index.root in home.parents else ""
    if not (found := index.find(cells, folder)):
        raise _no_match(f"column {table.header[key]!r} of {table.name}", index, cells)
    splits, named = splits_of_rows(table, index), [found.get(cell, []) for cell in cells]
    if is_guess:
        _refuse_namesakes(table, key, min(found), images, found[min(found)][0])
        _refuse_another_split(table, key, index, named, splits)
    if any(splits) and _recur_in_splits(named, splits, hashes):
        named = [index.in_split(split, files) for files, split in zip(named, splits, strict=True)]
    rows: dict[int, list[int]] = {}
    orphans = []
    for row, files in enumerate(named):
        if len(files) > 1 and len(set(hashes[files])) > 1:
            trouble = f"Row {table.numbers[row]} of {table.name} names {cells[row]!r}"
            raise _ambiguous(trouble, [index.paths[file] for file in files])
        for file in files:
            rows.setdefault(file, []).append(row)
        if not files:
            orphans.append(table.cite(row, cells[row]))
    return rows, orphans


def splits_of_rows(table: LabelTable, index: FileIndex) -> list[str]:
    """The split that each row speaks of: by its own cell, or else by the table's name or folder."""
    home = table.file.place.parent
    in_name = set(map(split_named, re.split(r"[\W_]+", table.file.name))) - {""}
    of_folder = "" if in_name or index.root.is_relative_to(home) else split_named(home.name)
    of_table = in_name.pop() if len(in_name) == 1 else of_folder
    if not (columns := table.columns_called(SPLIT_NAMES)):
        return [of_table] * len(table.rows)
    splits = {cell: split_named(cell) or of_table for cell in set(table.cells(columns[0]))}
    return [splits[cell] for cell in table.cells(columns[0])]


def _recur_in_splits(named: list[list[int]], splits: list[str], hashes: Texts) -> bool:
    """Whether only its split tells a row's file, as where each split counts from 1."""
    claims = {(files[0], split) for files, split in zip(named, splits, strict=True) if files and split}
    return len(claims) > len(dict(claims)) or any(len(set(hashes[files])) > 1 for files in named if len(files) > 1)


def _refuse_namesakes(table: LabelTable, key: int, cell: str, images: Dataset, file: int) -> None:
    """Refuse rows that name other files, which exist, and that fit these only by name."""
    root, path, image = images.root, images["path"][file], images["hash"][file]
    named, own = Path(cell.replace("\\", "/")), source_at(root).place / path
    folder = named.parent.name.casefold()
    if not folder or IMAGES_FOLDER.fullmatch(folder) or folder in map(str.casefold, own.parts):
        return
    for folder in table.file.source.root, beneath(root, ".."):
        other = file_at(beneath(folder, named.as_posix()))
        if other.exists() and inspect_files(other.source, [other.path], images_only=False).hashes[0] != image:
            raise _other_images(table, key, f"names {cell}, which is another file than {beneath(root, path)}")


def _refuse_another_split(
    table: LabelTable, key: int, index: FileIndex, named: list[list[int]], splits: list[str]
) -> None:
    """Refuse rows that all speak of another split than their files', where mere numbers join the two."""
    claims = [(files, split) for files, split in zip(named, splits, strict=True) if files] if any(splits) else []
    if claims and all(
        Path(index.paths[files[0]]).stem.isdigit() and not index.in_split(split, files) for files, split in claims
    ):
        trouble = f"seems to list the {claims[0][1]} split, but fits only numbered files of another"
        raise _other_images(table, key, trouble)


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
            f"Those in {index.root.name} only share their names. Add the folder that the table describes, "
            "or pass this one's own table."
        )
    held = f" It holds {examples(cells)}." if cells else ""
    return DataError(
        f"Nothing in {where} names an image of the folder, such as {examples(index.paths)}.{held} "
        "The table needs a row for each image, with its path, name, or name without its extension."
    )

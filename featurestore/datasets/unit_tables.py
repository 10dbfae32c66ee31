"""Label tables with a row for each patient, slide or other unit, and which files each row speaks of."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import quote

from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.hashing import tagged_patients
from featurestore.datasets.label_table import GROUP_NAMES, LabelTable, title_key
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.row_files import FILE_NAMES, splits_of_rows
from featurestore.datasets.spelling import id_key, tidy, word_key
from featurestore.errors import DataError, UsageError
from featurestore.images.formats import is_named_as_image
from featurestore.requests import Labelling
from featurestore.sources.kinds import source_at
from featurestore.wording import examples

_FOLDERS = "folders"
_PROBES = 100


@dataclass(frozen=True)
class Units:
    """What each file belongs to, by something other than the table that is being joined."""

    column: str
    """`group` for patients, or else a name in `--pattern`."""
    ids: Sequence[str]
    origin: str

    @property
    def noun(self) -> str:
        return "patient" if self.column == "group" else self.column


@dataclass(frozen=True)
class UnitJoin:
    units: Units
    key: int
    """The table's column of ids."""
    rows: dict[int, list[int]]
    """The rows of each file that has any."""
    further: dict[str, int] = field(default_factory=dict)
    """The other kinds of unit that a row and its files share, each with the table's column."""

    def found(self) -> int:
        """How many of the units have a row."""
        return len({self.units.ids[file] for file in self.rows})

    def narrowed(self, other: "UnitJoin", table: LabelTable) -> "UnitJoin":
        """Without the rows that name another of the `other` units than their file's: all have a visit 1."""
        cells = table.cells(other.key)
        rows = {}
        for file, own in self.rows.items():
            shared = set(other.rows.get(file, ()))
            if kept := [row for row in own if row in shared or not (cells[row] and other.units.ids[file])]:
                rows[file] = kept
        return replace(self, rows=rows, further=self.further | {other.units.noun: other.key})

    def may_be_chance(self, table: LabelTable) -> bool:
        """Whether folders that count from 0 or 1, as grades and visits do, fit no more than half of the table's ids."""
        names = set(map(id_key, set(self.units.ids))) - {""}
        are_counted = self.units.origin == _FOLDERS and names <= set(map(str, range(len(names) + 1)))
        return are_counted and 2 * self.found() <= len(set(table.cells(self.key)))


def patient_columns(table: LabelTable, named: str | None) -> list[int]:
    """The `named` column. Any usual name for patients stands for another, since two tables seldom agree on it."""
    if named and (column := table.find(named)) is not None:
        return [column]
    return table.columns_called(GROUP_NAMES) if not named or GROUP_NAMES.fullmatch(title_key(named)) else []


@dataclass(frozen=True)
class UnitTables:
    """Tells tables of units from tables of images, and joins the former."""

    files: Dataset
    index: FileIndex
    how: Labelling
    patterned: Mapping[str, Sequence[str]]
    """The columns that `--pattern` gives."""

    def finest_first(self, tables: Iterable[LabelTable]) -> list[LabelTable]:
        """Images, then slides, then patients: each may say whose the files are, which the next needs."""

        def coarseness(table: LabelTable) -> float:
            patients = patient_columns(table, self.how.group_column)
            if not patients or self._lists_images(table):
                return 0
            return len(set(table.cells(patients[0]))) / (len(table.rows) or 1)

        return sorted(tables, key=coarseness)

    def join(self, table: LabelTable, listed: Callable[[], Sequence[str]]) -> UnitJoin | None:
        """None if the rows are to be read as images. `listed` gives each file's patient by the tables before."""
        if not (keys := self._keys(table)) or self._lists_images(table):
            return None
        taken = [list(self.patterned[column]) for _, column in keys if column in self.patterned]
        joins = [
            UnitJoin(units, key, _rows_by_id(table.cells(key), units.ids))
            for key, column in keys
            for units in self._units(column, listed)
            if units.origin != _FOLDERS or list(units.ids) not in taken  # the visits' folders are not patients too
        ]
        best = max(joins, key=UnitJoin.found, default=None)
        named = {column: self._named_files(table, column) for column in range(len(table.header))}
        if not (best and best.rows):
            self._refuse_chance_fits(table, keys[0], named, best.units if best else None)
            return None
        if any(self._agrees(table, best, own) for column, own in named.items() if column != best.key):
            return None
        rival = max(named, key=lambda column: len(named[column]))
        if best.units.origin == _FOLDERS and 2 * best.found() <= len(named[rival]):
            raise _doubt(table, best.key, rival, "group")
        if best.may_be_chance(table):
            raise UsageError(
                f"The folders {examples(sorted(set(best.units.ids) - {''}))} fit only a few of the ids in "
                f"{table.header[best.key]!r} of {table.name}, so they may be visits or grades and not patients. "
                f"Add a column of the images' paths, or {_pattern_cure('group')}."
            )
        return _by_all_keys(table, best, joins)

    def _keys(self, table: LabelTable) -> list[tuple[int, str]]:
        """The table's columns that may hold ids, each with the dataset's column for them."""
        has_patients = self.how.group_column != "" or "group" in self.patterned
        keys = [(key, "group") for key in patient_columns(table, self.how.group_column) if has_patients]
        for name in self.patterned:
            if name not in CORE_COLUMNS:
                titles = re.compile(f"{re.escape(title_key(name))}(id|no|number)?")
                keys += [(key, name) for key in table.columns_called(titles)]
        return keys

    def _lists_images(self, table: LabelTable) -> bool:
        """Whether the table shows by itself that its rows are images, even if they are not these."""
        if self.how.path_column and table.find(self.how.path_column) is not None:
            return True
        keys = {key for key, _ in self._keys(table)}
        if not (keys and table.rows) or not keys.issuperset(table.columns_called(FILE_NAMES)):
            return True
        if any(is_named_as_image(cell.strip()) for row in table.rows[:_PROBES] for cell in row):
            return True
        units = max(len(set(table.cells(key))) for key in keys)
        for column in set(range(len(table.header))) - keys:
            named = self._named_files(table, column)
            tells_rows_apart = len(named) == len(set(named.values())) > units
            if self._are_many(table, named) and (tells_rows_apart or not _are_numbers(table, column, named)):
                return True
        return False

    def _units(self, column: str, listed: Callable[[], Sequence[str]]) -> Iterator[Units]:
        if column in self.patterned:
            yield Units(column, self.patterned[column], "--pattern")
        elif any(ids := listed()):
            yield Units(column, ids, "the other tables")
        else:
            paths = self.index.paths
            if len(set(tags := tagged_patients(source_at(self.files.root), paths)) - {""}) > 1:
                yield Units(column, tags, "DICOM tags")
            yield from (Units(column, ids, _FOLDERS) for ids in _folder_readings(paths))

    def _named_files(self, table: LabelTable, column: int) -> dict[int, int]:
        """The file of each row whose cell would name just one image."""
        cells, hashes = table.cells(column), self.files["hash"]
        if not (found := self.index.find(cells)):
            return {}
        claims = list(zip(cells, splits_of_rows(table, self.index), strict=True))
        single = {}
        for cell, split in set(claims):
            files = found.get(cell, [])
            files = self.index.in_split(split, files) or files
            if len(set(hashes[files])) == 1:
                single[cell, split] = files[0]
        return {row: single[claim] for row, claim in enumerate(claims) if claim in single}

    def _are_many(self, table: LabelTable, named: dict[int, int]) -> bool:
        return bool(named) and 2 * len(set(named.values())) >= min(len(table.rows), len(self.files))

    def _agrees(self, table: LabelTable, join: UnitJoin, named: dict[int, int]) -> bool:
        """Whether the rows name files of their own units, as ages and row numbers do not."""
        own = [row in join.rows.get(file, ()) for row, file in named.items() if join.units.ids[file]]
        return self._are_many(table, named) and 2 * sum(own) >= len(own)

    def _refuse_chance_fits(
        self, table: LabelTable, key: tuple[int, str], named: dict[int, dict[int, int]], units: Units | None
    ) -> None:
        """Where no id fits a unit, the rows must fit files instead. Patient 7 may have nothing to do with `7.jpg`."""
        ids, column = key
        fitting = [each for each in named if self._are_many(table, named[each])]
        if not fitting:
            if any(map(self.index.knows, table.cells(ids))) and not _are_numbers(table, ids, range(len(table.rows))):
                return
            theirs = examples(sorted(set(units.ids) - {""})) if units else ""
            known = f" By {units.origin}, the images are of {theirs}." if units and theirs else ""
            raise DataError(
                f"Nothing in {table.name} names an image, such as {examples(self.index.paths, 2)}, and no image is "
                f"known to be of the ids in {table.header[ids]!r}: {examples(table.cells(ids))}.{known} "
                f"Add a column of the images' paths, or {_pattern_cure(column)}."
            )
        if not all(_are_numbers(table, each, named[each]) for each in fitting):
            return
        first = fitting[0]
        may_be_units = len(set(table.cells(ids))) == len(table.rows) and title_key(table.header[first]) != "id"
        has_other_ids = units is not None and units.origin != _FOLDERS
        is_partial = len(set(self.files["hash"][list(named[first].values())])) < len(set(self.files["hash"]))
        if (ids in fitting or may_be_units) and (has_other_ids or is_partial):
            raise _doubt(table, ids, first, column)


def _by_all_keys(table: LabelTable, best: UnitJoin, joins: Sequence[UnitJoin]) -> UnitJoin:
    """Held to every other kind of unit that both the table and the files name."""
    for column in dict.fromkeys(each.units.column for each in joins if each.units.column != best.units.column):
        other = max((each for each in joins if each.units.column == column), key=UnitJoin.found)
        narrowed = best.narrowed(other, table)
        pairs = {pair for pair in zip(best.units.ids, other.units.ids, strict=True) if all(pair)}
        is_shared = len(pairs) > len(dict(pairs))
        if other.units.origin == _FOLDERS:  # They may be batches or classes.
            is_likely = is_shared or 2 * len(narrowed.rows) >= len(best.rows)
            best = narrowed if is_likely and other.rows and not other.may_be_chance(table) else best
        elif other.rows or is_shared:
            best = narrowed
    if not best.rows:
        titles = " and ".join(repr(table.header[key]) for key in (best.key, *best.further.values()))
        raise DataError(f"No row of {table.name} fits an image in {titles} together. Spell them as the paths do.")
    return best


def _are_numbers(table: LabelTable, column: int, rows: Iterable[int]) -> bool:
    cells = table.cells(column)
    return all(word_key(cells[row]).isdigit() for row in rows if cells[row])


def _doubt(table: LabelTable, key: int, rival: int, column: str) -> UsageError:
    return UsageError(
        f"{table.name} may have a row for each image, or for all the images of one {table.header[key]!r}. "
        f"If {table.header[rival]!r} names files, pass: --path-column {quote(table.header[rival])}\n"
        f"If not, {_pattern_cure(column)}."
    )


def _pattern_cure(column: str) -> str:
    return rf"say where a path holds the id, as in --pattern '^(?P<{column}>\d+)/'"


def _folder_readings(paths: Sequence[str]) -> Iterator[list[str]]:
    """The likely patient folders, and then each level of folders, counted from the top and from the files."""
    yield folder_patients(paths, [""] * len(paths))
    folders = [path.split("/")[:-1] for path in paths]
    depth = max(map(len, folders))
    for level in [*range(depth), *range(-depth, 0)]:
        yield [names[level] if -len(names) <= level < len(names) else "" for names in folders]


def _rows_by_id(cells: Sequence[str], ids: Sequence[str]) -> dict[int, list[int]]:
    """The rows of each file. Zeros count where either side has `7` and `007`, and case where both have `a` and `A`."""
    sides = [{tidy(text) for text in set(side)} - {""} for side in (cells, ids)]
    padded = set().union(*(_shared_keys(set(map(word_key, side)), id_key) for side in sides))
    cased = _shared_keys(sides[0], word_key) & _shared_keys(sides[1], word_key)

    def key(text: str) -> str:
        return tidy(text) if word_key(text) in cased else word_key(text) if id_key(text) in padded else id_key(text)

    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        rows[key(cell)].append(row)
    found = {text: rows[own] for text in set(ids) if (own := key(text)) and own in rows}
    return {file: found[text] for file, text in enumerate(ids) if text in found}


def _shared_keys(texts: set[str], key: Callable[[str], str]) -> set[str]:
    return {own for own, count in Counter(map(key, texts)).items() if count > 1}

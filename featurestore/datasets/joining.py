"""The columns of label tables, put in the order of the image files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import quote

from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.findings import SEPARATOR, label_key, reordered
from featurestore.datasets.label_table import (
    GROUP_NAMES,
    LABEL_NAMES,
    PRIVATE_NAMES,
    SOURCE_NAMES,
    SPLIT_NAMES,
    LabelTable,
    read_label_table,
    title_key,
)
from featurestore.datasets.row_files import guess_path_column, rows_of_files
from featurestore.datasets.selection import Selection
from featurestore.datasets.spelling import word_key
from featurestore.datasets.ticks import is_one_hot, offer_ticks, ticked_labels, uncertain_rows
from featurestore.datasets.unit_tables import Units, UnitTables, patient_columns
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling, each_of, listed
from featurestore.sources.kinds import file_at, source_at
from featurestore.wording import counted, examples


@dataclass(frozen=True)
class Joined:
    columns: dict[str, list[str]]
    notes: list[str]
    unlisted: list[int]
    """The files that no row names."""


@dataclass(frozen=True)
class _Match:
    """A table with its rows' files, and the columns that it has to give."""

    table: LabelTable
    key: int
    rows: dict[int, list[int]]
    orphans: list[str]
    sources: dict[str, list[int]] = field(default_factory=dict)
    """The table's column for each of the dataset's. Labels may come from several of 0 and 1."""
    private: set[int] = field(default_factory=set)
    """The columns of patient ids, which are never guessed to be labels."""
    units: Units | None = None
    """What the rows stand for, if not for images."""
    further: dict[str, int] = field(default_factory=dict)
    """As in `UnitJoin`."""

    @property
    def noun(self) -> str:
        return self.units.noun if self.units else "image"

    def image_rows(self) -> list[int]:
        """The rows that name a file, unlike those of units or totals."""
        return sorted({row for own in self.rows.values() for row in own})

    def values(self, column: str) -> list[str] | dict[int, str]:
        """What each row gives for one of the dataset's columns."""
        first, *others = own = self.sources[column]
        return ticked_labels(self.table, own, self.image_rows()) if others else self.table.cells(first)

    def spare(self) -> list[int]:
        """The filled columns that have no other use."""
        table = self.table
        others = (column for names in (SPLIT_NAMES, GROUP_NAMES) for column in table.columns_called(names))
        used = {self.key, *self.further.values(), *others, *self.private}.union(*self.sources.values())
        return [column for column in range(len(table.header)) if column not in used and any(table.cells(column))]


def join_tables(
    files: Dataset, how: Labelling, filled: Mapping[str, Sequence[str]], selection: Selection | None = None
) -> Joined:
    """The columns that `how` names. Labels and patients are guessed, unless the pattern has `filled` them already.

    If the `selection` of the files came from a table, that is the first of the label tables.
    """
    index = FileIndex(source_at(files.root).place, files["path"].tolist())
    matches = _matches(UnitTables(files, index, how, filled), selection)
    by_patient = _of_patients(matches) is not None
    is_key = by_patient or ("group" in filled and any(match.further for match in matches))
    named = _named_columns(replace(how, group_column=None) if is_key else how, filled, matches)
    for match in matches:
        match.private.update(patient_columns(match.table, how.group_column))
    for column, (names, option) in named.items():
        _take_named(matches, column, names, option)
    if "group" not in {*named, *filled} and how.group_column is None and not by_patient:
        _guess_groups(matches)
    if "label" not in {*named, *filled} and how.label_column is None:
        _guess_labels(matches)

    given = dict.fromkeys(column for match in matches for column in match.sources)
    columns = {column: _values(matches, column, index.paths) for column in given}
    if by_patient:
        columns["group"] = _patients(matches, how.group_column, index.paths)
    listed_files = {file for match in matches for file in match.rows}
    unlisted = [file for file in range(len(files)) if file not in listed_files]
    notes = [note for match in matches for note in _notes(match)] + _on_units_without_rows(matches)
    if how.spellings != "keep" and (twins := reordered(columns.get("label", ()))):
        columns["label"] = [SEPARATOR.join(label.split()) for label in columns["label"]]
        notes.append(
            f"{twins[0]!r} and {twins[1]!r} differ only in order, so each word of a label is taken for a finding. "
            "If the order matters, add again with: --spellings keep"
        )
    return Joined(columns, notes, unlisted)


def _matches(joiner: UnitTables, selection: Selection | None) -> list[_Match]:
    files, index, how = joiner.files, joiner.index, joiner.how
    matches = _own_match(selection, index)
    titles = [how.path_column or "", how.group_column or "", *each_of(how.label_column), *listed(how.keep_column)]
    others = list(dict.fromkeys(each_of(how.labels)))[len(matches) :]
    for table in joiner.finest_first(read_label_table(file_at(file), titles, index) for file in others):
        if join := joiner.join(table, lambda: _patients(matches, how.group_column, index.paths)):
            used = {row for own in join.rows.values() for row in own}
            cells = enumerate(table.cells(join.key))
            orphans = [table.cite(row, cell) for row, cell in cells if row not in used]
            matches.append(_Match(table, join.key, join.rows, orphans, units=join.units, further=join.further))
        else:
            matches.append(_match(table, index, files, how.path_column))
    return matches


def _of_patients(matches: list[_Match]) -> Units | None:
    return next((match.units for match in matches if match.units and match.units.column == "group"), None)


def _patients(matches: list[_Match], named: str | None, paths: Sequence[str]) -> list[str]:
    """Each file's patient: the one that a table of patients was joined on, or else the one in its other rows."""
    naming = [
        replace(match, sources={"group": own})
        for match in matches
        if len(own := patient_columns(match.table, named)) == 1 and not _of_patients([match])
    ]
    in_rows, units = _values(naming, "group", paths), _of_patients(matches)
    return [own or other for own, other in zip(units.ids, in_rows, strict=True)] if units else in_rows


def _named_columns(how: Labelling, filled: Collection[str], matches: list[_Match]) -> dict[str, tuple[list[str], str]]:
    """For each column of the dataset, the table's names for it and the option that gave them."""
    named = {"label": (how.label_column, "--label-column"), "group": (how.group_column, "--group-column")}
    for name in _kept_titles(listed(how.keep_column), [match.table for match in matches]):
        if name.lower() == "split":
            named["split"] = name, "--keep-column"
        elif name in CORE_COLUMNS:
            raise UsageError(f"fstore has its own column {name!r}. To keep yours, write {name.title()!r}.")
        else:
            named[name] = name, "--keep-column"
    given = {column: (each_of(names), option) for column, (names, option) in named.items() if each_of(names)}
    for column in sorted(given.keys() & filled):
        option = given[column][1]
        raise UsageError(f"Both --pattern and {option} give {column!r}. Drop one, as with: {option} ''")
    return given


def _kept_titles(words: list[str], tables: list[LabelTable]) -> Iterator[str]:
    """The names in a comma list. A run of its words is one name where a column is called so, as `Weight, kg` is."""
    titles = {tuple(map(title_key, listed(title))): title for table in tables for title in table.header if "," in title}
    while words:
        runs = (tuple(map(title_key, words[:end])) for end in range(len(words), 1, -1))
        run = next((run for run in runs if run in titles), None)
        yield titles[run] if run else words[0]
        words = words[len(run) if run else 1 :]


def _own_match(selection: Selection | None, index: FileIndex) -> list[_Match]:
    """The table that listed the files, if it says more of them. Each row names its own file and no other."""
    if not (selection and (own := selection.table) and own.has_labels):
        return []
    file_of = {path: file for file, path in enumerate(index.paths)}
    rows: dict[int, list[int]] = {}
    for row, path in enumerate(selection.paths or ()):
        if path in file_of:
            rows.setdefault(file_of[path], []).append(row)
    blank = [own.table.cite(row, "") for row, file in enumerate(own.locations) if not file]
    return [_Match(own.table, own.key, rows, blank)]


def _match(table: LabelTable, index: FileIndex, files: Dataset, path_column: str | None) -> _Match:
    key = table.find(path_column) if path_column else guess_path_column(table, index)
    if key is None:
        raise table.ask(f"has no column {path_column!r}", "--path-column")
    return _Match(table, key, *rows_of_files(table, key, index, files, is_guess=not path_column))


def _lacking(matches: list[_Match], column: str) -> list[_Match]:
    """The tables that do not give the column, and whose images no other table gives it for.

    A table of images need not have what a table of patients has, nor the reverse, however few of them that covers.
    """
    if len(nouns := {match.noun for match in matches if column in match.sources}) == 1:
        matches = [match for match in matches if match.noun in nouns]
    covered = {file for match in matches if column in match.sources for file in match.rows}
    return [
        match
        for match in matches
        if column not in match.sources and 2 * len(covered & {*match.rows}) <= len(match.rows)
    ]


def _take_named(matches: list[_Match], column: str, names: list[str], option: str) -> None:
    def titles(table: LabelTable) -> list[str]:
        """A comma parts label columns, unless it is part of a column's name."""
        may_part = column == "label"
        return [one for name in names for one in (listed(name) if may_part and table.find(name) is None else [name])]

    for match in matches:
        found = [match.table.find(title) for title in titles(match.table)]
        if found and None not in found:
            match.sources[column] = list(dict.fromkeys(each for each in found if each is not None))
    for table in (match.table for match in _lacking(matches, column)):
        missing = next((title for title in titles(table) if table.find(title) is None), names[0])
        is_elsewhere = any(column in match.sources for match in matches)
        cure = " Or give the column one name in all tables, or leave this table out." if is_elsewhere else ""
        raise table.ask(f"has no column {missing!r}", option, also=cure)


def _guess_groups(matches: list[_Match]) -> None:
    """Patients, or else the widest of lesions, slides and cases."""
    for match in matches:
        if len(fitting := match.table.columns_called(GROUP_NAMES)) > 1:
            raise match.table.ask("has several columns that could hold patients", "--group-column", fitting)
        if fitting:
            match.sources["group"] = fitting
    for match in _lacking(matches, "group"):
        columns = set(match.table.columns_called(SOURCE_NAMES)).intersection(match.spare())
        kinds = [(len(set(match.table.cells(column))), column) for column in columns]
        if widest := min((each for each in kinds if each[0] > 1), default=None):
            match.sources["group"] = [widest[1]]


def _guess_labels(matches: list[_Match]) -> None:
    """The column with a usual name, one-hot columns, or the only one left. If none is, the folders give the labels."""
    for match in matches:
        table, spare = match.table, match.spare()
        usual = [
            column for column in table.columns_called(LABEL_NAMES) if column in spare or not any(table.cells(column))
        ]
        if len(usual) == 1 or (not usual and is_one_hot(table, spare, match.image_rows())):
            match.sources["label"] = usual or spare
    # What is no label in `train.csv` is none in a `test.csv` that has the same columns but for the label.
    labelled = [match for match in matches if "label" in match.sources]
    others = {title_key(match.table.header[column]) for match in labelled for column in match.spare()}
    for match in _lacking(matches, "label"):
        table = match.table
        spare = [column for column in match.spare() if title_key(table.header[column]) not in others]
        if len(spare) > 1:
            offer = offer_ticks(table, spare, match.image_rows())
            raise table.ask("has several columns that could hold labels", "--label-column", spare, offer)
        if spare and _may_be_private(table, spare[0]):
            raise table.ask("has no column that clearly holds labels", "--label-column '' for none, or", spare)
        if spare:
            match.sources["label"] = spare


def _may_be_private(table: LabelTable, column: int) -> bool:
    """Names and notes must not reach the store by a guess. Unlike classes, they seldom repeat."""
    kinds = set(map(word_key, set(table.cells(column)))) - {""}
    return column in table.columns_called(PRIVATE_NAMES) or len(kinds) > max(2, len(table.rows) ** 0.5)


def _values(matches: list[_Match], column: str, paths: Sequence[str]) -> list[str]:
    """Each file's value, on which all its rows must agree."""
    values = [""] * len(paths)
    for match in (match for match in matches if column in match.sources):
        cells = match.values(column)
        for file, rows in match.rows.items():
            for row in rows:
                old, new = values[file], cells[row]
                if old and new and old != new and label_key(old) != label_key(new):
                    raise _disagreement(matches, column, file, paths[file])
                values[file] = max(old, new)
    return values


def _disagreement(matches: list[_Match], column: str, file: int, path: str) -> DataError:
    giving = [(match, match.values(column)) for match in matches if column in match.sources]
    claims = [
        f"{cells[row]!r} in row {match.table.numbers[row]} of {match.table.name}"
        for match, cells in giving
        for row in match.rows.get(file, ())
    ]
    cure = ", or write several findings in one cell, as A|B" if column == "label" else ""
    first, *others = (match for match, _ in giving if file in match.rows)
    subject = path
    if any(match.noun != first.noun for match in others):
        cure = ", or give the columns different names and choose one with --label-column" if cure else ""
    elif first.units:
        subject = f"The {first.noun} {first.units.ids[file]}"
        cure += ". If the rows are images, add a column of their paths"
    return DataError(f"{subject} is given more than one {column}: {examples(claims, 10)}. Keep one{cure}.")


def _on_units_without_rows(matches: list[_Match]) -> list[str]:
    notes = []
    for noun, units in {match.noun: match.units for match in matches if match.units}.items():
        listed_ids = {units.ids[file] for match in matches if match.noun == noun for file in match.rows}
        if missing := sorted(set(units.ids) - listed_ids - {""}):
            notes.append(f"{counted(len(missing), noun)} with no row: {examples(missing)}.")
    return notes


def _notes(match: _Match) -> list[str]:
    table = match.table
    roles = [
        f"{name} from {examples([repr(table.header[column]) for column in columns], 10)}"
        for name, columns in ({match.noun if match.units else "path": [match.key]} | match.sources).items()
    ]
    nouns = " and ".join([match.noun, *match.further])
    kind = f" has a row for each {nouns}, as given by {match.units.origin}" if match.units else ""
    notes = [f"{table.name}{kind if table.has_header else ' has no header'}: {', '.join(roles)}."]
    if not table.encoding.lower().startswith(("ascii", "utf")):
        notes.append(
            f"{table.name} is not Unicode, so its encoding was guessed: {table.encoding}. "
            "If a letter looks wrong, save it as CSV UTF-8 and add again."
        )
    ticks = match.sources.get("label", [])
    if ticks[1:] and (uncertain := uncertain_rows(table, ticks, match.image_rows())):
        numbers = examples([f"row {table.numbers[row]}" for row in uncertain])
        titles = quote(",".join(table.header[column] for column in ticks))
        notes.append(
            f"{counted(len(uncertain), 'row')} left unlabelled for an uncertain -1: {numbers}. To mask only those "
            f"cells, add again with --keep-column {titles} and evaluate with --target {titles}"
        )
    if match.orphans:
        notes.append(f"{counted(len(match.orphans), 'row')} with no image: {examples(match.orphans)}.")
    return notes

"""The options that a dataset remembers, so that adding again drops no label or patient unasked."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from featurestore.cohorts.copies.known import lack_images
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.selection import FRAME, IMPORTED_FILE, LISTING, Selection
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling, Several, each_of, listed, option_name
from featurestore.sources.kinds import file_at
from featurestore.sources.locations import absolute, beneath, seen_from
from featurestore.wording import examples

_LISTS = ("keep_column", "exclude")
_OPTIONS = [option.name for option in fields(Labelling)]


def recall(asked: Labelling, selection: Selection, heads: Sequence[Dataset]) -> Labelling:
    """The options asked for, and the remembered ones for the rest. An empty text forgets an option."""
    given = _given(asked)
    if "labels" in given:
        given["labels"] = [_find_given(table, selection) for table in each_of(given["labels"])]
    if "labels" in given and not given["labels"]:
        given["labels"] = ""
        heads = [replace(head, options=_without_table(head)) for head in heads]
    remembered: dict[str, Any] = {}
    for head in heads:
        for name, value in head.options.items():
            found = _tables_of(head, selection) if name == "labels" else value
            if name in _OPTIONS and name not in given and remembered.setdefault(name, found) != found:
                option = option_name(name)
                raise UsageError(f"Two versions of {head.name!r} were added with different {option}. Pass it.")
    how = Labelling(**remembered | given)
    if not (own := _own_table(selection)):
        return how
    return replace(how, labels=[own, *(table for table in each_of(how.labels) if table != own)])


def to_remember(how: Labelling, selection: Selection) -> dict[str, str | list[str]]:
    """A table's place is kept relative to the images, as the two usually travel together."""
    given, root = _given(how), selection.source.root
    if "labels" in given:
        given["labels"] = [seen_from(root, absolute(table)) for table in each_of(how.labels)]
    if selection.is_listed:
        given[LISTING] = selection.location and seen_from(root, absolute(selection.location))
    return {name: listed(value) if name in _LISTS else _text_or_list(value) for name, value in given.items()}


def _text_or_list(value: Several) -> str | list[str]:
    texts = each_of(value)
    return texts if len(texts) > 1 else "".join(texts)


def lost_table(asked: Labelling, how: Labelling, selection: Selection) -> str:
    """The place of a remembered table that is no longer there; an empty text if there is none."""
    remembered = [] if asked.labels or _own_table(selection) else each_of(how.labels)
    return next((table for table in remembered if not file_at(table).exists()), "")


def carry_over(files: Dataset, asked: Labelling, table: str, heads: Sequence[Dataset]) -> Dataset:
    """The files with the columns that they had before, where nothing calls for the table itself."""
    old = heads[0]
    by_file = {file: row for row, file in enumerate(zip(old["hash"], old["path"], strict=True))}
    by_hash = {digest: row for (digest, _), row in by_file.items()}
    rows = [by_file.get(file, by_hash.get(file[0], -1)) for file in zip(files["hash"], files["path"], strict=True)]
    new = [path for path, row in zip(files["path"], rows, strict=True) if row < 0]
    if new or len(heads) > 1 or _given(asked).keys() - {"exclude"}:
        need = f" to label {examples(new)}" if new else ""
        raise DataError(
            f"The label table of {old.name!r} is needed{need}, but is no longer at {table}. "
            "Pass --labels with its new place, or --labels '' to do without it."
        )
    kept = {name: values[rows] for name, values in old.columns.items()}
    return replace(files, columns=kept | {"path": files["path"]})


def _given(how: Labelling) -> dict[str, Any]:
    values = {name: getattr(how, name) for name in _OPTIONS}
    return {name: value for name, value in values.items() if value not in (None, (), [])}


def _without_table(head: Dataset) -> dict[str, str | list[str]]:
    return {name: value for name, value in head.options.items() if name in ("pattern", "exclude", "spellings")}


def _own_table(selection: Selection) -> str:
    """The location of the table that listed the files, if it is a label table too."""
    if selection.table and selection.table.has_labels:
        return selection.location or beneath(selection.source.root, FRAME)
    return ""


def _tables_of(head: Dataset, selection: Selection) -> list[str]:
    """A table that lists the files takes the place of the one that listed them before."""
    replaced = (FRAME, IMPORTED_FILE, head.options.get(LISTING)) if _own_table(selection) else ()
    tables = [table for table in each_of(head.options["labels"]) if table not in replaced]
    # Beside the images as it was before, or else where it was itself.
    root = selection.source.root
    home = root if lack_images(head) else head.root
    return [_first_there(beneath(root, table), beneath(home, table)) for table in tables]


def _find_given(table: str, selection: Selection) -> str:
    """Where it was said to be, or else among the images, as inside their zip."""
    if file_at(table).exists():
        return str(file_at(table))
    return _first_there(beneath(selection.source.root, table), table)


def _first_there(location: str, otherwise: str) -> str:
    return location if file_at(location).exists() else otherwise

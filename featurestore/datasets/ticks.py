"""Labels that a table spreads over several columns of 0 and 1, or of -1 and 1."""

from collections.abc import Sequence
from shlex import quote

from featurestore.datasets.findings import as_label
from featurestore.datasets.label_table import LabelTable
from featurestore.datasets.layout import split_named
from featurestore.errors import DataError
from featurestore.wording import counted, examples

_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, "": 0}


def is_one_hot(table: LabelTable, columns: list[int], rows: Sequence[int]) -> bool:
    """Whether each of the rows that is filled holds a 1 in just one of the columns."""
    if not table.has_header or len(columns) < 2 or any(_strays(table, column, rows) for column in columns):
        return False
    if all(split_named(table.header[column]) for column in columns) or uncertain_rows(table, columns, rows):
        return False
    kinds = set(_ticks(table, columns, rows))
    return all(len(_ticked(table, columns, ticks)) == 1 for ticks in kinds if any(ticks))


def ticked_labels(table: LabelTable, columns: list[int], rows: Sequence[int]) -> dict[int, str]:
    """For each of the rows, the names of the columns that hold a 1. Empty and uncertain rows have no label."""
    for column in columns:
        if strays := _strays(table, column, rows):
            raise DataError(
                f"Several label columns must hold 0, 1 or -1, but {_quoted(table, column, strays[0])}. "
                "Write 0 or 1 there, or pass one column as --label-column."
            )
    ticks = _ticks(table, columns, rows)
    labels = {own: as_label(_ticked(table, columns, own)) if any(own) else "" for own in set(ticks)}
    uncertain = set(uncertain_rows(table, columns, rows))
    return {row: "" if row in uncertain else labels[own] for row, own in zip(rows, ticks, strict=True)}


def uncertain_rows(table: LabelTable, columns: list[int], rows: Sequence[int]) -> list[int]:
    """Those of the rows that hold a -1, unless that is the table's only way to say no."""
    ticks = _ticks(table, columns, rows)
    numbers = {own: set(map(_number, own)) for own in set(ticks) if any(own)}
    if not any(0 in own for own in numbers.values()):
        return []
    return [row for row, own in zip(rows, ticks, strict=True) if -1 in numbers.get(own, ())]


def offer_ticks(table: LabelTable, columns: list[int], rows: Sequence[int]) -> str:
    """Advice on taking those of the columns that hold 0 and 1. It names each that only a few cells keep out."""
    strays = {column: _strays(table, column, rows) for column in columns if table.has_header}
    taken = [column for column, own in strays.items() if not own]
    nearly = [_quoted(table, column, own[0]) for column, own in strays.items() if 0 < 4 * len(own) <= len(rows)]
    if not taken:
        return ""
    mend = f"\nA column of 0 and 1 can hold nothing else, but {examples(nearly)}." if nearly else ""
    if not taken[1:]:
        return mend
    effects = ["to label each image by the columns that hold a 1"]
    if others := [repr(table.header[column]) for column, own in strays.items() if own]:
        effects.append(f"ignoring {examples(others, 10)}")
    if uncertain := uncertain_rows(table, taken, rows):
        effects.append(f"and leave {counted(len(uncertain), 'row')} with an uncertain -1 unlabelled")
    titles = ",".join(table.header[column] for column in taken)
    return f"{mend}\nOr, {', '.join(effects)}: --label-column {quote(titles)}"


def _strays(table: LabelTable, column: int, rows: Sequence[int]) -> list[int]:
    """Those of the rows that hold anything but 0, 1 or -1."""
    cells = table.cells(column)
    odd = {cell for cell in set(cells) if _number(cell) not in (0, 1, -1)}
    return [row for row in rows if cells[row] in odd] if odd else []


def _quoted(table: LabelTable, column: int, row: int) -> str:
    return f"row {table.numbers[row]} of {table.name} has {table.cells(column)[row]!r} in {table.header[column]!r}"


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _WORDS.get(cell.lower())


def _ticks(table: LabelTable, columns: list[int], rows: Sequence[int]) -> list[tuple[str, ...]]:
    return list(zip(*(map(table.cells(column).__getitem__, rows) for column in columns), strict=True))


def _ticked(table: LabelTable, columns: list[int], ticks: tuple[str, ...]) -> list[str]:
    return [table.header[column] for column, cell in zip(columns, ticks, strict=True) if _number(cell) == 1]

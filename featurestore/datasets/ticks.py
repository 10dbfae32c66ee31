"""Labels that a table spreads over several columns of 0 and 1."""

from collections.abc import Sequence

from featurestore.datasets.findings import as_label
from featurestore.datasets.label_table import LabelTable
from featurestore.datasets.layout import split_named
from featurestore.errors import DataError

_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, "": 0}


def holds_ticks(table: LabelTable, column: int, rows: Sequence[int]) -> bool:
    return all(map(_is_tick, set(map(table.cells(column).__getitem__, rows))))


def is_one_hot(table: LabelTable, columns: list[int], rows: Sequence[int]) -> bool:
    """Whether each of the rows that is filled holds a 1 in just one of the columns."""
    if not (table.has_header and len(columns) > 1 and all(holds_ticks(table, column, rows) for column in columns)):
        return False
    if all(split_named(table.header[column]) for column in columns):
        return False
    kinds = set(_ticks(table, columns, rows))
    return all(len(_ticked(table, columns, ticks)) == 1 for ticks in kinds if any(ticks))


def ticked_labels(table: LabelTable, columns: list[int], rows: Sequence[int]) -> dict[int, str]:
    """For each of the rows, the names of the columns that hold a 1. A row that is all empty has no label."""
    for column in [column for column in columns if not holds_ticks(table, column, rows)]:
        cells = table.cells(column)
        row = next(row for row in rows if not _is_tick(cells[row]))
        raise DataError(
            f"Several label columns must hold 0 or 1, but row {table.numbers[row]} of {table.name} has "
            f"{cells[row]!r} in {table.header[column]!r}. Write 0 or 1 there, or pass one column as --label-column."
        )
    ticks = _ticks(table, columns, rows)
    labels = {own: as_label(_ticked(table, columns, own)) if any(own) else "" for own in set(ticks)}
    return {row: labels[own] for row, own in zip(rows, ticks, strict=True)}


def _is_tick(cell: str) -> bool:
    return _number(cell) in (0, 1)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _WORDS.get(cell.lower())


def _ticks(table: LabelTable, columns: list[int], rows: Sequence[int]) -> list[tuple[str, ...]]:
    return list(zip(*(map(table.cells(column).__getitem__, rows) for column in columns), strict=True))


def _ticked(table: LabelTable, columns: list[int], ticks: tuple[str, ...]) -> list[str]:
    return [table.header[column] for column, cell in zip(columns, ticks, strict=True) if _number(cell)]

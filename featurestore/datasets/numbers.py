"""Columns of text as numbers, and numbers as bins."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from featurestore.arrays import Mask, Texts, Vector
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, UsageError

_NUMBER = re.compile(r"[-+−]?((\d+|\d{1,3}( \d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2})?")
_DIGITS = re.compile(r"[-+−]?[.,]?\d+([.,' ]\d{3}|,\d\d)*([.,]\d*)?([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_UNKNOWN = re.compile(r"|#?n/?a|nan|null|unknown|missing|[-?.]", re.IGNORECASE)
_MOST_UNBINNED = 12


def number_in(text: str) -> float:
    """NaN for anything but a number, which may have a decimal comma, and spaces between its thousands."""
    return float(text.replace(",", ".").replace("−", "-").replace(" ", "")) if _NUMBER.fullmatch(text) else np.nan


def are_unknown(cells: Texts, kinds: Collection[str] = ()) -> Mask:
    """Blank cells, and those that say `NA`, `?` or the like. Beside a `+`, here or among `kinds`, `-` is an answer."""
    written = {*cells, *kinds}
    unknown = set(filter(_UNKNOWN.fullmatch, written - {"-"} if "+" in written else written))
    return np.array([cell in unknown for cell in cells], bool)


def holds_numbers(cells: Texts) -> bool:
    """Whether most kinds of known cell are numbers, however they are written."""
    kinds = set(cells[~are_unknown(cells)])
    return 2 * sum(map(bool, map(_DIGITS.fullmatch, kinds))) > len(kinds)


def marks_gaps(cells: Texts) -> bool:
    """Whether -1 stands for an unknown cell, as it does in a column with no other negative number."""
    return not any(number < 0 and number != -1 for number in map(number_in, set(cells)))


def without_gaps(cells: Texts, gaps: bool) -> Texts:
    """With a blank for each unknown cell, and for -1 if that marks `gaps`."""
    minus_ones = {cell for cell in set(cells) if gaps and number_in(cell) == -1}
    return np.where(are_unknown(cells) | np.array([cell in minus_ones for cell in cells], bool), "", cells)


def numbers_of(cells: Texts, column: str, gaps: bool | None = None, settled: bool = False) -> Vector:
    """NaN for an unknown cell, and for -1 if that marks `gaps`; by default the cells themselves tell.

    Where training has `settled` the scale of the numbers, a point is a decimal one whatever stands beside it.
    """
    numbers = {cell: number_in(cell) for cell in set(cells)}
    if strays := sorted(cell for cell, number in numbers.items() if np.isnan(number) and not _UNKNOWN.fullmatch(cell)):
        raise DataError(
            f"{column!r} must hold numbers, but has {strays[0]!r}. Write a number there or leave the cell blank, "
            "and add the table again."
        )
    _refuse_thousands(numbers, column, settled)
    values = np.array([numbers[cell] for cell in cells], float)
    return np.where(values == -1, np.nan, values) if (marks_gaps(cells) if gaps is None else gaps) else values


def _refuse_thousands(numbers: dict[str, float], column: str, settled: bool) -> None:
    """A mark that always has three digits after it may part thousands. For a point, hundreds without one show it."""
    has_hundreds = any(cell.isdecimal() and 100 <= number < 1000 for cell, number in numbers.items())
    for mark in ",." if has_hundreds and not settled else ",":
        marked = sorted(cell for cell, number in numbers.items() if mark in cell and not np.isnan(number))
        if marked and all(map(_GROUPED.fullmatch, marked)):
            raise DataError(
                f"The {mark!r} in {marked[0]!r} of {column!r} could mark thousands or decimals. Write the numbers "
                "with no mark between their thousands, or with a fourth decimal, and add the table again."
            )


def categories(
    dataset: Dataset, column: str, quarters: bool = False, gaps: bool | None = None
) -> tuple[Texts, list[str]]:
    """A column's cells, blank where unknown, and its kinds in order. `age:40:60` stands for bins with those edges.

    With `quarters`, a column of many numbers is cut at its quartiles.
    """
    name, edges = binned_column(dataset, column)
    cells = dataset[name]
    if not edges and not (quarters and _are_many_numbers(cells)):
        cells = without_gaps(cells, gaps=False)
        return cells, sorted(set(cells))
    values = numbers_of(cells, name, gaps)
    edges = edges or sorted(set(np.nanquantile(values, (0.25, 0.5, 0.75), method="higher").tolist()))
    kinds = [
        f"under {edges[0]:.15g}",
        *(f"{a:.15g} to under {b:.15g}" for a, b in pairwise(edges)),
        f"{edges[-1]:.15g} and over",
        "",
    ]
    places = np.where(np.isnan(values), len(edges) + 1, np.digitize(values, edges))
    return np.array(kinds, object)[places], [kinds[place] for place in np.unique(places)]


def _are_many_numbers(cells: Texts) -> bool:
    kinds = set(cells[~are_unknown(cells)])
    return len(kinds) > _MOST_UNBINNED and all(map(_NUMBER.fullmatch, kinds))


def binned_column(dataset: Dataset, column: str) -> tuple[str, list[float]]:
    """The column that a text names, and the edges that follow its name."""
    name, *texts = [column] if column in dataset.columns else column.split(":")
    edges = [number_in(text.strip()) for text in texts]
    if np.isnan(edges).any() or edges != sorted(set(edges)):
        raise UsageError(f"Bins are written as a column and rising edges, such as age:40:60; not {column!r}.")
    return name, edges


def without_edges(column: str) -> str:
    """The name in `age:40:60`."""
    return re.sub(r"(:[-+.\d]+)+$", "", column)

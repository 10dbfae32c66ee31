"""A small titled table: what every result is made of, and how it shows in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from featurestore.wording import and_more, printable

if TYPE_CHECKING:
    import pyarrow as pa

    from featurestore.arrays import Array

_LONG = 30
"""Characters beyond which a cell wraps, so that a long name does not push the scores off the page."""


class Share(float):
    """A fraction that people read as a percentage."""


class Quantity(float):
    """A number in the user's own units, which may be of any size."""


class Span(NamedTuple):
    """An interval: one cell for people, and two columns of numbers for programs."""

    low: float
    high: float


Cell: TypeAlias = str | int | float | Span | None


def cell_text(cell: Cell) -> str:
    """A cell as people read it."""
    if isinstance(cell, Span):
        low, high = cell
        if isinstance(low, Share):
            return f"{100 * low:.1f}-{100 * high:.1f}%"
        return f"{cell_text(low)} to {cell_text(high)}"
    if isinstance(cell, Quantity):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:#.4g}"
    if isinstance(cell, Share):
        return f"{cell:.2%}"
    if isinstance(cell, float):
        return f"{cell:.3f}" if abs(cell) < 10 else f"{cell:,.1f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell or ""


@dataclass(frozen=True)
class Table:
    """Rows of cells under a title, with a caption below."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    def shortened(self, most: int, whole: str) -> "Table":
        """The first rows, over a caption that counts the rest and says where the `whole` table is."""
        rest = and_more(len(self.rows) - most).strip()
        return replace(self, rows=self.rows[:most], caption=f"{rest}; {whole} lists them") if rest else self

    def flat(self) -> list[tuple[str, list[Cell]]]:
        """Each column's name and cells, where one of intervals makes two: `NAME low` and `NAME high`."""
        columns: list[tuple[str, list[Cell]]] = []
        for place, name in enumerate(self.columns):
            cells = [row[place] for row in self.rows]
            if any(isinstance(cell, Span) for cell in cells):
                columns += [(f"{name} {end}", [getattr(cell, end, None) for cell in cells]) for end in Span._fields]
            else:
                columns.append((name, cells))
        return columns

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        names, columns = zip(*self.flat(), strict=True)
        return pa.table(list(columns), list(names))

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_numpy(self) -> "Array":
        """A record array with one field per column."""
        import numpy as np

        table = self.to_arrow()
        columns = [column.to_numpy() for column in table.columns]
        return np.rec.fromarrays(columns, names=table.column_names)  # type: ignore[no-any-return,call-overload,unused-ignore]

    def _repr_html_(self) -> str:
        sides = ["right" if self.is_numeric(i) else "left" for i in range(len(self.columns))]

        def marked(tag: str, text: str, side: str) -> str:
            wrapping = "; white-space:normal; overflow-wrap:anywhere; min-width:13em" if len(text) > _LONG else ""
            return f'<{tag} style="text-align:{side}{wrapping}">{escape(text)}</{tag}>'

        def line(tag: str, cells: Sequence[Cell]) -> str:
            texts = (marked(tag, cell_text(cell), side) for cell, side in zip(cells, sides, strict=True))
            return f"<tr>{''.join(texts)}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        caption = f'<p class="caption">{escape(self.caption)}</p>' if self.caption else ""
        return (
            f"<table><caption>{escape(self.title)}</caption><thead>{line('th', self.columns)}</thead>"
            f"<tbody>{body}</tbody></table>{caption}"
        )


class Summarised(ABC):
    """A result that shows as tables and sentences, in a terminal and in a notebook alike."""

    @abstractmethod
    def summary(self) -> list[Table | str]: ...

    def to_json(self) -> object:
        """What `--json` prints, as dataclasses and plain containers."""
        return self

    def __str__(self) -> str:

        parts = filter(None, self.summary())
        return "\n\n".join(as_text(part) if isinstance(part, Table) else printable(part) for part in parts)

    def _repr_html_(self) -> str:
        return "".join(
            part._repr_html_() if isinstance(part, Table) else f'<p style="white-space:pre-line">{escape(part)}</p>'
            for part in filter(None, self.summary())
        )


class Tabular(Summarised):
    """A result whose main table converts in one call."""

    @abstractmethod
    def table(self) -> Table: ...

    def summary(self) -> list[Table | str]:
        return [self.table()]

    def to_arrow(self) -> "pa.Table":
        """The main table, with scores as fractions and each interval as a `low` and a `high` column."""
        return self.table().to_arrow()

    def to_pandas(self) -> Any:
        """The same as a DataFrame, if pandas is installed."""
        return self.table().to_pandas()

    def to_numpy(self) -> "Array":
        """The same as a record array."""
        return self.table().to_numpy()


def as_text(table: Table) -> str:
    """The table with no cell cut or wrapped, so that names can be copied from it."""
    from rich.cells import cell_len

    rows = [[printable(cell_text(c)).replace("\n", " ") for c in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    numeric = [table.is_numeric(column) for column in range(len(widths))]
    rows.insert(1, ["-" * width for width in widths])

    def pad(text: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if right else text + space

    lines = ["  ".join(map(pad, row, widths, numeric)).rstrip() for row in rows]
    return "\n".join(filter(None, [printable(table.title), *lines, printable(table.caption)]))

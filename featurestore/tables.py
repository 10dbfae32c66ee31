"""A small titled table: what results look like before they meet a terminal, a page or a file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

    from featurestore.arrays import Array

_LONG = 30
"""Characters beyond which a cell wraps, so that a long name does not push the scores off the page."""


class Share(float):
    """A fraction that people read as a percentage."""


Cell: TypeAlias = str | int | float | None


def cell_text(cell: Cell) -> str:
    """A cell as people read it."""
    if isinstance(cell, Share):
        return f"{cell:.2%}"
    if isinstance(cell, float):
        return f"{cell:.3f}" if abs(cell) < 10 else f"{cell:,.1f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell or ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        return pa.table([[row[i] for row in self.rows] for i in range(len(self.columns))], list(self.columns))

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_numpy(self) -> "Array":
        """A record array with one field per column."""
        import numpy as np

        columns = [column.to_numpy() for column in self.to_arrow().columns]
        return np.rec.fromarrays(columns, names=list(self.columns))  # type: ignore[no-any-return,call-overload,unused-ignore]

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
        from featurestore.terminal import as_text, printable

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
        return self.table().to_arrow()

    def to_pandas(self) -> Any:
        return self.table().to_pandas()

    def to_numpy(self) -> "Array":
        return self.table().to_numpy()

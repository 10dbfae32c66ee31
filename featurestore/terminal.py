"""Tables as aligned text."""

import re

from rich.cells import cell_len

from featurestore.tables import Table, cell_text


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a label cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def as_text(table: Table) -> str:
    """The table with no cell cut or wrapped, so that names can be copied from it."""
    rows = [[printable(cell_text(c)).replace("\n", " ") for c in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    numeric = [table.is_numeric(column) for column in range(len(widths))]
    rows.insert(1, ["-" * width for width in widths])

    def pad(text: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if right else text + space

    lines = ["  ".join(map(pad, row, widths, numeric)).rstrip() for row in rows]
    return "\n".join(filter(None, [printable(table.title), *lines, printable(table.caption)]))

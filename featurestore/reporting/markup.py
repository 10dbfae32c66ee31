"""Tables and paragraphs as Markdown, LaTeX and CSV, in which users' text stays text."""

import csv
import re
from collections.abc import Callable, Sequence
from io import StringIO
from unicodedata import lookup

from featurestore.reporting.document import Paragraph
from featurestore.reporting.outputs import inert
from featurestore.tables import Cell, Span, Table, cell_text
from featurestore.wording import printable

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_MATHS = {
    **{lookup(f"greek small letter {name.replace('lambda', 'lamda')}"): name for name in _GREEK.split()},
    **{"Δ": "Delta", "≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx"},
}
"""Common in labels, and unknown to pdfLaTeX as text."""
_PAGE_CHARACTERS = 84
_LATEX = {
    **{character: f"$\\{name}$" for character, name in _MATHS.items()},
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{bracket: f"{{{bracket}}}" for bracket in "[]*"},  # any of them after \\ would be read as its option
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def as_markdown(table: Table | Paragraph) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    if isinstance(table, Paragraph):
        return f"### {escape(_line(table.title))}\n\n{escape(_line(table.text))}\n"
    head, *body = (f"| {' | '.join(row)} |" for row in _escaped(table, escape))
    rule = "|" + "".join("---:|" if table.is_numeric(i) else "---|" for i in range(len(table.columns)))
    title, caption = (escape(_line(text)) for text in (table.title, table.caption))
    return "\n\n".join(filter(None, [title and f"### {title}", "\n".join([head, rule, *body]), caption])) + "\n"


def as_latex(table: Table | Paragraph) -> str:
    """A `table` environment or a paragraph, which needs no package."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX)).replace("--", "-{}-")

    if isinstance(table, Paragraph):
        return f"\\paragraph{{{escape(_line(table.title))}}}\n{escape(_line(table.text))}\n"
    rows, caption = _escaped(table, escape), escape(_line(". ".join(filter(None, [table.title, table.caption]))))

    def tabular(columns: list[int]) -> str:
        head, *body = (" & ".join(row[column] for column in columns) + r" \\" for row in rows)
        sides = "".join("r" if table.is_numeric(column) else "l" for column in columns)
        return "\n".join(
            [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
        )

    parts = "\n\\par\\medskip\n".join(map(tabular, _within_a_page(table)))
    opening = [r"\begin{table}", rf"\caption{{{caption}}}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    return "\n".join([*opening, parts, "\\end{table}\n"])


def _within_a_page(table: Table) -> list[list[int]]:
    """The columns, in as many parts as it takes. Each begins with the first, and an interval stays by its score."""
    widths = [2 + max(map(len, column)) for column in zip(*_escaped(table, str), strict=True)]
    parts = [[0]]
    for column in range(1, len(widths)):
        moved = 1 + any(isinstance(row[column], Span) for row in table.rows)
        parts[-1].append(column)
        if parts[-1][1:-moved] and sum(widths[each] for each in parts[-1]) > _PAGE_CHARACTERS:
            parts[-1:] = parts[-1][:-moved], [0, *parts[-1][-moved:]]
    return parts


def as_csv(table: Table) -> str:
    """With scores as unrounded fractions."""
    columns = (
        [inert(cell) if isinstance(cell, str) else cell for cell in (name, *cells)] for name, cells in table.flat()
    )
    csv.writer(text := StringIO(), lineterminator="\r\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


def _escaped(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows: list[Sequence[Cell]] = [table.columns, *table.rows]
    return [[escape(_line(cell_text(cell))) for cell in row] for row in rows]


def _line(text: str) -> str:
    return printable(text).replace("\n", " ")

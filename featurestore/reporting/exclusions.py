"""What became of each file: the flow of exclusions, as a table and as a figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featurestore.arrays import Mask
from featurestore.cohorts.cohort import Flow
from featurestore.cohorts.folds import Role
from featurestore.datasets.numbers import without_edges
from featurestore.reporting.document import Item, Plot
from featurestore.reporting.subject import Subject
from featurestore.tables import Cell, Table
from featurestore.wording import counted, printable

_LEAKED = "a copy or the patient is in training"
_LINE, _GAP, _WRAP = 0.16, 0.3, 48
"""The inches of a line of text and of an arrow, and the letters of a line."""


@dataclass(frozen=True)
class Passage:
    """Of one dataset. Its files are those `left_out` and those `used`."""

    dataset: str
    files: int
    left_out: dict[str, int]
    used: dict[str, int]


def passages(subject: Subject) -> list[Passage]:
    trained, tested = subject.trained, subject.tested
    leaked, idle = (subject.run.arrays["role"] == Role.LEAKED).any(axis=0), ~trained & ~tested
    dropped = {"in neither side of the split": idle & ~leaked, _LEAKED: idle & leaked}
    uses = {
        "trained on and tested in turn": trained & tested,
        "trained on": trained & ~tested & ~leaked,
        f"trained on, but not tested as {_LEAKED}": trained & ~tested & leaked,
        "tested": tested & ~trained,
    }

    def counts(fates: dict[str, Mask], rows: Mask) -> dict[str, int]:
        return {fate: count for fate, which in fates.items() if (count := int((which & rows).sum()))}

    flows = subject.run.findings.flows or [
        Flow(whole.name, len(whole), {"not chosen, unlabelled or unreadable": len(whole) - int(rows.sum())})
        for whole, rows in zip(subject.datasets, subject.parts, strict=True)
    ]
    return [
        Passage(
            flow.dataset,
            flow.files,
            {without_edges(reason): count for reason, count in flow.left_out.items() if count} | counts(dropped, rows),
            counts(uses, rows),
        )
        for flow, rows in zip(flows, subject.parts, strict=True)
    ]


def excluded(subject: Subject) -> Iterator[Item]:
    found, rows = passages(subject), list[Sequence[Cell]]()
    for each in found:
        rows.append((each.dataset, "files", each.files))
        rows += [(each.dataset, f"left out: {reason}", count) for reason, count in each.left_out.items()]
        rows.append((each.dataset, "analysed", sum(each.used.values())))
        rows += [(each.dataset, f"of which {use}", count) for use, count in each.used.items()]
    caption = "A file that is left out counts under the first reason that applies."
    if "unit" in subject.run.arrays:
        caption += f" The tested images were scored as {subject.scored}."
    yield Table("Flow of images", ("dataset", "step", "images"), rows, caption)
    yield _diagram(found)


def _diagram(found: Sequence[Passage]) -> Plot:
    """Each dataset's files run down the left, and those that are left out branch off to the right."""

    def listing(head: str, counts: dict[str, int]) -> str:
        lines = (fill(printable(f"• {text} ({n:,})"), _WRAP, subsequent_indent="   ") for text, n in counts.items())
        return "\n".join([head + ":" * bool(counts), *lines])

    def height(text: str) -> float:
        return _LINE * (text.count("\n") + 2)

    texts = [
        (
            fill(printable(f"{counted(each.files, 'file')} in {each.dataset}"), _WRAP),
            listing(f"{sum(each.left_out.values()):,} left out", each.left_out),
            listing(f"{counted(sum(each.used.values()), 'image')} analysed", each.used),
        )
        for each in found
    ]
    heights = [sum(map(height, own)) + _GAP for own in texts]

    def box(axes: Axes, x: float, top: float, text: str, colour: str) -> float:
        size = height(text)
        axes.bar(x, size, 3.1, top, align="edge", color=colour, edgecolor="#555555", linewidth=0.8)
        axes.text(x + 0.12, top + size / 2, text, va="center", linespacing=1.3, fontsize=8.5)
        return top + size

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(texts), squeeze=False, height_ratios=heights)[:, 0]
        arrow = {"arrowstyle": "-|>", "color": "#555555", "shrinkA": 0, "shrinkB": 0}
        for axes, (files, out, used), total in zip(panels, texts, heights, strict=True):
            start = box(axes, 0, 0, files, "#e6f1f8")
            end = box(axes, 3.2, start + _GAP / 2, out, "#fdf3ec") + _GAP / 2
            box(axes, 0, end, used, "#e6f1f8")
            axes.annotate("", (1.55, end), (1.55, start), arrowprops=arrow)
            axes.annotate("", (3.2, (start + end) / 2), (1.55, (start + end) / 2), arrowprops=arrow)
            axes.set(xlim=(-0.05, 6.35), ylim=(total + 0.1, -0.1))
            axes.set_axis_off()

    return Plot("Flow of images", draw, (6.5, 0.4 + sum(heights) + 0.3 * len(texts)))

"""Figures, drawn from plain arrays and names."""

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from featurestore.arrays import Array, Indices, Matrix
from featurestore.learning.metrics import METRICS, Metric
from featurestore.reporting.document import Plot
from featurestore.wording import printable

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555"]
COLOURS += ["#882255", "#999933", "#000000", "#44aa99"]
MAX_LEGEND = len(COLOURS)


def render(plot: Plot, kind: str) -> bytes:
    """The figure as `svg`, `pdf` or `png`."""
    style = {
        "text.parse_math": False,  # a label with dollars in it is not TeX
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "fstore",
        "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": f"cycler(color={COLOURS})",
        "legend.frameon": False,
    }
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type,unused-ignore]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # a browser has the fonts
        figure, file = Figure(plot.inches, layout="constrained"), BytesIO()
        plot.draw(figure)
        figure.suptitle(fill(printable(plot.title), int(plot.inches[0] * 10)), fontweight="bold", fontsize=10)
        figure.savefig(file, format=kind, dpi=130 if kind == "svg" else 300)
    return file.getvalue()


def grid(
    title: str,
    values: Matrix,
    texts: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    axes_names: tuple[str, str] = ("", ""),
    metric: Metric = METRICS["accuracy"],
) -> Plot:
    """A heat map of `values` (rows, columns), with `texts` in the cells where they fit. The best is darkest."""
    # A scale of 20 points at least, or a fifth of an error, so that a trifling gap does not look large.
    least, values = 0.2 * (np.nanmin(values) if metric.sign < 0 else 1), metric.sign * values
    rows, columns = short_labels(rows), short_labels(columns)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        lowest = float(min(np.nanmin(values), np.nanmax(values) - least))
        image = axes.imshow(values, colormaps["Blues"].with_extremes(bad="#f4f4f4"), aspect="auto", vmin=lowest)
        axes.set(xlabel=axes_names[0], ylabel=axes_names[1])
        axes.spines[:].set_visible(False)
        if len(rows) <= 60 and len(columns) <= 24:
            slanted = max(map(len, columns)) > 9
            axes.set_xticks(
                range(len(columns)), columns, rotation=35 if slanted else 0, ha="right" if slanted else "center"
            )
            axes.set_yticks(range(len(rows)), rows)
            for (row, column), text in np.ndenumerate(texts):
                dark = values[row, column] > np.interp(0.6, (0, 1), image.get_clim())
                axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")

    width = 1.5 + 0.075 * max(map(len, rows)) + 0.65 * min(len(columns), 14)
    return Plot(
        title,
        draw,
        (max(width, 4.5), 1.3 + 0.04 * max(map(len, columns)) + 0.36 * min(max(len(rows), 5), 30)),
    )


def spreads(title: str, values: Mapping[str, Sequence[float]], metric: Metric) -> Plot:
    """A box of scores for each name, with the values themselves as dots."""
    names = short_labels(list(values))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.boxplot(list(values.values()), orientation="horizontal", tick_labels=names, showfliers=False, widths=0.6)
        for place, own in enumerate(values.values(), 1):
            axes.plot(own[:200], place + np.linspace(-0.15, 0.15, len(own[:200])), ".", color=COLOURS[0], alpha=0.5)
        axes.invert_yaxis()
        if metric.is_share:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(metric.title)

    return Plot(title, draw, (5 + 0.075 * max(map(len, names)), 1.4 + 0.32 * len(names)))


def scatter(title: str, points: Matrix, labels: Indices, classes: Sequence[str], axes_names: Sequence[str]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place in range(len(classes)):
            dots(axes, points[labels == place], len(points))
        axes.set(xlabel=printable(axes_names[0]), ylabel=printable(axes_names[1]))
        _legend(axes, classes, 7 / axes.lines[0].get_markersize())

    return Plot(title, draw, (6.5, 4.5))


def dots(axes: Axes, points: Matrix, crowd: int) -> None:
    """Points (m, 2), of a size that suits a `crowd` of so many."""
    size = float(np.clip(90 / crowd**0.5, 2.5, 6))
    axes.plot(*points.T, "o", markersize=size, markeredgewidth=0, alpha=0.6, rasterized=True)


def boxes(title: str, rows: Matrix, labels: Indices, classes: Sequence[str]) -> Plot:
    """For each class, a box per column."""

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(classes), sharex=True, sharey=True, squeeze=False)[:, 0]
        for place, (axes, name) in enumerate(zip(panels, short_labels(classes), strict=True)):
            axes.boxplot(rows[labels == place], showfliers=False, showcaps=False, manage_ticks=False, widths=0.7)
            axes.set(title=name, ylabel="value")
        panels[-1].set_xlabel("column, the most often kept first")
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))

    return Plot(title, draw, (9, 0.8 + 1.7 * len(classes)))


def lines(title: str, series: Mapping[str, Mapping[Any, float]], x: str, y: str = "accuracy") -> Plot:
    """A line for each name through its points, which share one axis of categories."""
    steps = list(dict.fromkeys(step for points in series.values() for step in points))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for points in series.values():
            axes.plot([steps.index(step) for step in points], list(points.values()), "o-", markersize=4)
        every = -(-len(steps) // 20)
        axes.set_xticks(range(0, len(steps), every), short_labels([str(step) for step in steps[::every]]))
        axes.set(xlabel=printable(x), ylabel=y)
        if y.endswith("accuracy"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes, list(series))

    return Plot(title, draw, (7.5, 3.8))


def _legend(axes: Axes, names: Sequence[str], scale: float = 1) -> None:
    if 0 < len(names) <= MAX_LEGEND:
        axes.legend(list(axes.lines), short_labels(names), loc="upper left", bbox_to_anchor=(1, 1), markerscale=scale)


def short_labels(names: Sequence[str]) -> list[str]:
    """Long names lose their middle, since configurations differ at either end."""
    return [name if len(name) <= 70 else f"{name[:27]}...{name[-40:]}" for name in map(printable, names)]

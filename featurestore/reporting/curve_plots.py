"""Figures of a diagnosis, and of predicted numbers against true ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from featurestore.arrays import Vector
from featurestore.learning.curves import Band, Reliability
from featurestore.reporting.document import Plot
from featurestore.reporting.plots import COLOURS, MAX_LEGEND, dots, short_labels
from featurestore.wording import printable

_UNIT = -0.02, 1.02
_GUIDE = "#777777"


class Trace(NamedTuple):
    name: str
    x: Vector
    y: Vector
    remark: str = ""
    """What follows the name in the legend, and is never cut."""
    band: Band | None = None
    point: tuple[float, float] | None = None


def roc_curves(title: str, traces: Sequence[Trace], point_name: str = "") -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        keys = _traced(axes, traces, point_name)
        axes.plot([0, 1], [0, 1], ":", color=_GUIDE)
        axes.set(xlabel="1 - specificity", ylabel="sensitivity", xlim=_UNIT, ylim=_UNIT, aspect="equal")
        _key(figure, keys)

    return Plot(title, draw, _inches(traces, 4.7))


def precision_curves(title: str, traces: Sequence[Trace], prevalence: float, point_name: str) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        keys = _traced(axes, traces, point_name)
        keys.append((axes.axhline(prevalence, linestyle=":", color=_GUIDE), f"prevalence, {prevalence:.1%}"))
        axes.set(xlabel="recall (sensitivity)", ylabel="precision (PPV)", xlim=_UNIT, ylim=_UNIT, aspect="equal")
        _key(figure, keys)

    return Plot(title, draw, _inches(traces, 4.9))


def decision_curves(title: str, traces: Sequence[Trace], treat_all: Vector, prevalence: float) -> Plot:
    def draw(figure: Figure) -> None:
        axes, thresholds = figure.subplots(), traces[0].x
        keys = _traced(axes, traces)
        keys.append((axes.plot(thresholds, treat_all, "--", color=_GUIDE)[0], "treat all"))
        keys.append((axes.axhline(0, color="black", linewidth=0.8), "treat none"))
        axes.set(xlabel="threshold probability", ylabel="net benefit", xlim=(0, thresholds[-1]))
        axes.set_ylim(-0.2 * prevalence, 1.08 * prevalence)
        _key(figure, keys)

    return Plot(title, draw, _inches(traces, 4.3))


def calibration_curve(title: str, bins: Reliability, top: float) -> Plot:
    """Over bars that count each bin's predictions, which run up to `top`."""

    def draw(figure: Figure) -> None:
        axes, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
        ideal = axes.plot([0, top], [0, top], ":", color=_GUIDE)[0]
        own = axes.plot(bins.predicted, bins.observed, "o-", markersize=4)[0]
        axes.vlines(bins.predicted, bins.low, bins.high, linewidth=1)
        axes.set(ylabel="share that is positive", xlim=np.multiply(_UNIT, top))
        bars = below.bar(bins.predicted, bins.counts, top / 30)
        below.bar_label(bars, [f"{count:,}" for count in bins.counts], fontsize=7)
        below.set(xlabel="predicted probability", ylabel="predictions", ylim=(0, 1.3 * bins.counts.max()))
        _key(figure, [(own, "bins of equal width, with 95% intervals"), (ideal, "perfect calibration")])

    return Plot(title, draw, (5.4, 5.6))


def against_truth(title: str, true: Vector, predicted: Vector, name: str) -> Plot:
    def draw(figure: Figure) -> None:
        axes, ends = figure.subplots(), [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
        dots(axes, np.column_stack([true, predicted]), len(true))
        axes.set(xlabel=printable(f"true {name}"), ylabel=printable(f"predicted {name}"), aspect="equal")
        _key(figure, [(axes.plot(ends, ends, ":", color="black")[0], "perfect agreement")])

    return Plot(title, draw, (5.4, 5.2))


def bland_altman(title: str, true: Vector, predicted: Vector, name: str, levels: Mapping[str, float]) -> Plot:
    """`levels` are the upper limit of agreement, the bias and the lower limit, by their legends."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        dots(axes, np.column_stack([(true + predicted) / 2, predicted - true]), len(true))
        axes.set(xlabel=printable(f"mean of predicted and true {name}"), ylabel="predicted less true")
        lines = zip(levels.items(), ("--", "-", "-."), strict=True)
        _key(figure, [(axes.axhline(y, linestyle=style, color=COLOURS[1]), text) for (text, y), style in lines])

    return Plot(title, draw, (6, 5.2))


def _traced(axes: Axes, traces: Sequence[Trace], point_name: str = "") -> list[tuple[Line2D, str]]:
    """Draw them, the first on top, and give the entries of their legend."""
    keys = []
    for place, (trace, name) in enumerate(zip(traces, short_labels([each.name for each in traces]), strict=True)):
        (line,) = axes.plot(trace.x, trace.y, linewidth=1.3, zorder=3 - place / len(traces))
        keys.append((line, f"{name} ({trace.remark})" if trace.remark else name))
        if trace.band:
            axes.fill_between(*trace.band, color=line.get_color(), alpha=0.15, linewidth=0)
        if trace.point:
            axes.plot(*trace.point, "o", color=line.get_color(), markeredgecolor="black", zorder=4)
    if len(traces) > MAX_LEGEND:
        return []
    if any(trace.band for trace in traces):
        keys.append((Line2D([], [], color=_GUIDE, alpha=0.3, linewidth=7), "pointwise 95% band"))
    if any(trace.point for trace in traces):
        keys.append((Line2D([], [], linestyle="", marker="o", color="white", markeredgecolor="black"), point_name))
    return keys


def _key(figure: Figure, keys: Sequence[tuple[Line2D, str]]) -> None:
    """Below the axes, where no name can hide a curve."""
    if keys:
        handles, texts = zip(*keys, strict=True)
        columns = 2 if len(texts) > 3 and max(map(len, texts)) < 36 else 1
        figure.legend(handles, list(map(printable, texts)), loc="outside lower center", fontsize=8, ncols=columns)


def _inches(traces: Sequence[Trace], height: float) -> tuple[float, float]:
    named = traces if len(traces) <= MAX_LEGEND else ()
    letters = max((len(short_labels([each.name])[0] + each.remark) for each in named), default=0)
    return max(5.4, 1 + 0.064 * letters), height + 0.18 * len(named)

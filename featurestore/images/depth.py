"""Which values of a deep picture are black and white."""

from math import inf, isfinite, isqrt
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Bytes, Mask
from featurestore.errors import UsageError

Span: TypeAlias = tuple[float, float]
"""The values that are shown as black and as white."""

_ENOUGH_PIXELS, _ENOUGH_PAIRS = 2**16, 2**10
"""With fewer pixels, a percentile depends on which of them are seen, and so on the width of any padding."""
_GROUND = 0.85
"""A value that fills more of a picture than this is its ground, and no padding."""
_FEW_LEVELS = 16
"""A picture of no more is a mask or a chart, in which every value matters."""
_STRAYS = 3
"""So many pixels at either end may be dead or hot, however little else there is to see."""


def parse_range(text: str) -> Span:
    try:
        black, white = map(float, text.split(":"))
    except ValueError:
        black = white = 0
    if not (black < white and isfinite(white - black)):
        raise UsageError(f"A range is BLACK:WHITE, the lower number first, such as 0:4095 or -1000:400; not {text}.")
    return black, white


def spell_range(text: str) -> str:
    """The one spelling of a range that names a feature set, so that `0.0:1e3` is `0:1000`."""
    return ":".join(np.format_float_positional(end + 0.0, trim="-") for end in parse_range(text))


def stretch(pixels: Array, black: float, white: float) -> Bytes:
    """Map black to 0 and white to 255, linearly and to the nearest level. Values beyond them saturate."""
    levels = _as_floats(pixels)
    with np.errstate(over="ignore", invalid="ignore"):
        levels -= black
        levels *= 255 / ((white - black) or 1)
        return levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)


def full_scale(dtype: np.dtype[np.generic], bits: int | None = None) -> Span | None:
    """The least and the most that integers of so many bits can be; None for floats."""
    if dtype.kind == "f":
        return None
    levels = 2 ** (bits or 8 * dtype.itemsize)
    return (-levels // 2, levels // 2 - 1) if dtype.kind == "i" else (0, levels - 1)


def span_of(pixels: Array, counted: Mask | None, scale: Span | None) -> Span:
    """Black and white for pixels (height, width[, 3]) that have no window, judged by the `counted` ones.

    The `scale` that the file declares holds as far as the picture fills it: cameras put 10 bits into 16 and say 16.
    Each choice fades into the next, so that pictures which are nearly the same come out nearly the same.
    """
    # An even step would see only one colour of a sensor's mosaic.
    too_many = (pixels.shape[0] * pixels.shape[1] - 1) // _ENOUGH_PIXELS
    down = (isqrt(too_many) + 1) | 1
    grid = np.s_[::down, :: (too_many // down + 1) | 1]
    seen = pixels[grid] if counted is None else pixels[grid][counted[grid]]
    levels, counts = _histogram(seen)
    if (top := _below_strips(pixels[grid], levels)) is not None:
        return span_of(pixels, pixels <= top if counted is None else counted & (pixels <= top), scale)
    if _is_widened(levels):
        return 0, 65535
    span, trust = _bulk(pixels, levels, counts)
    if trust < 1:
        span = _between(_extremes(pixels if counted is None else pixels[counted]), span, trust)
    if span[0] == span[1]:
        return 0, scale[1] if scale else 1
    return _between(span, scale, _fade((span[1] - span[0]) / (scale[1] - scale[0]), 0.25, 0.75)) if scale else span


def _as_floats(pixels: Array) -> Array:
    """A copy that holds every value. It also sorts several times faster than 16-bit integers do."""
    return pixels.astype(np.result_type(pixels, np.float32))


def _histogram(pixels: Array) -> tuple[Array, Array]:
    """The distinct values and their counts, less a lowest or highest that stands apart, as padding or a marker does."""
    levels, counts = np.unique(_as_floats(pixels), return_counts=True)
    levels = levels.astype(float)
    if len(levels) <= _FEW_LEVELS:
        return levels, counts
    gap, most = (levels[-2] - levels[1]) / 4, _GROUND * pixels.size
    start = 1 if levels[1] - levels[0] > gap and counts[0] < most else None
    stop = -1 if levels[-1] - levels[-2] > gap and counts[-1] < most else None
    return levels[start:stop], counts[start:stop]


def _below_strips(pixels: Array, levels: Array) -> float | None:
    """The highest level under bright padding of many values, if any: whole rows or columns, far above all the rest."""
    if len(levels) <= _FEW_LEVELS:
        return None
    top = int(np.diff(levels).argmax())
    if top < _FEW_LEVELS or levels[top + 1] - levels[top] < 2 * (levels[top] - levels[0]):
        return None
    above = np.asarray(np.atleast_3d(pixels > levels[top]).any(axis=2))
    strips = above.all(axis=0) | above.all(axis=1, keepdims=True)
    return float(levels[top]) if above.mean() < 0.5 and np.array_equal(above, strips) else None


def _is_widened(levels: Array) -> bool:
    """Whether the distinct values are those of an 8-bit picture times 257, but for a marker or padding."""
    inner = levels[1:-1] if len(levels) > 8 else levels
    return bool(len(inner) <= 256 and inner.any() and inner[0] >= 0 and inner[-1] <= 65535 and not (inner % 257).any())


def _bulk(pixels: Array, levels: Array, counts: Array) -> tuple[Span, float]:
    """The 1st and 99th percentiles of a histogram, and from 0 to 1 how sure it is that the picture lies between them.

    It lies elsewhere if there are few levels, as in a mask, or only noise between them, as in the sky between stars.
    """
    if len(levels) <= _FEW_LEVELS:
        return (0, 0), 0
    # Padding and a burnt-in marker have one value each: the lowest, the highest, or one far commoner than the next.
    weights = np.zeros(len(levels))
    weights[1:-1] = counts[1:-1] * np.interp(counts[1:-1] / (np.minimum(counts[:-2], counts[2:]) + 8), [2, 4], [1, 0])
    if not (share := float(weights.sum() / counts.sum())):
        return (0, 0), 0
    low, high = _quantiles(levels, weights, 0.05, 0.95)
    # A marker of lead has many values, but far from the rest.
    margins = (high - low) * np.array([0.3, 1])
    weights *= np.interp(levels, [*(low - margins[::-1]), *(high + margins)], [0, 1, 1, 0]) if low < high else 1
    black, white = _quantiles(levels, weights, 0.01, 0.99)
    ground = float(levels[counts.argmax()])
    span = _between((min(black, ground), max(white, ground)), (black, white), _fade(share, 0.05, 1 - _GROUND))
    variety = _fade(len(levels), _FEW_LEVELS, 2 * _FEW_LEVELS)
    return span, min(variety, _fade(_detail(pixels, levels, low, high), 3.5, 5))


def _quantiles(levels: Array, weights: Array, *shares: float) -> list[float]:
    """Between levels, so that a few pixels more or less move none of them by a whole level."""
    middles, counted = weights.cumsum() - weights / 2, weights > 0
    return list(map(float, np.interp(weights.sum() * np.array(shares), middles[counted], levels[counted])))


def _detail(pixels: Array, levels: Array, low: float, high: float) -> float:
    """From `low` to `high` in mean differences of neighbours, padding aside. Pure noise spans about 3 of them."""
    step = isqrt(pixels.size // _ENOUGH_PAIRS) | 1
    pairs = np.array([pixels[::step, :-1:step], pixels[::step, 1::step]], float)
    inside = ((pairs > levels[0]) & (pairs < levels[-1])).all(axis=0)
    left, right = pairs.clip(low, high)
    grain = float(np.abs(left - right)[inside].sum()) / max(int(inside.sum()), 1)
    return (high - low) / grain if grain else inf if high > low else 0


def _extremes(pixels: Array) -> Span:
    """The lowest and the highest value; without the strays, unless those are all that there is to see."""
    levels, counts = _histogram(pixels)
    if not len(levels):
        return 0, 0
    totals = counts.cumsum()
    low, high = totals.searchsorted([_STRAYS + 1, totals[-1] - _STRAYS]) if totals[-1] > 100 else (0, 0)
    black, white = levels[[low, high] if low < high else [0, -1]].tolist()
    return black, white


def _fade(value: float, start: float, end: float) -> float:
    """0 up to `start`, rising to 1 at `end`."""
    return min(max((value - start) / (end - start), 0), 1)


def _between(first: Span, second: Span, share: float) -> Span:
    return (1 - share) * first[0] + share * second[0], (1 - share) * first[1] + share * second[1]

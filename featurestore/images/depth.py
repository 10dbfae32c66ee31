"""Which values of a deep picture are black and white."""

from math import isfinite, isqrt
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Bytes, Mask
from featurestore.errors import UsageError

Span: TypeAlias = tuple[float, float]
"""The values that are shown as black and as white."""

_ENOUGH_PIXELS = 2**14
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
    levels = pixels.astype(np.result_type(pixels, np.float32))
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
    step = isqrt(pixels.shape[0] * pixels.shape[1] // _ENOUGH_PIXELS) or 1
    step -= 1 - step % 2  # an even step would see one colour of a sensor's mosaic
    grid = np.s_[::step, ::step]
    ranked = np.sort(pixels[grid] if counted is None else pixels[grid][counted[grid]], axis=None)
    levels = np.append(ranked[:1], ranked[1:][ranked[1:] != ranked[:-1]])
    if _is_widened(levels):
        return 0, 65535
    span, trust = _bulk(pixels, step, ranked, len(levels))
    if trust < 1:
        span = _between(_extremes(pixels if counted is None else pixels[counted]), span, trust)
    if span[0] == span[1]:
        return 0, scale[1] if scale else 1
    return _between(span, scale, _fade((span[1] - span[0]) / (scale[1] - scale[0]), 0.25, 0.75)) if scale else span


def _is_widened(levels: Array) -> bool:
    """Whether the distinct values are those of an 8-bit picture times 257, but for a marker or padding."""
    inner = levels[1:-1] if len(levels) > 8 else levels
    return (
        len(inner) <= 256
        and inner.any()
        and inner[0] >= 0
        and inner[-1] <= 65535
        and not (inner.astype(float) % 257).any()
    )


def _bulk(pixels: Array, step: int, ranked: Array, levels: int) -> tuple[Span, float]:
    """The 1st and 99th percentiles, and from 0 to 1 how sure it is that the picture lies between them.

    The lowest and the highest value are left out, as padding and a burnt-in marker each have one value. The picture
    lies elsewhere if few levels or few pixels remain, as in a mask, or only noise, as in the sky between stars.
    """
    if levels <= 16:
        return (0, 0), 0
    inner = ranked[ranked.searchsorted(ranked[0], "right") : ranked.searchsorted(ranked[-1])]
    black, low, high, white = (float(inner[round(share * (len(inner) - 1))]) for share in (0.01, 0.05, 0.95, 0.99))
    left, right = pixels[::step, :-1:step], pixels[::step, 1::step]
    pairs = (left >= inner[0]) & (left <= inner[-1]) & (right >= inner[0]) & (right <= inner[-1])
    left, right = (each[pairs].astype(float).clip(low, high) for each in (left, right))
    grain = float(np.abs(left - right).sum()) / max(len(left), 1)
    # Pure noise spans about 3 times the mean difference of neighbours.
    detail = _fade((high - low) / grain, 4, 6) if grain else float(high > low)
    return (black, white), min(detail, _fade(levels, 16, 32), _fade(len(inner) / len(ranked), 0.05, 0.15))


def _extremes(pixels: Array) -> Span:
    """The lowest and the highest value; without the strays, unless those are all that there is to see."""
    ranked = np.sort(pixels, axis=None)
    if not len(ranked):
        return 0, 0
    strays = _STRAYS if len(ranked) > 100 and ranked[_STRAYS] < ranked[-1 - _STRAYS] else 0
    return float(ranked[strays]), float(ranked[-1 - strays])


def _fade(value: float, start: float, end: float) -> float:
    """0 up to `start`, rising to 1 at `end`."""
    return min(max((value - start) / (end - start), 0), 1)


def _between(first: Span, second: Span, share: float) -> Span:
    return (1 - share) * first[0] + share * second[0], (1 - share) * first[1] + share * second[1]

"""Pixels of any depth to 8 bits, by the rule that `picture.PIXEL_RULE` states."""

import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.errors import UnreadableImageError

_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]


def to_8_bits(pixels: Array) -> Bytes:
    """Scale pixels of any shape and real type. NaN counts as the darkest value, and ±inf as the extremes."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        if not finite.any():
            raise UnreadableImageError("no pixel is a finite number")
        low, high = pixels[finite].min(), pixels[finite].max()
        pixels = np.nan_to_num(pixels, nan=low, neginf=low, posinf=high)
    return stretch(pixels, *_black_and_white(pixels))


def stretch(pixels: Array, black: float, white: float) -> Bytes:
    """Map black to 0 and white to 255, linearly and to the nearest level. Values beyond them saturate."""
    levels = pixels.astype(np.result_type(pixels, np.float32))
    levels -= black
    levels *= 255 / ((white - black) or 1)
    return levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)


def _black_and_white(pixels: Array) -> tuple[float, float]:
    low, high = float(pixels.min()), float(pixels.max())
    if low < 0 or high > _WHITES[-1]:
        return low, high
    if pixels.dtype.kind == "f" and high <= 1:
        return 0, 1
    if high > 255 and not (pixels % 257).any():
        return 0, _WHITES[-1]
    return 0, next(white for white in _WHITES if high <= white)


def channels_to_8_bits(samples: Array) -> Bytes:
    """8-bit (height, width[, channels]) from deep samples, where a second or fourth channel is alpha."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return to_8_bits(samples)
    # An opaque alpha of 65535 must not decide the depth of 12-bit colours.
    return np.dstack([to_8_bits(samples[..., :-1]), to_8_bits(samples[..., -1])])

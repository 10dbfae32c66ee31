"""The sketch: where a picture is lighter or darker than its surroundings, in two bits a pixel.

Extraction draws it and the search for copies reads it. Brightness, contrast and colour are gone from it.
"""

import numpy as np

from featurestore.arrays import Bytes, Matrix, Vector

SIDE = 128
BYTES = SIDE**2 // 4
DRAWN_FROM = SIDE + 4
"""The side of the grey square that it takes. Smoothing uses up a margin."""

_FLOOR = 0.8
"""In grey levels. Fainter detail is mostly noise, and is not raised to full contrast."""
_STEPS = -0.8, 0.02, 0.8
"""The middle one is off zero, so that rounding draws nothing on a flat part."""
_LEVELS: Matrix = ((np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3) - 1.5).astype(np.float32)


def _gaussian(sigma: float, at: Vector, of: Vector) -> Matrix:
    """(len(at), len(of)): the weights of a mean around each place."""
    distances = np.abs(at[:, None] - of) / sigma
    weights = np.exp(-(distances**2) / 2) * (distances < 4)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


# A wide blur is far cheaper on a coarse grid.
_PIXELS, _GRID = np.arange(SIDE, dtype=float), np.arange(1.5, SIDE, 4)
_DOWN, _LOCAL, _UP = _gaussian(2.7, _GRID, _PIXELS), _gaussian(5.4, _GRID, _PIXELS), _gaussian(2.7, _PIXELS, _GRID)


def draw_sketches(greys: Bytes) -> Bytes:
    """(n, BYTES) from grey squares of side DRAWN_FROM: a band of their detail, over that band's local strength."""
    sums = greys.astype(np.uint16).ravel()
    for step in (1, DRAWN_FROM) * 4:
        sums[:-step] = sums[:-step] + sums[step:]
    band = sums.reshape(greys.shape)[:, :SIDE, :SIDE] * np.float32(1 / 256)
    band -= _UP @ (_DOWN @ band @ _DOWN.T) @ _UP.T
    band *= _UP @ (_LOCAL @ (band * band) @ _LOCAL.T + _FLOOR**2) ** -0.5 @ _UP.T
    low, middle, high = ((band > step).view(np.uint8) for step in _STEPS)
    # One product gathers the levels of four pixels into a word's top byte.
    return np.asarray((low + middle + high).view("<u4").reshape(-1, BYTES) * np.uint32(0x40100401) >> 24, np.uint8)


def unpack_sketch(sketch: Bytes) -> Matrix:
    """(SIDE, SIDE), in four levels from -1.5 to 1.5."""
    return _LEVELS.take(sketch, axis=0).reshape(SIDE, SIDE)

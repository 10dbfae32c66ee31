"""Spots of a sketch that can be found again in a turned, zoomed or mirrored copy.

A place in a sketch is the complex number x + iy, counted from its centre, so mirroring is conjugation.
"""

import cv2
import numpy as np

from featurestore.arrays import Array, Bytes, Indices, Matrix, Vector
from featurestore.sketches import SIDE, unpack_sketch

SPOTS = 80
_RINGS, _HARMONICS, _SPOKES = 4, 5, 16
WIDTH = 2 * _RINGS * _HARMONICS
KEYPOINT = np.dtype([("place", "c8"), ("arrow", "c8"), ("look", "i1", WIDTH)])
"""The arrow gives a spot's size and direction. Its look has a length of 127, or of 0 where there is no spot."""
MIRROR = np.tile([1, -1], WIDTH // 2).astype(np.float32)
"""Turns a look into that of the mirrored spot."""

_HALF = SIDE // 2
_STEP = 2 ** (1 / 3)
_SIGMAS = (_STEP ** np.arange(6)).astype(np.float32)
_RADII = np.arange(1, _RINGS + 1) / _RINGS
_WHEEL = (5.4 * np.outer(_RADII, np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES))).ravel().astype(np.complex64)
_ORDERS = np.arange(_HARMONICS)
_FOURIER = np.exp(-2j * np.pi * np.outer(np.arange(_SPOKES), _ORDERS) / _SPOKES).astype(np.complex64)
_WEIGHTS = np.outer(_RADII**0.5, (1 + _ORDERS) ** 0.4).astype(np.float32)
"""Every spot is bright or dark in its middle. The outer rings and the finer harmonics tell them apart."""
_FROM_EDGE = np.minimum(np.arange(_HALF), np.arange(_HALF)[::-1])
_INSIDE = np.minimum.outer(_FROM_EDGE, _FROM_EDGE) >= 3 * _SIGMAS[:-1, None, None]


def find_keypoints(sketch: Bytes) -> Array:
    """(SPOTS,) of KEYPOINT, the strongest first."""
    half = cv2.resize(unpack_sketch(sketch), (_HALF, _HALF), interpolation=cv2.INTER_AREA)
    blurs: Array = np.vstack([cv2.GaussianBlur(half, (0, 0), sigma) for sigma in _SIGMAS.tolist()])
    places, sizes, levels = _spots(blurs)
    keypoints = np.zeros(SPOTS, KEYPOINT)
    if found := len(places):
        directions, looks = _looks(blurs, places, sizes, levels)
        keypoints["place"][:found] = 2 * places - (_HALF - 1) * (1 + 1j)
        keypoints["arrow"][:found] = sizes * directions
        keypoints["look"][:found] = np.rint(127 * looks)
    return keypoints


def _spots(blurs: Matrix) -> tuple[Array, Vector, Indices]:
    """Places, sizes and levels of the peaks of the Hessian's determinant, over a column of ever wider blurs."""
    xx, yy, xy = (cv2.Sobel(blurs, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    strength = (xx * yy - xy * xy).reshape(-1, _HALF, _HALF) * _SIGMAS[:, None, None] ** 4
    around = cv2.dilate(strength.reshape(blurs.shape), np.ones((3, 3), np.uint8)).reshape(strength.shape)
    highest = np.maximum(around[:-1], around[1:])
    np.maximum(highest[1:], around[:-2], out=highest[1:])
    peaks = np.flatnonzero((strength[:-1] >= np.maximum(highest, 0.02)) & _INSIDE)
    flat = strength.ravel()
    peaks = peaks[np.argsort(-flat[peaks], kind="stable")[:SPOTS]]
    levels, y, x = np.unravel_index(peaks, strength.shape)

    # A parabola through a peak and its two neighbours places it between the pixels, and between the levels.
    strides = np.array([[1], [_HALF], [_HALF**2]])
    before, after = flat[peaks - strides], flat[peaks + strides]
    dx, dy, dlevel = (after - before) / np.maximum(2 * (2 * flat[peaks] - before - after), 1e-9)
    return x + dx + 1j * (y + dy), _STEP ** (levels + dlevel * (levels > 0)), levels


def _looks(blurs: Matrix, places: Array, sizes: Vector, levels: Indices) -> tuple[Array, Matrix]:
    """Each spot's direction, and the harmonics (n, WIDTH) of rings around it, turned to that direction."""
    wheel = (places[:, None] + sizes[:, None] * _WHEEL).astype(np.complex64)
    rows = wheel.imag.clip(0, _HALF - 1) + (_HALF * levels[:, None]).astype(np.float32)
    rings = cv2.remap(blurs, wheel.real.copy(), rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    harmonics = (rings.reshape(-1, _SPOKES) @ _FOURIER).reshape(-1, _RINGS, _HARMONICS)
    directions = np.exp(-1j * np.angle(harmonics[:, 1:3, 1].sum(axis=1)))
    turned = harmonics * _WEIGHTS * directions[:, None, None] ** _ORDERS
    looks = turned.astype(np.complex64).reshape(len(places), -1).view(np.float32)
    return directions, looks / np.maximum(np.linalg.norm(looks, axis=1, keepdims=True), 1e-9)

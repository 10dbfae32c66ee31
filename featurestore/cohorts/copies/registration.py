"""Lay one sketch over another, and measure how well they agree."""

import cv2
import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.cohorts.copies.keypoints import MIRROR
from featurestore.sketches import SIDE, unpack_sketch

_MIDDLE = (SIDE - 1) / 2
_MOST_ZOOM = 3
_TILES = 8
_POOL = np.eye(_TILES, dtype=np.float32).repeat(SIDE // _TILES, axis=1) * (_TILES / SIDE)
_FEWEST_TILES = 10
_LEAST_DETAIL = 0.29
"""Smoother sketches, as of digits or tiny pictures, have too little in them to agree by more than chance."""
_Y, _X = (np.mgrid[:SIDE:2, :SIDE:2].astype(np.float32) - _MIDDLE).reshape(2, -1)
_PLACES = np.array([_X, _Y, np.ones_like(_X)])
_DAMPING = np.eye(6, dtype=np.float32)
_CORNERS = np.array([[0, 0, SIDE, SIDE], [0, SIDE, 0, SIDE], [1, 1, 1, 1]])
_ANGLES = np.pi / 8 * np.arange(8)
_ALONG = np.array([np.cos(_ANGLES) ** 2, np.sin(2 * _ANGLES), np.sin(_ANGLES) ** 2])


def likeness(sketches: Bytes, keypoints: Array, mirrored: bool) -> float:
    """How well two sketches (2, 4096) agree once they are aligned: near 0.9 for copies, and 0 if they cannot be."""
    affine = _rough_map(keypoints[0], keypoints[1], mirrored)
    if affine is None or not 1 / _MOST_ZOOM < (zoom := abs(np.linalg.det(affine[:, :2])) ** 0.5) < _MOST_ZOOM:
        return 0
    if zoom < 1:
        sketches, affine, zoom = sketches[::-1], cv2.invertAffineTransform(affine), 1 / zoom
    # The closer view is laid over the wider one, and blurred to match it.
    wide = cv2.GaussianBlur(unpack_sketch(sketches[0]), (3, 3), 0.6)
    close = cv2.GaussianBlur(unpack_sketch(sketches[1]), (5, 5), (zoom**2 - 0.64) ** 0.5)
    affine = _refined(wide, close, affine)
    # A moved copy may be half fill. One that lies in place has none, and a shared frame or caption lies there too.
    in_place = np.abs(affine @ _CORNERS - _CORNERS[:2]).max() < 2
    return _agreement(wide, _laid(close, affine, np.nan), 0.85 if in_place else 0.55)


def _rough_map(first: Array, second: Array, mirrored: bool) -> Array | None:
    """The affine map (2, 3) from the first sketch's pixels to the second's, if enough keypoints agree on one."""
    looks = first["look"] * (MIRROR if mirrored else np.float32(1))
    products = looks @ second["look"].T.astype(np.float32)
    matched = np.flatnonzero(products.max(axis=1) > 0.7 * 127**2)
    if len(matched) < 3:
        return None
    own, other = first[matched], second[products.argmax(axis=1)[matched]]
    place, arrow = (own[name].conj() if mirrored else own[name] for name in ("place", "arrow"))
    # Each match proposes a turn and a zoom about itself. The one that most others roughly follow is kept.
    steps = other["place"] - other["place"][:, None]
    turns = other["arrow"] / arrow
    errors = np.abs(turns[:, None] * (place - place[:, None]) - steps)
    follows = (errors < 0.3 * np.abs(steps) + 2) & (np.abs(turns - turns[:, None]) < 0.5 * np.abs(turns[:, None]))
    chosen = follows[follows.sum(axis=1).argmax()]
    if chosen.sum() < 4:
        return None
    source, target = (each["place"][chosen].view(np.float32).reshape(-1, 2) + _MIDDLE for each in (own, other))
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2, maxIters=40, refineIters=1)
    return affine if affine is not None and inliers.sum() >= 4 else None


def _laid(image: Array, affine: Array, outside: float = 0) -> Array:
    """The image's values at the places that `affine` gives for each pixel."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, affine, (SIDE, SIDE), flags=flags, borderValue=outside))


def _slopes(image: Array) -> list[Array]:
    return [np.asarray(cv2.Sobel(image, -1, dx, 1 - dx, scale=1 / 8)) for dx in (1, 0)]


def _refined(fixed: Array, moving: Array, affine: Array) -> Array:
    """The map after a few Gauss-Newton steps on every other pixel, in which large differences count little."""
    jacobian = np.vstack([slope[::2, ::2].ravel() * _PLACES for slope in _slopes(fixed)])
    wanted = fixed[::2, ::2].ravel()
    for _ in range(3):
        laid = _laid(moving, affine)[::2, ::2].ravel()
        errors = wanted - laid
        weighted = jacobian * ((laid != 0) / (1 + 2 * errors * errors))
        step = cv2.solve(weighted @ jacobian.T + _DAMPING, weighted @ errors[:, None])[1].reshape(2, 3)
        step[:, 2] -= _MIDDLE * step[:, :2].sum(axis=1)
        affine = affine + affine[:, :2] @ step
        if np.abs(step @ _CORNERS).max() < 0.5:
            break
    return affine


def _agreement(first: Array, second: Array, share: float) -> float:
    """The mean correlation of slopes over that share of the tiles which agree best, flat ones aside.

    A tile counts by the direction in which it agrees least. So an edge, such as a skull's, a lens's or a filled
    corner's, proves nothing: along it there is only noise.
    """
    both, apart = _energies(first + second), _energies(first - second)
    inside = _tile_means(np.isfinite(second).astype(np.float32))
    correlations = ((both - apart) / (both + apart + 0.005)).min(axis=1) * (inside > 0.4)
    drawn = ((both + apart).mean(axis=1) > 0.03) & (inside > 0.4)
    best = np.argsort(-correlations)[: max(_FEWEST_TILES, int(share * drawn.sum()))]
    finest = best[: max(_FEWEST_TILES, drawn.sum() // 2)]
    detail = (both.min(axis=1) / np.maximum(inside, 0.4))[finest].mean()
    return float(correlations[best].mean()) if detail > _LEAST_DETAIL**2 else 0


def _energies(image: Array) -> Array:
    """(tiles, directions): the mean squared slope. What is not a number counts as flat."""
    x, y = (cv2.patchNaNs(slope, 0) for slope in _slopes(image))
    return np.asarray(np.column_stack([_tile_means(product) for product in (x * x, x * y, y * y)]) @ _ALONG)


def _tile_means(image: Array) -> Array:
    return np.ravel(_POOL @ image @ _POOL.T)

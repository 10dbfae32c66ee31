"""Lay one sketch over another, and measure how well they agree."""

import cv2
import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.cohorts.copies.keypoints import MIRROR
from featurestore.cohorts.copies.pairs import SURE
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
_AFFINE, _PERSPECTIVE = 6, 8
"""The free numbers of a map."""
_MATCHES_IN_PERSPECTIVE = 10
_DAMPING = np.eye(_PERSPECTIVE, dtype=np.float32)
_TO_CENTRE, _FROM_CENTRE = (np.array([[1, 0, shift], [0, 1, shift], [0, 0, 1]]) for shift in (-_MIDDLE, _MIDDLE))
_CORNERS = np.array([[[0.0, 0], [0, SIDE], [SIDE, 0], [SIDE, SIDE]]])
_ANGLES = np.pi / 8 * np.arange(8)
_ALONG = np.array([np.cos(_ANGLES) ** 2, np.sin(2 * _ANGLES), np.sin(_ANGLES) ** 2])


def likeness(sketches: Bytes, keypoints: Array, mirrored: bool) -> float:
    """How well two sketches (2, 4096) agree once they are aligned: near 0.9 for copies, and 0 if they cannot be."""
    own, other = _matches(keypoints[0], keypoints[1], mirrored)
    if (affine := _rough_map(own, other, mirrored)) is None:
        return 0
    found = _aligned(sketches, affine, _AFFINE)
    if found < SURE and (slanted := _slanted_map(own, other)) is not None:
        return max(found, _aligned(sketches, slanted, _PERSPECTIVE))
    return found


def _aligned(sketches: Bytes, warp: Array, freedom: int) -> float:
    """The agreement under a map (3, 3) from the first sketch's pixels to the second's, once that is refined."""
    middle = warp[2] @ (_MIDDLE, _MIDDLE, 1)
    if not 1 / _MOST_ZOOM < (zoom := abs(np.linalg.det(warp) / (middle**3 or 1e-9)) ** 0.5) < _MOST_ZOOM:
        return 0
    if zoom < 1:
        sketches, warp, zoom = sketches[::-1], cv2.invert(warp)[1], 1 / zoom
    # The closer view is laid over the wider one, and blurred to match it.
    wide = cv2.GaussianBlur(unpack_sketch(sketches[0]), (3, 3), 0.6)
    close = cv2.GaussianBlur(unpack_sketch(sketches[1]), (5, 5), (zoom**2 - 0.64) ** 0.5)
    warp = _refined(wide, close, warp, freedom)
    # A moved copy may be half fill. One that lies in place has none, and a shared frame or caption lies there too.
    return _agreement(wide, _laid(close, warp, np.nan), 0.85 if _reach(warp) < 2 else 0.55)


def _matches(first: Array, second: Array, mirrored: bool) -> tuple[Array, Array]:
    """The keypoints that have a look-alike in the second image, and those."""
    looks = first["look"] * (MIRROR if mirrored else np.float32(1))
    products = looks @ second["look"].T.astype(np.float32)
    matched = np.flatnonzero(products.max(axis=1) > 0.7 * 127**2)
    return first[matched], second[products.argmax(axis=1)[matched]]


def _pixels(keypoints: Array) -> Array:
    return np.asarray(keypoints["place"].copy().view(np.float32).reshape(-1, 2) + _MIDDLE)


def _rough_map(own: Array, other: Array, mirrored: bool) -> Array | None:
    """An affine map, if enough matches agree on one."""
    if len(own) < 3:
        return None
    place, arrow = (own[name].conj() if mirrored else own[name] for name in ("place", "arrow"))
    # Each match proposes a turn and a zoom about itself. The one that most others roughly follow is kept.
    steps = other["place"] - other["place"][:, None]
    turns = other["arrow"] / arrow
    errors = np.abs(turns[:, None] * (place - place[:, None]) - steps)
    follows = (errors < 0.3 * np.abs(steps) + 2) & (np.abs(turns - turns[:, None]) < 0.5 * np.abs(turns[:, None]))
    chosen = follows[follows.sum(axis=1).argmax()]
    if chosen.sum() < 4:
        return None
    source, target = _pixels(own[chosen]), _pixels(other[chosen])
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2, maxIters=40, refineIters=1)
    return np.vstack([affine, (0, 0, 1)]) if affine is not None and inliers.sum() >= 4 else None


def _slanted_map(own: Array, other: Array) -> Array | None:
    """A map in perspective. It fits almost anything, so it takes many matches."""
    if len(own) < _MATCHES_IN_PERSPECTIVE:
        return None
    warp, inliers = cv2.findHomography(_pixels(own), _pixels(other), cv2.USAC_FAST, 2.5, maxIters=300)
    return warp if warp is not None and inliers.sum() >= _MATCHES_IN_PERSPECTIVE else None


def _reach(warp: Array) -> float:
    """How far a map moves a corner, at most."""
    return float(np.abs(cv2.perspectiveTransform(_CORNERS, warp) - _CORNERS).max())


def _laid(image: Array, warp: Array, outside: float = 0) -> Array:
    """The image's values at the places that `warp` gives for each pixel."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    if warp[2, :2].any():
        return np.asarray(cv2.warpPerspective(image, warp, (SIDE, SIDE), flags=flags, borderValue=outside))
    return np.asarray(cv2.warpAffine(image, warp[:2], (SIDE, SIDE), flags=flags, borderValue=outside))


def _slopes(image: Array) -> list[Array]:
    return [np.asarray(cv2.Sobel(image, -1, dx, 1 - dx, scale=1 / 8)) for dx in (1, 0)]


def _refined(fixed: Array, moving: Array, warp: Array, freedom: int) -> Array:
    """The map after a few Gauss-Newton steps on every other pixel, in which large differences count little."""
    x, y = (slope[::2, ::2].ravel() for slope in _slopes(fixed))
    slants = [-(x * _X + y * _Y) * _PLACES[:2]] if freedom == _PERSPECTIVE else []
    jacobian, wanted = np.vstack([x * _PLACES, y * _PLACES, *slants]), fixed[::2, ::2].ravel()
    for _ in range(3 if freedom == _AFFINE else 6):
        laid = _laid(moving, warp)[::2, ::2].ravel()
        errors = wanted - laid
        weighted = jacobian * ((laid != 0) / (1 + 2 * errors * errors))
        step = np.eye(3)
        step.flat[:freedom] += cv2.solve(
            weighted @ jacobian.T + _DAMPING[:freedom, :freedom], weighted @ errors[:, None]
        )[1].ravel()
        step = _FROM_CENTRE @ step @ _TO_CENTRE
        warp = warp @ step
        if _reach(step) < 0.5:
            break
    return warp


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

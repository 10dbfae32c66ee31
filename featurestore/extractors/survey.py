"""The survey: a thumbnail, a fingerprint, a sketch and the file's facts, from which copies and shortcuts are found."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from featurestore.arrays import Array, Bytes, Vector
from featurestore.extractors.extractor import Engine
from featurestore.images.picture import Picture
from featurestore.images.resizing import resized
from featurestore.sketches import DRAWN_FROM, draw_sketches
from featurestore.specs import SKETCH, SURVEY

_Glance = tuple[Bytes, Bytes, Vector, Bytes]
"""The thumbnail, the square for the fingerprint, the facts, and the square for the sketch."""
_SIDE = 64
_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(1, 17), np.arange(_SIDE) + 0.5))
_ROUNDING = 1e-6
"""A coefficient that should be zero comes out below this, with a sign that varies between machines."""


def fingerprints(squares: Bytes) -> Bytes:
    """(n, 32): the packed signs of DCT coefficients [1:17, 1:17] of grey images (n, 64, 64)."""
    coefficients = _COSINES @ squares.astype(float) @ _COSINES.T
    return np.packbits(coefficients.reshape(len(squares), -1) > _ROUNDING, axis=1)


def _glance(picture: Picture, view: str) -> _Glance:
    grey = picture.image if picture.image.mode == "L" else picture.image.convert("L")
    square = resized(grey, _SIDE, Image.Resampling.BOX)
    larger = grey.resize((DRAWN_FROM, DRAWN_FROM), Image.Resampling.BILINEAR, reducing_gap=1.5)
    return np.asarray(square.reduce(2)).ravel(), np.asarray(square), picture.facts(), np.asarray(larger)


def _layers(glances: Sequence[_Glance]) -> list[Array]:
    thumbnails, squares, facts = map(np.array, zip(*(glance[:3] for glance in glances), strict=True))
    return [thumbnails, fingerprints(squares), facts]


def _sketches(glances: Sequence[_Glance]) -> list[Array]:
    return [draw_sketches(np.array([glance[3] for glance in glances]))]


SURVEYORS = {SURVEY: Engine("survey", _glance, _layers), SKETCH: Engine("survey", _glance, _sketches)}

"""A picture to the square of bytes that an extractor takes."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from featurestore.arrays import Bytes
from featurestore.errors import UsageError, unknown
from featurestore.images.depth import Span, stretch
from featurestore.images.picture import Picture
from featurestore.images.resizing import Box, resized

_BICUBIC = Image.Resampling.BICUBIC
_Step = Callable[[Image.Image], Image.Image]


def _minmax(image: Image.Image) -> Image.Image:
    """Stretch all channels together, so that colours keep their balance. A flat image turns black."""
    extremes = np.array(image.getextrema())
    levels = stretch(np.arange(256), int(extremes.min()), int(extremes.max()))
    return image.point(levels.tolist() * len(image.getbands()))


NORMALISATIONS: dict[str, _Step] = {"none": lambda image: image, "minmax": _minmax}
_VIEWS: dict[str, _Step] = {
    "": lambda image: image,
    "flip": ImageOps.mirror,
    "rotate-left": lambda image: image.rotate(10, _BICUBIC),
    "rotate-right": lambda image: image.rotate(-10, _BICUBIC),
}


def normalised(
    picture: Picture, *, grey: bool = False, normalise: str = "none", fixed: Span | None = None
) -> Image.Image:
    """The whole picture, in grey if asked. Deep pixels take any `fixed` range, and are stretched before the cut."""
    if normalise not in NORMALISATIONS:
        raise UsageError(unknown("normalisation", normalise, NORMALISATIONS))
    image, tight = picture.image, normalise == "minmax"
    if picture.deep and (fixed or tight):
        image = picture.deep.image(fixed, tight=tight)
    return NORMALISATIONS[normalise](image.convert("L") if grey and image.mode != "L" else image)


def prepare(
    picture: Picture,
    size: int,
    *,
    grey: bool,
    normalise: str = "none",
    fixed: Span | None = None,
    view: str = "",
    crop: float | None = None,
) -> Bytes:
    """Normalise, take the view, and resize the whole image or its centre.

    The result is read-only: (size, size) if `grey` or if the picture is grey, else (size, size, 3).
    """
    image = _VIEWS[view](normalised(picture, grey=grey, normalise=normalise, fixed=fixed))
    return np.asarray(resized(image, size, _BICUBIC, _centre(image.size, size, crop) if crop else None))


def _centre(extent: tuple[int, int], size: int, crop: float) -> Box:
    """The box that is left of resizing the shorter side to size / crop, in whole pixels, and cutting the centre."""
    scaled = [int(int(size / crop) * side / min(extent)) for side in extent]
    (left, right), (top, bottom) = (
        [(round((new - size) / 2) + end) * old / new for end in (0, size)]
        for old, new in zip(extent, scaled, strict=True)
    )
    return left, top, right, bottom

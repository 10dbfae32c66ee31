"""A decoded image, and the rule that made it."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from PIL import ExifTags, Image

from featurestore.arrays import Vector

PIXEL_RULE = (
    "decode in full, turn upright by EXIF, lay alpha over black",
    "DICOM: modality LUT, VOI LUT or first window, MONOCHROME1 inverted",
    "deep pixels: white is 1 for floats in [0, 1], 65535 for multiples of 257, "
    "else the top of the least of 8, 10, 12, 14, 16 bits that holds them, else min-max",
)
"""Hashed into every spec, so rewording it would orphan all stored features."""
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """Loaded and upright: mode L if the file is grey, else RGB. The other fields tell of the file."""
    format: str
    mode: str
    width: int
    height: int
    bytes: int

    def facts(self) -> Vector:
        """float32 (5,), in the order of `specs.FACTS`."""
        return np.array([_code(self.format), _code(self.mode), self.width, self.height, self.bytes], np.float32)


def _code(name: str) -> int:
    """A number for a name, the same everywhere, and small enough to be exact in float32."""
    return crc32(name.encode()) % 2**24


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show the picture as it is stored.
        return None


def upright(image: Image.Image, orientation: object) -> Image.Image:
    """`ImageOps.exif_transpose` would also rewrite the metadata, and fails where that is malformed."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image

"""A decoded image."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from featurestore.arrays import Vector
from featurestore.images.depth import Span
from featurestore.images.revisions import mode_code, name_code
from featurestore.images.samples import Samples

PIXEL_RULE = (
    "decode in full, turn upright by EXIF, lay alpha over black",
    "DICOM: modality LUT, VOI LUT or first window, MONOCHROME1 inverted",
    "deep pixels: white is 1 for floats in [0, 1], 65535 for multiples of 257, "
    "else the top of the least of 8, 10, 12, 14, 16 bits that holds them, else min-max",
)
"""The first decoder's rule. It is hashed into every spec, so a later rule raises `revisions.REVISION` instead."""


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """Loaded and upright: L for a grey file or equal 8-bit channels, else RGB. The other fields tell of the file."""
    format: str
    mode: str
    width: int
    height: int
    bytes: int
    samples: Samples | None = None
    """What `image` was made from, unless the file holds just that."""

    @property
    def deep(self) -> Samples | None:
        return self.samples if self.samples and self.samples.is_deep else None

    def facts(self) -> Vector:
        """float32 (5,), in the order of `specs.FACTS`."""
        codes = name_code(self.format), mode_code(self.format, self.mode)
        return np.array([*codes, self.width, self.height, self.bytes], np.float32)

    def goes_flat(self, fixed: Span | None = None) -> bool:
        """Whether a window, a `fixed` range or transparency leaves one colour of a file that holds several."""
        if self.samples is None:
            return False
        image = self.deep.image(fixed) if self.deep and fixed else self.image
        return image.getcolors(1) is not None and not self.samples.is_flat()

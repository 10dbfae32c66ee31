"""TIFF files deeper than 8 bits, which Pillow refuses, truncates or leaves inverted."""

import logging
from io import BytesIO

import numpy as np
from PIL import Image
from tifffile import PHOTOMETRIC, TiffFile

from featurestore.errors import UnreadableImageError
from featurestore.images.depth import channels_to_8_bits
from featurestore.images.formats import check_extent
from featurestore.images.picture import upright

# Without a handler, tifffile's remarks on a damaged file would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_CHANNELS = {PHOTOMETRIC.MINISWHITE: (1,), PHOTOMETRIC.MINISBLACK: (1, 2), PHOTOMETRIC.RGB: (3, 4)}


def read_deep_tiff(data: bytes) -> tuple[Image.Image, str] | None:
    """The 8-bit image and the file's mode, or None for a single picture that is Pillow's to decode."""
    with TiffFile(BytesIO(data)) as file:
        page = file.pages.first
        pages = sum(not each.keyframe.is_reduced for each in file.pages if each.keyframe)
        # ImageJ stores a whole stack behind one page.
        check_extent(page.imagewidth, page.imagelength, max(pages, file.series[0].size // page.size))
        if np.max(page.bitspersample) <= 8 and page.dtype != np.int8:
            return None
        photometric = PHOTOMETRIC(page.photometric)
        if page.samplesperpixel not in _CHANNELS.get(photometric, ()) or page.imagedepth > 1:
            raise UnreadableImageError(f"deep {photometric.name} samples of shape {page.shape} are not a picture")
        samples = page.asarray(maxworkers=1)
        pixels = channels_to_8_bits(np.moveaxis(samples, 0, -1) if page.axes == "SYX" else samples)
        image = Image.fromarray(255 - pixels if photometric == PHOTOMETRIC.MINISWHITE else pixels)
        return upright(image, page.tags.valueof("Orientation")), f"{image.mode};{samples.dtype}"

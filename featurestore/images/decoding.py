"""The bytes of a file to a picture."""

from io import BytesIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from featurestore.errors import UnreadableImageError
from featurestore.feedback import quietly
from featurestore.images.depth import channels_to_8_bits, to_8_bits
from featurestore.images.formats import MAX_PIXELS, check_extent, format_of
from featurestore.images.picture import Picture, orientation_of, upright

_PNG_DEPTH_BYTE = 24


def decode(data: bytes) -> Picture:
    """The picture in a file of any supported format, or an UnreadableImageError with the reason."""
    if not data:
        raise UnreadableImageError("the file is empty")
    if not (kind := format_of(data)):
        raise UnreadableImageError("not a JPEG, PNG, TIFF, BMP, WebP, GIF, JPEG 2000, PGM or DICOM file")
    try:
        with quietly():
            image, mode = _read(data, kind)
            image = _grey_or_rgb(image)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"damaged or unsupported {kind} header") from error
    except Exception as error:  # Codecs raise nearly every type on damaged input.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableImageError(f"damaged or unsupported {kind}: {detail}") from error
    return Picture(image, kind, mode, image.width, image.height, len(data))


def _read(data: bytes, kind: str) -> tuple[Image.Image, str]:
    """A loaded, upright image of at most 8 bits a channel, and the name of the mode that the file holds."""
    if kind == "DICOM":
        from featurestore.images.dicom import read_dicom

        return read_dicom(data)
    if kind == "TIFF":
        from featurestore.images.tiff import read_deep_tiff

        if deep := read_deep_tiff(data):
            return deep
    image = Image.open(BytesIO(data), formats=[kind])
    # A camera's JPEG may carry previews or a depth map as further frames, and TIFF pages are counted above.
    check_extent(*image.size, 1 if kind in ("JPEG", "TIFF") else getattr(image, "n_frames", 1))
    # Pillow turns a TIFF as it loads it and then drops the tag, so the pixels are taken first.
    return upright(_at_most_8_bits(image, data), orientation_of(image)), image.mode


def _at_most_8_bits(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of a deep colour, which would turn 12-bit data black."""
    if image.format == "PNG" and image.mode in ("RGB", "RGBA") and data[_PNG_DEPTH_BYTE] > 8:
        from imagecodecs import png_decode

        return Image.fromarray(channels_to_8_bits(png_decode(data)))
    if image.format == "JPEG2000" and image.mode in ("I;16", "LA", "RGB", "RGBA"):
        from imagecodecs import jpeg2k_decode

        return Image.fromarray(channels_to_8_bits(jpeg2k_decode(data, planar=False)))
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_8_bits(np.asarray(image)))
    image.load()
    return image


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    mode = "L" if _is_grey(image) else "RGB"
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size)
        image.paste(layer, mask=layer)
    return image if image.mode == mode else image.convert(mode)


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette("RGB") or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA")

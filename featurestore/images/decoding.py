"""The bytes of a file to a picture."""

from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from featurestore.errors import UnreadableImageError

from .depth import channels_to_8_bits, to_8_bits
from .formats import format_of
from .limits import MAX_PIXELS, check_extent
from .picture import Picture
from .quiet import quietly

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
            ImageOps.exif_transpose(image, in_place=True)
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
    """A loaded image of at most 8 bits a channel, and the name of the mode that the file holds."""
    if kind == "DICOM":
        from .dicom import read_dicom

        return read_dicom(data)
    if kind == "TIFF":
        from .tiff import read_deep_tiff

        if deep := read_deep_tiff(data):
            return deep
    image = Image.open(BytesIO(data), formats=[kind])
    # A camera's JPEG may carry previews or a depth map as further frames, and TIFF pages are counted above.
    check_extent(*image.size, 1 if kind in ("JPEG", "TIFF") else getattr(image, "n_frames", 1))
    mode = image.mode
    if mode in ("RGB", "RGBA", "LA") and (
        kind == "JPEG2000" or (kind == "PNG" and data[_PNG_DEPTH_BYTE] > 8)
    ):
        return _with_pixels(image, _deep_colours(data, kind)), mode
    if mode.startswith(("I", "F")):
        return _with_pixels(image, Image.fromarray(to_8_bits(np.asarray(image)))), mode
    image.load()
    return image, mode


def _deep_colours(data: bytes, kind: str) -> Image.Image:
    """Pillow keeps only the high byte of a deep colour, which would turn 12-bit data black."""
    from imagecodecs import jpeg2k_decode, png_decode

    return Image.fromarray(channels_to_8_bits(png_decode(data) if kind == "PNG" else jpeg2k_decode(data)))


def _with_pixels(original: Image.Image, scaled: Image.Image) -> Image.Image:
    """The scaled image, with the original's orientation."""
    scaled.getexif()[ExifTags.Base.Orientation] = original.getexif().get(ExifTags.Base.Orientation, 1)
    return scaled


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

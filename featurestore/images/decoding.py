"""The bytes of a file to a picture."""

from PIL import Image, UnidentifiedImageError

from featurestore.arrays import Array
from featurestore.errors import UnreadableImageError
from featurestore.images.formats import MAX_PIXELS, format_of
from featurestore.images.hushing import quietly
from featurestore.images.picture import Picture
from featurestore.images.pillow_formats import read_loose, read_with_pillow
from featurestore.images.samples import Samples

_CACHED_PIXELS = 2**16
"""A band of so many stays in a core's cache, and takes no fresh memory."""


def decode(data: bytes) -> Picture:
    """The picture in a file of any supported format, or an UnreadableImageError with the reason."""
    if not data:
        raise UnreadableImageError("the file is empty")
    if not (kind := format_of(data)):
        raise UnreadableImageError("not a JPEG, PNG, TIFF, BMP, WebP, AVIF, GIF, JPEG 2000, PGM or DICOM file")
    if kind == "HEIC":  # its decoders are under the GPL or the LGPL
        raise UnreadableImageError(
            "HEIC is not read; convert it to PNG or JPEG, as `heif-convert IN.heic OUT.png` does"
        )
    try:
        with quietly():
            found, mode = _read(data, kind)
            image, samples = _finished(found)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"damaged or unsupported {kind} header") from error
    except Exception as error:  # Codecs raise nearly every type on damaged input.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableImageError(f"damaged or unsupported {kind}: {detail}") from error
    return Picture(image, kind, mode, image.width, image.height, len(data), samples)


def picture_of(pixels: Image.Image | Array) -> Picture:
    """The picture that a lossless file of a PIL image, or of an array (height, width[, channels]), would give."""
    try:
        with quietly():
            found = read_loose(pixels)
    except UnreadableImageError:
        raise
    except (OSError, ValueError) as error:  # A PIL image reads its file only now.
        raise UnreadableImageError(f"its pixels cannot be loaded: {error}") from error
    image, samples = _finished(found)
    return Picture(image, "", image.mode, image.width, image.height, 0, samples)


def _read(data: bytes, kind: str) -> tuple[Image.Image | Samples, str]:
    """The finished image or the samples to make it from, and the name of the mode that the file holds."""
    if kind == "DICOM":
        from featurestore.images.dicom import read_dicom

        return read_dicom(data)
    if kind == "TIFF":
        from featurestore.images.tiff import read_tiff

        return read_tiff(data)
    return read_with_pillow(data, kind)


def _finished(found: Image.Image | Samples) -> tuple[Image.Image, Samples | None]:
    if not isinstance(found, Samples):
        return _in_fewest_channels(found), None
    return found.image() if found.is_deep else _in_fewest_channels(found.image()), found


def _in_fewest_channels(image: Image.Image) -> Image.Image:
    """Most radiographs are grey pictures saved as RGB. Every later step treats equal channels alike."""
    if image.mode != "RGB":
        return image
    grey, rows = Image.new("L", image.size, None), max(_CACHED_PIXELS // max(image.width, 1), 1)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        if not (red := band.tobytes("raw", "R")) == band.tobytes("raw", "G") == band.tobytes("raw", "B"):
            return image
        grey.paste(Image.frombuffer("L", band.size, red), (0, top))
    return grey

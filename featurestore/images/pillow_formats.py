"""The formats that Pillow opens: all but DICOM and most of TIFF."""

import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin
from PIL.ImageFile import ImageFile

from featurestore.arrays import Array
from featurestore.images.depth import Span, full_scale, stretch
from featurestore.images.formats import check_extent
from featurestore.images.hushing import quietly
from featurestore.images.png import restated
from featurestore.images.samples import Samples, on_ground, samples_of, upright

# By default Pillow refuses a whole picture for a colour profile or a comment of over 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)

_CODESTREAM, _DEPTH_IN_CODESTREAM = b"\xff\x4f\xff\x51", 42


def read_with_pillow(data: bytes, kind: str) -> tuple[Image.Image | Samples, str]:
    image = Image.open(BytesIO(data), formats=[kind])
    # A camera's JPEG may carry previews or a depth map as further frames, and TIFF pages are counted by their reader.
    check_extent(*image.size, 1 if kind in ("JPEG", "TIFF") else getattr(image, "n_frames", 1))
    mode = _mode_of(image)
    if deep := _deep_values(image, data):
        return replace(_with_alpha_last(*deep), orientation=_orientation_of(image)), mode
    if kind == "PNG" and mode == "RGB":
        image = Image.open(BytesIO(restated(data)), formats=[kind])
    return _shown(image), mode


def read_loose(pixels: Image.Image | Array) -> Image.Image | Samples:
    """A PIL image or an array (height, width[, channels]) that is in no file, by the rules for one that is."""
    if isinstance(pixels, Image.Image):
        check_extent(*pixels.size)
        if not pixels.mode.startswith(("I", "F")):
            return _shown(pixels)
        return replace(_loose_samples(np.asarray(pixels)), orientation=_orientation_of(pixels))
    check_extent(pixels.shape[1], len(pixels))
    values = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    values = values * np.uint8(255) if values.dtype == bool else values
    return _shown(Image.fromarray(values)) if values.dtype == np.uint8 else _loose_samples(values)


def _loose_samples(values: Array) -> Samples:
    return _with_alpha_last(values, full_scale(values.dtype))


def _shown(image: Image.Image) -> Image.Image | Samples:
    """Of an image of 8 bits at most."""
    # Pillow turns a TIFF as it loads it and then drops the tag, so the pixels are taken first.
    image.load()
    shown, orientation = "L" if _is_grey(image) else "RGB", _orientation_of(image)
    if not image.has_transparency_data:
        return upright(_converted(image, shown), orientation)
    layers = _converted(image, "RGBA")
    colours, alpha = layers.convert(shown), layers.getchannel("A")
    if (laid := on_ground(colours, alpha)).getcolors(1) is None:
        return upright(laid, orientation)
    # Only the samples can tell whether the file is as flat as its picture.
    return replace(samples_of(np.asarray(colours), None, np.asarray(alpha)), orientation=orientation)


def _converted(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def is_plain_png(start: bytes) -> bool:
    """Whether the header in a file's start shows 8 bits at most, and no colour that stands for transparency."""
    with suppress(OSError, ValueError), quietly(), Image.open(BytesIO(start), formats=["PNG"]) as image:
        return _mode_of(image) == image.mode
    return False


def _mode_of(image: ImageFile) -> str:
    """Pillow's name, and what that leaves unsaid."""
    return image.mode + ";deep" * _is_deep(image) + ";keyed" * ("transparency" in image.info)


def _is_deep(image: ImageFile) -> bool:
    if image.format == "PPM" and image.mode == "RGB":
        return _maxval(image) > 255
    return image.mode.startswith(("I", "F")) or (image.format == "PNG" and ";16" in str(image.tile[0].args))


def _maxval(image: ImageFile) -> int:
    """The white that a PGM or PPM file declares."""
    arguments = image.tile[0].args
    return int(arguments[-1]) if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255


def _deep_values(image: ImageFile, data: bytes) -> tuple[Array, Span | None] | None:
    """Values (height, width[, channels]) and their scale, where Pillow would cut them to 8 bits or rescale them."""
    if image.format == "JPEG2000" and image.mode in ("I;16", "LA", "RGB", "RGBA"):
        from imagecodecs import jpeg2k_decode

        values = jpeg2k_decode(data, planar=False)
        return values, full_scale(values.dtype, data[data.index(_CODESTREAM) + _DEPTH_IN_CODESTREAM] % 128 + 1)
    if image.format == "AVIF" and (bits := _avif_bits(data)) > 8:
        from imagecodecs import avif_decode

        values = avif_decode(data)
        return values, full_scale(values.dtype, min(bits, 8 * values.itemsize))
    if not _is_deep(image):
        return None
    if image.format == "PPM":
        shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
        body = data[image.tile[0].offset :]
        is_text = image.tile[0].codec_name == "ppm_plain"
        numbers = (
            np.array(re.sub(rb"#.*", b"", body).split()) if is_text else np.frombuffer(body, ">u2", np.prod(shape))
        )
        return numbers.astype(np.uint16).reshape(shape), (0, _maxval(image))
    if image.mode == "I;16" and not image.has_transparency_data:
        return np.asarray(image), (0, 65535)
    from imagecodecs import png_decode

    return png_decode(data), (0, 65535)


def _avif_bits(data: bytes) -> int:
    """By two flags in the codec's configuration box."""
    flags = data[data.index(b"av1C") + 6]
    return 12 if flags & 0x20 else 10 if flags & 0x40 else 8


def _with_alpha_last(values: Array, scale: Span | None) -> Samples:
    """Of values (height, width[, channels]), a second or fourth channel is alpha."""
    if values.ndim == 2 or values.shape[2] == 3:
        return samples_of(values, scale)
    alpha = values[..., -1] if values.dtype == np.uint8 else stretch(values[..., -1], *(scale or (0, 1)))
    return samples_of(values[..., 0] if values.shape[2] == 2 else values[..., :3], scale, alpha)


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette("RGB") or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA")


def _orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show the picture as it is stored.
        return None

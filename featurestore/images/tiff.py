"""TIFF files: which page is the picture, and which of its bands are colours."""

import logging
from dataclasses import replace
from io import BytesIO
from math import prod

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from featurestore.arrays import Array, Bytes
from featurestore.errors import UnreadableImageError
from featurestore.images.depth import Span, full_scale, stretch
from featurestore.images.formats import check_extent, check_length
from featurestore.images.pillow_formats import read_with_pillow
from featurestore.images.samples import Samples, samples_of

# Without a handler, tifffile's remarks on a damaged file would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
_COLOURS: dict[int, int] = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4, PHOTOMETRIC.PALETTE: 1}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_PLAIN: tuple[object, ...] = ((PHOTOMETRIC.MINISBLACK, 1, 8, np.uint8, "<"), (PHOTOMETRIC.RGB, 3, 8, np.uint8, "<"))
_OLD_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4, COMPRESSION.OJPEG)


def read_tiff(data: bytes) -> tuple[Image.Image | Samples, str]:
    with TiffFile(BytesIO(data)) as file:
        page, channels = _picture_in(file)
        if channels == 1 and _suits_libtiff(page):
            return read_with_pillow(data, "TIFF")
        photometric = PHOTOMETRIC(page.photometric)
        if photometric not in (*_GREY, *_COLOURS) or page.dtype is None or page.dtype.kind == "c":
            raise UnreadableImageError(f"{photometric.name} samples of type {page.dtype} are not read; save it as RGB")
        if page.samplesperpixel > 4:
            check_length(page.nbytes)
        source, axes = (file.series[0], file.series[0].axes) if channels > 1 else (page, page.axes)
        bands = np.moveaxis(source.asarray(maxworkers=1), [axes.index("Y"), axes.index("X")], [0, 1])
        bands = bands.reshape(page.imagelength, page.imagewidth, -1)
        if channels == 2:
            bands = bands[..., [0, 1, 0]]  # magenta and green, as microscopists show two stains
        samples = _samples(bands.view(np.uint8) if bands.dtype == bool else bands, page)
        inverted, orientation = photometric == PHOTOMETRIC.MINISWHITE, page.tags.valueof("Orientation")
        mode = f"{photometric.name};{bands.shape[2]};{bands.dtype}"
        return replace(samples, inverted=inverted, orientation=orientation), mode


def _picture_in(file: TiffFile) -> tuple[TiffPage, int]:
    """The largest page, and how many channels are stacked like it. Thumbnails and masks are not frames."""
    pages = [each.keyframe for each in file.pages if each.keyframe]
    page = max(pages, key=lambda each: (not each.is_mask, each.imagewidth * each.imagelength))
    frames = sum(
        each is page or not (each.is_reduced or each.is_mask or 2 * each.imagewidth <= page.imagewidth)
        for each in pages
    )
    channels = 1
    if frames > 1 or file.is_imagej:  # ImageJ may store a whole stack behind one page
        sizes = file.series[0].sizes
        channels = sizes.get("channel", 1) if page.samplesperpixel == 1 else 1
        channels = channels if channels <= 4 else 1  # a stack whose axis has no name is written as channels
        frames = max(frames, prod(sizes.values()) // page.size) // channels
    check_extent(page.imagewidth, page.imagelength, frames * page.imagedepth)
    return page, channels


def _suits_libtiff(page: TiffPage) -> bool:
    """tifffile leaves faxes, CIELAB and old video colours undone, and is slower at LZW."""
    is_video = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
    layout = page.photometric, page.samplesperpixel, page.bitspersample, page.dtype, page.parent.byteorder
    is_slow = layout in _PLAIN and not page.index and page.compression == COMPRESSION.LZW
    return is_slow or is_video or page.photometric == PHOTOMETRIC.CIELAB or page.compression in _OLD_COMPRESSIONS


def _samples(bands: Array, page: TiffPage) -> Samples:
    """The first one or three of bands (height, width, n), under any that the file calls alpha."""
    scale = full_scale(bands.dtype, int(np.max(page.bitspersample)))
    kinds = dict(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
    place = next((place for place, kind in kinds.items() if kind in _ALPHAS and place < bands.shape[2]), None)
    count = _COLOURS.get(page.photometric) or (3 if (place or bands.shape[2]) >= 3 else 1)
    values, alpha = bands[..., 0] if count == 1 else bands[..., :count], None
    if place is not None:
        alpha = _opacity(bands[..., place], scale)
        if _is_picture(alpha) and (values[::3, ::3] != values[0, 0]).any():  # soft ink has only its alpha to show
            alpha = None
        elif kinds[place] == EXTRASAMPLE.ASSOCALPHA:
            values = _unmultiplied(values, alpha, scale)
    if page.photometric == PHOTOMETRIC.PALETTE:
        values, scale = _palette(page)[values], None
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        inks = Image.frombytes("CMYK", values.shape[1::-1], stretch(values, *(scale or (0, 1))).tobytes())
        values, scale = np.asarray(inks.convert("RGB")), None
    has_nodata = "GDAL_NODATA" in page.tags and values.dtype != np.uint8
    return samples_of(values, scale, alpha, values != page.nodata if has_nodata else None)


def _opacity(band: Array, scale: Span | None) -> Bytes:
    """Writers that put 8 or 12 bits into 16 do so with alpha too."""
    most = float(np.nanmax(band))
    if scale and band.dtype != np.uint8:
        return stretch(band, 0, 2 ** max(int(most).bit_length(), 8) - 1)
    return stretch(band, 0, scale[1] if scale else max(most, 1))


def _is_picture(band: Bytes) -> bool:
    """Writers call any fourth band alpha, infrared too. Real alpha has few levels, or is in part opaque or clear."""
    counts = np.bincount(band[::3, ::3].ravel(), minlength=256)
    return bool(np.count_nonzero(counts) > 8 and counts[0] + counts[255] < counts.sum() / 20)


def _unmultiplied(values: Array, alpha: Bytes, scale: Span | None) -> Array:
    plain = (values.T * 255.0 / np.maximum(alpha.T, 1)).T
    return np.asarray(plain.round().clip(*scale) if scale else plain, values.dtype)


def _palette(page: TiffPage) -> Bytes:
    """(entries, 3), or (entries,) if all are grey. They should run to 65,535, but some writers stop at 255."""
    if page.colormap is None:
        raise UnreadableImageError("a palette TIFF without its palette")
    colours = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype(np.uint8)
    return np.asarray(colours[0] if (colours == colours[0]).all() else colours.T)

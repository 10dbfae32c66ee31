"""Which files are images, and how large they may be. No imaging library is needed, so scanning stays quick."""

import re

from featurestore.errors import UnreadableImageError

# DICOM comes first, because its free preamble may hold a TIFF header. Old files lack the preamble,
# and open with an early element of group 2 or 8.
_SIGNATURES = re.compile(
    rb"""(?P<DICOM>.{128}DICM|[\x02\x08]\x00[\x00-\x16]\x00(?:UL|OB|CS|UI|DA|.\x00\x00\x00)|\x00\x08\x00.(?:UL|CS))
    |(?P<JPEG>\xff\xd8\xff)
    |(?P<PNG>\x89PNG)
    |(?P<TIFF>II[*+]\x00|MM\x00[*+])
    |(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00)
    |(?P<WEBP>RIFF.{4}WEBP)
    |(?P<GIF>GIF8[79]a)
    |(?P<JPEG2000>\xff\x4f\xff\x51|\x00\x00\x00\x0cjP\x20\x20)
    |(?P<AVIF>.{4}ftyp(?:.{4}){0,8}?avi[fs])
    |(?P<HEIC>.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1))
    |(?P<PPM>P[1-3]\s+(?:\#[^\n]*\s+)*\d+\s+\d+\s|P[4-6]\s+[\d\#])""",
    re.DOTALL | re.VERBOSE,
)
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".avif", ".gif"),
    *(".jp2", ".j2k", ".jpx", ".pbm", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom", ".ima"),
    # Images that we cannot decode: their owner should hear of each, not find them counted among the READMEs.
    *(".heic", ".heif", ".jxl", ".nii", ".nii.gz", ".nrrd", ".mha"),
)
MAX_PIXELS = 80_000_000
"""About three times the largest mammogram."""
MAX_BYTES = 512 * 2**20
"""Room for that many pixels in 16-bit colour. A file is held in memory whole."""


def format_of(data: bytes) -> str:
    """The format that a file's first bytes announce, by Pillow's name for it, `DICOM` or `HEIC`; empty if none."""
    found = _SIGNATURES.match(data)
    return (found and found.lastgroup) or ""


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_cut_short(kind: str, end: bytes) -> bool:
    """Whether the last bytes of a JPEG or PNG lack its closing mark. Only decoding can be sure."""
    if kind == "JPEG":
        # An embedded thumbnail closes too, but before the last scan starts.
        closing = end.rfind(b"\xff\xd9")
        return closing < 0 or b"\xff\xda\x00" in end[closing:]
    return kind == "PNG" and end.rfind(b"IEND") < 0


def check_extent(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width:,} x {height:,} pixels is past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise UnreadableImageError(f"it holds {frames:,} frames; save the one that you want as its own file")


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise UnreadableImageError(f"its {length >> 20:,} MB are past the limit of {MAX_BYTES >> 20} MB")

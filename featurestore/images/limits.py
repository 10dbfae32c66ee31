"""What a file's header must promise before its pixels are decoded."""

from featurestore.errors import UnreadableImageError

MAX_PIXELS = 80_000_000
"""About three times the largest mammogram."""
MAX_BYTES = 512 * 2**20
"""Room for that many pixels in 16-bit colour. A file is held in memory whole."""


def check_extent(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width:,} x {height:,} pixels is past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise UnreadableImageError(f"it holds {frames:,} frames; save the one that you want as its own file")


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise UnreadableImageError(f"its {length >> 20:,} MB are past the limit of {MAX_BYTES >> 20} MB")

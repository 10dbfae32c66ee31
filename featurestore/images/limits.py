"""What a file's header must promise before its pixels are decoded."""

from featurestore.errors import UnreadableImageError

MAX_PIXELS = 80_000_000
"""About three times the largest mammogram."""


def check_extent(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width:,} x {height:,} pixels is past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise UnreadableImageError(f"it holds {frames:,} frames; save the one that you want as its own file")

"""Pillow's resizing, byte for byte, in half the time for a large grey picture.

Pillow resamples the rows and then the columns, each by itself, and takes little longer over four channels than over
one. So four strips of a grey picture go through each pass as the channels of one.
"""

from PIL import Image

Box = tuple[float, float, float, float]

_LEAST_SIDE = 400
"""Smaller pictures gain nothing."""
_FOUR_CHANNELS = "CMYK"
"""Of which none is an alpha, that Pillow would weigh the others by."""


def resized(image: Image.Image, size: int, kernel: Image.Resampling, box: Box | None = None) -> Image.Image:
    """A square of `size` from the whole image, or from its `box` (left, top, right, bottom)."""
    width, height = image.size
    is_tall = height - size > 2 * (width - size)  # Pillow 13 then takes the columns first, which rounds otherwise.
    if image.mode != "L" or is_tall or min(width, height) < max(size, _LEAST_SIDE):
        return image.resize((size, size), kernel, box)
    left, top, right, bottom = box or (0, 0, width, height)
    rows, columns = -(-height // 4), -(-size // 4)
    narrow = _folded(image, 0, rows).resize((size, rows), kernel, (left, 0, right, rows))
    strips = _folded(_unfolded(narrow, 0, rows, (size, height)), columns, 0)
    return _unfolded(strips.resize((columns, size), kernel, (0, top, columns, bottom)), columns, 0, (size, size))


def _folded(image: Image.Image, across: int, down: int) -> Image.Image:
    """Four strips as channels, each so far `across` or `down` from the last. Black fills up the fourth."""
    width, height = across or image.width, down or image.height
    boxes = ((n * across, n * down, n * across + width, n * down + height) for n in range(4))
    return Image.merge(_FOUR_CHANNELS, [image.crop(box) for box in boxes])


def _unfolded(strips: Image.Image, across: int, down: int, extent: tuple[int, int]) -> Image.Image:
    image = Image.new("L", extent)
    for n, strip in enumerate(strips.split()):
        image.paste(strip, (n * across, n * down))
    return image

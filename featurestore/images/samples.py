"""The numbers that a file holds, and how they are shown in 8 bits."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from featurestore.arrays import Array, Bytes, Mask
from featurestore.errors import UnreadableImageError
from featurestore.images.depth import Span, span_of, stretch

_DARK, _LIGHT = 64, 240
"""What is darker is lost on black, and what is lighter on white."""
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True, eq=False)
class Samples:
    values: Array
    """(height, width) or (height, width, 3), in the units that the `range` setting is given in."""
    span: Span
    is_deep: bool
    curved: Array | None = None
    """What a lookup table or a sigmoid makes of the values. `span` then refers to these."""
    valid: Mask | None = None
    """False for padding and missing values, which are shown black."""
    alpha: Bytes | None = None
    inverted: bool = False
    orientation: object = None

    def image(self, fixed: Span | None = None, *, tight: bool = False) -> Image.Image:
        """Upright, in mode L or RGB. A `fixed` span replaces the file's; `tight` narrows it to the values in use."""
        values = self.values if fixed or self.curved is None else self.curved
        black, white = fixed or self.span
        if tight and (used := values if self.valid is None else values[self.valid]).size:
            black, white = np.clip([float(used.min()), float(used.max())], black, white).tolist()
        levels = values if values.dtype == np.uint8 and (black, white) == (0, 255) else stretch(values, black, white)
        levels = 255 - levels if self.inverted else levels
        image = Image.fromarray(levels if self.valid is None else levels * self.valid)
        if self.alpha is not None:
            image = on_ground(image, Image.fromarray(self.alpha))
        return upright(image, self.orientation)

    def is_flat(self) -> bool:
        """Whether there is nothing to see, however it were shown."""
        layers = [self.values] if self.alpha is None else [self.values, self.alpha]
        return all(np.array_equal(each, np.broadcast_to(each[0, 0], each.shape), equal_nan=True) for each in layers)


def samples_of(values: Array, scale: Span | None, alpha: Bytes | None = None, valid: Mask | None = None) -> Samples:
    """Values (height, width[, 3]) of a file that has no window, and declares that they run over `scale` at most."""
    if values.dtype == np.uint8:
        return Samples(values, scale or (0, 255), is_deep=False, valid=valid, alpha=alpha)
    counted = valid
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        if not finite.any():
            raise UnreadableImageError("no pixel is a finite number")
        valid, counted = _both(valid, ~np.isnan(values)), _both(valid, finite)
    if alpha is not None and not alpha.all():
        counted = _both(counted, np.broadcast_to(alpha.T > 0, values.T.shape).T)
    return Samples(values, span_of(values, counted, scale), is_deep=True, valid=valid, alpha=alpha)


def _both(first: Mask | None, second: Mask) -> Mask:
    return second if first is None else first & second


def on_ground(image: Image.Image, alpha: Image.Image) -> Image.Image:
    """Over black; or over white, if that hides clearly less of what borders on the transparency, as with ink."""
    if alpha.getextrema() == (255, 255):
        return image
    rim = np.asarray(image.convert("L"))[_rim(np.asarray(alpha))]
    is_inked = np.count_nonzero(rim < _DARK) > max(rim.size / 3, int(np.count_nonzero(rim > _LIGHT)))
    laid = Image.new(image.mode, image.size, "white" if is_inked else "black")
    laid.paste(image, mask=alpha)
    return laid


def _rim(alpha: Bytes) -> Mask:
    """The solid pixels beside a clear one or, if none is clear, all."""
    solid: Mask = alpha > alpha.max() // 2
    inner = solid.copy()
    inner[1:] &= solid[:-1]
    inner[:-1] &= solid[1:]
    inner[:, 1:] &= solid[:, :-1]
    inner[:, :-1] &= solid[:, 1:]
    return solid if inner.all() else solid ^ inner


def upright(image: Image.Image, orientation: object) -> Image.Image:
    """`ImageOps.exif_transpose` would also rewrite the metadata, and fails where that is malformed."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image

"""The decoder's revision, and which files the survey's facts show to be read alike by every revision."""

from zlib import crc32

import numpy as np

from featurestore.arrays import Mask, Matrix

REVISION = 2
"""Raised whenever some file decodes to other pixels. Every segment records it."""
_PLAIN_MODES = {
    "JPEG": ("L", "RGB", "CMYK"),
    "PNG": ("1", "L", "P", "RGB"),
    "BMP": ("1", "L", "P", "RGB"),
    "WEBP": ("RGB",),
    "PPM": ("1", "L"),
}


def name_code(name: str) -> int:
    """A number for a name, the same everywhere, and small enough to be exact in float32."""
    return crc32(name.encode()) % 2**24


def mode_code(kind: str, mode: str) -> int:
    """Where revisions may differ, so do their codes: the first release drops a segment's revision as it copies."""
    return name_code(mode if mode in _PLAIN_MODES.get(kind, ()) else f"{mode} by decoder {REVISION}")


def are_of(facts: Matrix, kind: str, *modes: str) -> Mask:
    """Which rows of the survey's facts (n, 5) have this format and, if any are given, one of these modes."""
    of_kind: Mask = facts[:, 0] == name_code(kind)
    return of_kind & np.isin(facts[:, 1], list(map(name_code, modes))) if modes else of_kind


def are_plain(facts: Matrix) -> Mask:
    """Which rows tell of 8-bit files without transparency. Revision 1 gave their modes to some other PNGs too."""
    return np.asarray(np.any([are_of(facts, kind, *modes) for kind, modes in _PLAIN_MODES.items()], axis=0))

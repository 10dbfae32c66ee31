"""Image hashes as 32 bytes each, the form in which they are stored and searched."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Texts
from featurestore.errors import UsageError

Hashes: TypeAlias = Sequence[str] | Texts
Packed: TypeAlias = Array
"""Shape (n,), of dtype S32."""


def packed(hashes: Hashes) -> Packed:
    try:
        data = bytes.fromhex("".join(hashes))
    except ValueError:
        data = b""
    if len(data) != 32 * len(hashes) or set(map(len, hashes)) - {64}:
        raise UsageError("An image's hash is its SHA-256, as 64 hexadecimal digits.")
    return np.frombuffer(data, "S32")


def unpacked(hashes: Packed) -> list[str]:
    return hashes.tobytes().hex(" ", 32).split()

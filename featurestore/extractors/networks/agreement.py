"""The check that a fast engine gives the numbers of eager torch."""

from collections.abc import Sequence

import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.extractors.networks.cards import Card

TOLERANCE = 1e-4


def probe_image(card: Card, size: int) -> Bytes:
    """Waves of a different length in each channel, with sharp edges where they wrap around."""
    y, x, channel = np.ogrid[:size, :size, :3]
    image: Bytes = ((x * x // 37 + y * (channel + 2) + x * y // 53) % 256).astype(np.uint8)
    return image[:, :, 0] if card.grey else image


def agrees(layers: Sequence[Array], reference: Sequence[Array]) -> bool:
    """The test that an engine passes before its first use, against float32 eager torch on the probe image."""
    pairs = zip(layers, reference, strict=True)
    return all(np.linalg.norm(ours - exact) <= TOLERANCE * np.linalg.norm(exact) for ours, exact in pairs)

"""Eager torch, on a CPU core per calling thread or on a CUDA device."""

from collections.abc import Sequence

import numpy as np
import torch

from featurestore.arrays import Array, Bytes
from featurestore.errors import FstoreError

from .cards import Card
from .extractor import Recipe
from .modules import Layered, load
from .probe import agrees, probe_image

_CACHED_PIXELS = 4 * 224**2
"""A batch whose activations stay in a core's cache."""


class Eager:
    """While one thread waits for the device, the others decode and pin their next batches."""

    def __init__(self, network: Layered, size: int, device: str, half: bool) -> None:
        self._network, self._half = place(network, device), half
        self.name = f"torch {torch.__version__} on {torch.device(device).type}"
        self.batch = int(np.clip(_CACHED_PIXELS // size**2, 1, 32)) if device == "cpu" else 32

    @classmethod
    def checked(cls, recipe: Recipe, card: Card, device: str) -> "Eager":
        """The engine, which on a device and in float32 is first held to the CPU's vectors."""
        spec, network = recipe.spec, load(recipe, card)
        half = spec.settings["precision"] == "float16"
        if device == "cpu" or half:
            return cls(network, spec.size, device, half)
        probe = [probe_image(card, spec.size)]
        reference = network.layers(probe)
        eager = cls(network, spec.size, device, half)
        if not agrees(eager(probe), reference):
            raise FstoreError(f"{device} does not give the CPU's vectors for {spec.short_name}. Use --device cpu.")
        return eager

    def __call__(self, images: Sequence[Bytes]) -> list[Array]:
        torch.set_num_threads(1)
        with torch.autocast(self._network.scale.device.type, torch.float16, enabled=self._half):
            return self._network.layers(images)


def place(network: Layered, device: str) -> Layered:
    """Move a network to a device, channels last, with float32 meaning float32 there."""
    if device != "cpu":
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network

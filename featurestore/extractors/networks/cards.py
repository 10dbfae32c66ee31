"""What is known of a network without building it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from featurestore.arrays import Array

HUB = "hf-hub:"


@dataclass(frozen=True)
class Card:
    architecture: str
    """Its name in its library, with the tag of its weights; or its repository, after a prefix."""
    library: Literal["timm", "torchvision", "transformers", "open_clip", "onnx", "module", "fstore"]
    head: str = ""
    """The name of its last linear layer."""
    first: str = ""
    """The name of its first convolution."""
    classes: int = 1000
    size: int = 224
    sized: bool = False
    """Whether it must be built for the size of its input, as transformers are."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    url: str = ""
    repository: str = ""
    """On the Hugging Face hub, where the weights are in the first of `files` that it has."""
    files: tuple[str, ...] = ("model.safetensors",)
    options: dict[str, Any] = field(default_factory=dict)
    """What its library builds it from."""

    @property
    def family(self) -> str:
        return self.repository if ":" in self.architecture and self.repository else self.architecture.partition(".")[0]

    @property
    def grey(self) -> bool:
        return len(self.mean) == 1

    @property
    def is_published(self) -> bool:
        return bool(self.repository or self.url)

    def in_grey(self) -> "Card":
        """For a graph that takes one channel, of which nothing else is known."""
        return replace(self, mean=(0.0,), std=(1.0,))

    def scaling(self) -> tuple[Array, Array]:
        """Factors and offsets (channels, 1, 1) that turn bytes into what the weights expect."""
        mean, std = np.reshape([self.mean, self.std], (2, -1, 1, 1))
        return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)


def one_name(names: str | Sequence[str] | None) -> str:
    """timm lists several where a network has two classifiers or stems."""
    return names if isinstance(names, str) else names[0] if names else ""

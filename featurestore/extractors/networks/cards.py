"""What is known of a network without building it. Importing timm takes seconds, so its cards are cached."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from typing import Any, Literal

import msgspec
import numpy as np

from featurestore.arrays import Array
from featurestore.drafts import replacing
from featurestore.errors import UsageError
from featurestore.machine import cache_folder


@dataclass(frozen=True)
class Card:
    architecture: str
    """Its name in its library, with the tag of its weights."""
    library: Literal["timm", "torchvision", "onnx", "fstore"]
    head: str = ""
    """The name of its last linear layer."""
    classes: int = 1000
    size: int = 224
    sized: bool = False
    """Whether it must be built for the size of its input, as transformers are."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    url: str = ""
    repository: str = ""
    """On the Hugging Face hub, where the weights are in `file`."""
    file: str = "model.safetensors"

    @property
    def family(self) -> str:
        return self.architecture.partition(".")[0]

    @property
    def grey(self) -> bool:
        return len(self.mean) == 1

    def scaling(self) -> tuple[Array, Array]:
        """Factors and offsets (channels, 1, 1) that turn bytes into what the weights expect."""
        mean, std = np.reshape([self.mean, self.std], (2, -1, 1, 1))
        return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)


@dataclass(frozen=True)
class Quantisation:
    scales: Literal["static", "dynamic"]
    """Fixed on sample images, or taken from the input of each matrix product."""
    nodes: str = ""
    """A pattern in the names of the graph's nodes that may be quantised."""


@dataclass(frozen=True)
class Catalogue:
    aliases: dict[str, str]
    networks: dict[str, dict[str, Any]]
    int8: dict[str, Quantisation]

    @classmethod
    def load(cls) -> "Catalogue":
        return msgspec.convert(tomllib.loads((files(__package__) / "catalogue.toml").read_text()), cls)

    def card(self, name: str) -> Card | None:
        if name in self.networks:
            return msgspec.convert({"architecture": name, **self.networks[name]}, Card)
        found = _timm_cards().get(self.aliases.get(name, name))
        return msgspec.json.decode(found, type=Card) if found else None

    def quantisation(self, card: Card) -> Quantisation:
        if not (found := self.int8.get(card.architecture) or self.int8.get(card.family)):
            raise UsageError(f"int8 is offered for {', '.join(self.int8)}. Use float32 for {card.family}.")
        return found

    def names(self) -> list[str]:
        return [*self.networks, *self.aliases, *_timm_cards()]


def _timm_cards() -> dict[str, msgspec.Raw]:
    path = cache_folder("cards") / f"timm-{version('timm')}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    import timm

    cards = {name: _timm_card(name) for name in (*timm.list_models(), *timm.list_pretrained())}
    encoded = msgspec.json.encode({name: card for name, card in cards.items() if card})
    with replacing(path) as draft:
        draft.write_bytes(encoded)
    return msgspec.json.decode(encoded, type=dict[str, msgspec.Raw])


def _timm_card(name: str) -> Card | None:
    from timm.models import get_pretrained_cfg

    if (config := get_pretrained_cfg(name)) is None:
        return None
    family, head = name.partition(".")[0], config.classifier or ""
    return Card(
        architecture=f"{family}.{config.tag}" if config.tag else family,
        library="timm",
        head=head if isinstance(head, str) else head[0],
        classes=config.num_classes,
        size=config.input_size[-1],
        sized=config.fixed_input_size,
        mean=tuple(config.mean),
        std=tuple(config.std),
        url=config.url if isinstance(config.url, str) else "",
        repository=config.hf_hub_id or "",
        file=config.hf_hub_filename or Card.file,
    )

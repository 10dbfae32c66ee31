"""From a network's name to its card. Importing timm takes seconds, so its cards are cached."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import msgspec

from featurestore.drafts import replacing
from featurestore.errors import UsageError
from featurestore.extractors.networks.cards import HUB, Card, one_name
from featurestore.extractors.networks.hub_cards import hub_card
from featurestore.machine import cache_folder
from featurestore.specs import MODULE, ONNX_FILE

_OWN = {MODULE: Card(MODULE, "module", classes=0), ONNX_FILE: Card(ONNX_FILE, "onnx", classes=0)}


@dataclass(frozen=True)
class Quantisation:
    scales: Literal["static", "dynamic"]
    """Fixed on sample images, or taken from the input of each matrix product."""
    nodes: str = ""
    """A pattern in the names of the graph's nodes that may be quantised."""


@dataclass(frozen=True)
class Catalogue:
    networks: dict[str, dict[str, Any]]
    int8: dict[str, Quantisation]

    @classmethod
    def load(cls) -> "Catalogue":
        return msgspec.convert(tomllib.loads((files(__package__) / "catalogue.toml").read_text()), cls)

    def knows(self, name: str) -> bool:
        """Whether a name is a network's. The hub is not asked."""
        return "/" in name or self.card(name) is not None

    def card(self, name: str) -> Card | None:
        if own := _OWN.get(ONNX_FILE if name.lower().endswith(".onnx") else name):
            return own
        if name in self.networks:
            return msgspec.convert({"architecture": name, **self.networks[name]}, Card)
        # timm's own repositories hold its built-in networks, so both names give one feature set.
        if found := _timm_cards(cache_folder("cards")).get(name.removeprefix(HUB).removeprefix("timm/")):
            return msgspec.json.decode(found, type=Card)
        return hub_card(name) if "/" in name else None

    def quantisation(self, card: Card) -> Quantisation:
        if not (found := self.int8.get(card.architecture) or self.int8.get(card.family)):
            raise UsageError(f"int8 is offered for {', '.join(self.int8)}. Use float32 for {card.family}.")
        return found

    def names(self) -> list[str]:
        return [*self.networks, *_timm_cards(cache_folder("cards"))]


@cache
def _timm_cards(folder: Path) -> dict[str, msgspec.Raw]:
    path = folder / f"timm-{version('timm')}-2.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    import timm

    current = {name: name for name in (*timm.list_models(), *timm.list_pretrained())}
    cards = {name: _timm_card(now) for name, now in (timm.models.get_deprecated_models() | current).items() if now}
    encoded = msgspec.json.encode({name: card for name, card in cards.items() if card})
    with replacing(path) as draft:
        draft.write_bytes(encoded)
    return msgspec.json.decode(encoded, type=dict[str, msgspec.Raw])


def _timm_card(name: str) -> Card | None:
    from timm.models import get_pretrained_cfg

    try:
        config = get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:  # an older name may point to weights that have gone
        return None
    assert config is not None
    family = name.partition(".")[0]
    return Card(
        architecture=f"{family}.{config.tag}" if config.tag else family,
        library="timm",
        head=one_name(config.classifier),
        first=one_name(config.first_conv),
        classes=config.num_classes,
        size=config.input_size[-1],
        sized=config.fixed_input_size,
        mean=tuple(config.mean),
        std=tuple(config.std),
        url=config.url if isinstance(config.url, str) else "",
        repository=config.hf_hub_id or "",
        files=(config.hf_hub_filename,) if config.hf_hub_filename else Card.files,
    )

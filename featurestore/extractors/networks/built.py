"""What every library makes of a card and some weights."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor, nn

from featurestore.extractors.networks.anatomy import has_channels_last
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.checkpoints import read_state

Weights: TypeAlias = Path | Mapping[str, Tensor] | None
"""The published file, the tensors of the user's own, or None for seeded ones."""


class Blueprint(NamedTuple):
    card: Card
    size: int
    classes: int
    weights: Weights
    trusted: bool = False
    """Whether code that comes with the weights may run."""
    module: Any = None
    """The user's own."""

    def state(self) -> Mapping[str, Tensor] | None:
        return read_state(self.weights) if isinstance(self.weights, Path) else self.weights

    def filled(self, network: nn.Module) -> nn.Module:
        if (state := self.state()) is not None:
            network.load_state_dict(state)
        return network


class Built(NamedTuple):
    network: nn.Module
    heads: Callable[[Any, Tensor], list[Tensor]]
    """The network and a batch of images to `pool` and, if there is a classifier, `logits`."""


def pooled(output: Any) -> Tensor:
    """(n, width) of what a network returns: the mean of a map, the first of its tokens, or the first of several."""
    if isinstance(output, Mapping):
        return pooled(output["pooler_output"] if "pooler_output" in output else next(iter(output.values())))
    if not isinstance(output, Tensor):
        return pooled(output[0])
    if output.ndim == 4:
        return output.mean(dim=(1, 2) if has_channels_last(output.shape) else (2, 3))
    return output[:, 0] if output.ndim == 3 else output.flatten(1)


def halves(network: Any, images: Tensor) -> list[Tensor]:
    """The heads of a network that is cut in two as timm's are."""
    features = network.forward_features(images)
    return [network.forward_head(features, pre_logits=True).flatten(1), network.forward_head(features).flatten(1)]

"""torchvision's networks, cut before their last linear layer."""

from torch import Tensor, nn
from torchvision.models import get_model

from featurestore.extractors.networks.built import Blueprint, Built


def build(blueprint: Blueprint) -> Built:
    card = blueprint.card
    network = blueprint.filled(get_model(card.architecture, num_classes=blueprint.classes))
    network.classifier_apart = network.get_submodule(card.head)
    network.set_submodule(card.head, nn.Identity())
    return Built(network, _heads)


def _heads(network: nn.Module, images: Tensor) -> list[Tensor]:
    return [pool := network(images), network.get_submodule("classifier_apart")(pool)]

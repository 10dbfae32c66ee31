"""The network that `train` makes from scratch."""

from featurestore.extractors.networks.built import Blueprint, Built, halves
from featurestore.extractors.networks.rescnn import ResCnn


def build(blueprint: Blueprint) -> Built:
    return Built(blueprint.filled(ResCnn(blueprint.size, blueprint.classes)), halves)

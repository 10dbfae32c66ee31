"""timm's networks. Its own loader renames old tensors, and resamples a transformer's positions to the size."""

from pathlib import Path
from typing import Any

import timm

from featurestore.extractors.networks.built import Blueprint, Built, halves


def build(blueprint: Blueprint) -> Built:
    card, size, classes, weights, *_ = blueprint
    if isinstance(weights, Path):
        source = {"file": str(weights), "custom_load": weights.suffix == ".npz"}
        source |= {"num_classes": classes, "label_offset": 0} if "architecture" in card.options else {}
    else:
        source = {"state_dict": weights, "num_classes": classes, "label_offset": 0}
    options: dict[str, Any] = card.options | ({"img_size": size} if card.sized else {})
    if layer := options.get("mlp_layer"):
        options["mlp_layer"] = getattr(timm.layers, layer)
    name, pretrained = options.pop("architecture", card.architecture), weights is not None
    return Built(
        timm.create_model(name, pretrained, pretrained_cfg_overlay=source, num_classes=classes, **options), halves
    )

"""A torch module that the user has made."""

import hashlib
from copy import deepcopy

import torch
from torch import nn

from featurestore.extractors.networks.built import Blueprint, Built, pooled


def build(blueprint: Blueprint) -> Built:
    """A copy, so that the user's own stays in its mode, its precision and its place."""
    return Built(deepcopy(blueprint.module).cpu().float(), lambda network, images: [pooled(network(images))])


def digest_of_module(module: nn.Module) -> str:
    """Of its layers as they print, and of its tensors."""
    digest = hashlib.sha256(repr(module).encode())
    for name, tensor in module.state_dict().items():
        if isinstance(tensor, torch.Tensor):
            digest.update(name.encode() + tensor.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()

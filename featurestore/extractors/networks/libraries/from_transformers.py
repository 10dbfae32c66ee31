"""The image models of Hugging Face's transformers: classifiers, plain encoders, and the image half of CLIP's kind."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from featurestore.errors import WeightsError
from featurestore.extractors.networks.built import Blueprint, Built, pooled


def build(blueprint: Blueprint) -> Built:
    network = _loaded(blueprint)
    encode = getattr(type(network), "get_image_features", type(network).forward)
    resampling = (
        {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in inspect.signature(encode).parameters else {}
    )
    extras = resampling if blueprint.size != blueprint.card.size else {}
    if not blueprint.card.classes:
        return Built(network, lambda network, images: [pooled(encode(network, pixel_values=images, **extras))])
    # With the classifier set apart, the model's logits are that layer's input.
    network.classifier_apart, network.classifier = network.classifier, nn.Identity()

    def heads(network: Any, images: Tensor) -> list[Tensor]:
        pool = network(pixel_values=images, **extras).logits
        return [pool.flatten(1), network.classifier_apart(pool)]

    return Built(network, heads)


def _loaded(blueprint: Blueprint) -> Any:
    card, trusted = blueprint.card, blueprint.trusted
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if "auto_map" in card.options and card.options["model_type"] not in transformers.CONFIG_MAPPING and not trusted:
        raise WeightsError(
            f"{card.repository} is built by code from its repository, which fstore runs only if you ask. "
            "If you have read and trust that code, run `fstore extract` with --trust-remote-code."
        )
    assert isinstance(blueprint.weights, Path)
    kind = transformers.AutoModelForImageClassification if card.classes else transformers.AutoModel
    # A masked autoencoder would hide random patches.
    whole = {"mask_ratio": 0.0} if "mask_ratio" in card.options else {}
    # Only the repository's own code needs its name. Otherwise the folder holds the very weights that were hashed.
    source = card.repository if trusted else blueprint.weights.parent
    network, report = kind.from_pretrained(
        source,
        trust_remote_code=trusted,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        **whole,
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"it lacks {missing[0]}")
    if report["missing_keys"]:  # the library has drawn a pooler at random
        network.pooler = None
    return network

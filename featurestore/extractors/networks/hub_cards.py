"""The card of a repository on the hub, from its JSON files alone. No library that builds networks is imported."""

import json
from contextlib import suppress
from typing import Any

from featurestore.errors import WeightsError
from featurestore.extractors.networks.cards import HUB, Card, one_name
from featurestore.extractors.networks.hub import NotOnHub, hub_file

OPEN_CLIP = "open_clip:"
"""Asks for open_clip's model, in a repository that has another library's too."""
_Config = dict[str, Any]


def hub_card(name: str) -> Card:
    """Of `OWNER/MODEL`, with or without a prefix."""
    repository = name.rpartition(":")[2]
    files = ["config.json"] * (not name.startswith(OPEN_CLIP)) + ["open_clip_config.json"]
    try:
        config = _read(repository, *files)
        if "model_cfg" in config:
            return _of_open_clip(repository, config)
        return _of_timm(repository, config) if "architecture" in config else _of_transformers(repository, config)
    except NotOnHub as error:
        raise WeightsError(
            f"{repository} could not be read from the Hugging Face hub: {error}\n"
            "Check the name and the connection. For a private model, log in with `hf auth login`."
        ) from error
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise WeightsError(f"{repository} is not an image model of timm, transformers or open_clip.") from error


def _read(repository: str, *names: str) -> _Config:
    return dict(json.loads(hub_file(repository, *names).read_bytes()))


def _of_timm(repository: str, config: _Config) -> Card:
    published = config.get("pretrained_cfg", config)
    pooling = {"global_pool": config["global_pool"]} if "global_pool" in config else {}
    return Card(
        HUB + repository,
        "timm",
        head=one_name(published.get("classifier")),
        first=one_name(published.get("first_conv")),
        classes=config.get("num_classes", published.get("num_classes", 0)),
        size=published["input_size"][-1],
        sized=published.get("fixed_input_size", False),
        mean=tuple(published["mean"]),
        std=tuple(published["std"]),
        repository=repository,
        files=("model.safetensors", "pytorch_model.bin"),
        options=pooling | config.get("model_args", {}) | {"architecture": config["architecture"]},
    )


def _of_transformers(repository: str, config: _Config) -> Card:
    processor: _Config = {}
    with suppress(NotOnHub):
        processor = _read(repository, "preprocessor_config.json")
    side = (processor.get("do_center_crop") and processor.get("crop_size")) or processor["size"]
    scaled = processor.get("do_normalize", True)
    classifies = any(name.endswith("ForImageClassification") for name in config.get("architectures") or ())
    return Card(
        HUB + repository,
        "transformers",
        classes=len(config.get("id2label", "01")) if classifies else 0,
        size=min(filter(None, side.values())) if isinstance(side, dict) else int(side),
        mean=tuple(processor["image_mean"]) if scaled else (0.0,) * 3,
        std=tuple(processor["image_std"]) if scaled else (1.0,) * 3,
        repository=repository,
        files=("model.safetensors", "pytorch_model.bin"),
        options=config,
    )


def _of_open_clip(repository: str, config: _Config) -> Card:
    size = config["model_cfg"]["vision_cfg"].get("image_size", 224)
    return Card(
        OPEN_CLIP + repository,
        "open_clip",
        classes=0,
        size=size if isinstance(size, int) else size[0],
        mean=tuple(config["preprocess_cfg"]["mean"]),
        std=tuple(config["preprocess_cfg"]["std"]),
        repository=repository,
        files=("open_clip_model.safetensors", "open_clip_pytorch_model.bin"),
        options=config["model_cfg"],
    )

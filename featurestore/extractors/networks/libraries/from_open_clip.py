"""The image half of open_clip's models. The text half is never built."""

from open_clip.model import _build_vision_tower

from featurestore.extractors.networks.built import Blueprint, Built, pooled


def build(blueprint: Blueprint) -> Built:
    config = blueprint.card.options
    if blueprint.size != blueprint.card.size:
        raise ValueError(f"it takes size {blueprint.card.size}")
    vision = config["vision_cfg"] | {"timm_model_pretrained": False}
    tower = _build_vision_tower(config["embed_dim"], vision, config.get("quick_gelu", False))
    if (state := blueprint.state()) is not None:
        tower.load_state_dict({key[7:]: tensor for key, tensor in state.items() if key.startswith("visual.")})
    return Built(tower, lambda network, images: [pooled(network(images))])

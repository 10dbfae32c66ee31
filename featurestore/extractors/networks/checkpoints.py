"""The tensors in a user's weights file, read without running any of its code."""

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import is_zipfile

from featurestore.errors import WeightsError
from featurestore.extractors.networks.cards import Card

if TYPE_CHECKING:
    from torch import Tensor

_Value = TypeVar("_Value")


class _Inert:
    """Stands in for whatever else a trainer keeps beside the tensors: its settings, paths and callbacks."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _InertDict:
    """torch fills only its own kinds of dictionary."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def read_state(weights: Path | bytes) -> dict[str, "Tensor"]:
    """The tensors of safetensors, or of a checkpoint of torch, timm or Lightning."""
    import safetensors.torch
    from torch import Tensor, serialization

    if isinstance(weights, bytes):
        return safetensors.torch.load(weights)
    from timm.models import load_state_dict

    try:
        others = serialization.get_unsafe_globals_in_checkpoint(weights) if _is_pickle(weights) else []
        stand_ins: list[Any] = [(_InertDict if "dict" in name.lower() else _Inert, name) for name in others]
        with warnings.catch_warnings(action="ignore"), serialization.safe_globals(stand_ins):
            state = load_state_dict(str(weights), weights_only=True)
    except Exception as error:
        raise WeightsError(
            f"{weights} is neither a .safetensors file nor a checkpoint of plain tensors. "
            "Save the network's state_dict(), not the network."
        ) from error
    return {name: tensor for name, tensor in state.items() if isinstance(tensor, Tensor)}


def as_safetensors(file: Path) -> bytes:
    import safetensors.torch

    return safetensors.torch.save({name: each.contiguous().clone() for name, each in read_state(file).items()})


def _is_pickle(file: Path) -> bool:
    return file.suffix != ".safetensors" and is_zipfile(file)


def unwrapped(state: Mapping[str, _Value], card: Card) -> dict[str, _Value]:
    """The network's own entries, where a trainer held it under a name such as `model.` or `encoder.net.`."""
    first = f"{card.first}.weight"
    prefixes = [key.removesuffix(first) for key in state if f".{key}".endswith(f".{first}")]
    depth = min((each.count(".") for each in prefixes), default=0)
    prefix, *others = [each for each in prefixes if each.count(".") == depth] or [""]
    if others:
        raise WeightsError(
            f"These weights hold several {card.family} networks: {', '.join([prefix, *others])} "
            "Save the state_dict() of the one that you mean."
        )
    own = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    # A classifier of several layers is no part of the architecture.
    is_plain = f"{card.head}.weight" in own or not card.head
    return {key: value for key, value in own.items() if is_plain or not key.startswith(f"{card.head}.")}

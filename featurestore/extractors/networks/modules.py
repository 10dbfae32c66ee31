"""Networks as torch modules, whichever library they come from, and the engine that runs them eagerly."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from featurestore.arrays import Array, Bytes
from featurestore.errors import FstoreError, UsageError, WeightsError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.agreement import agrees, probe_image
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.rescnn import ResCnn
from featurestore.extractors.networks.weights import read_state, weights_of

TORCH_STATE = RLock()
"""Guards what torch keeps per process: its random generator and its exporter."""
_CACHED_PIXELS = 4 * 224**2
"""A batch whose activations stay in a core's cache."""


class Layered(nn.Module):
    """A network that gives `pool` and, if it has a classifier, `logits`."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, card: Card, classifies: bool = True) -> None:
        super().__init__()
        self.network: Any = network
        self.card, self.classifies = card, classifies
        for name, values in zip(("scale", "shift"), card.scaling(), strict=True):
            self.register_buffer(name, torch.from_numpy(values))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.network.forward_features(images)
        pool = self.network.forward_head(features, pre_logits=True).flatten(1)
        return [pool, self.network.forward_head(features).flatten(1)] if self.classifies else [pool]

    def scaled(self, images: Sequence[Bytes] | Bytes) -> Tensor:
        """Images of bytes to the input (n, channels, size, size), channels last, on the network's device."""
        shape = (len(images), *images[0].shape[:2], len(self.scale))
        staging = torch.empty(shape, dtype=torch.uint8, pin_memory=self.scale.is_cuda)
        for place, image in zip(staging.numpy(), images, strict=True):
            place[:] = np.atleast_3d(image)
        pixels = staging.to(self.scale.device, non_blocking=True).permute(0, 3, 1, 2)
        return pixels * self.scale + self.shift

    def layers(self, images: Sequence[Bytes]) -> list[Array]:
        """One float32 array (n, width) per layer."""
        with torch.inference_mode(), fitting_size(self.card, len(images[0])):
            return [layer.float().cpu().numpy() for layer in self(self.scaled(images))]


class _Halved(nn.Module):
    """A torchvision network, cut before its last linear layer into the two halves that timm's have."""

    def __init__(self, network: nn.Module, head: str) -> None:
        super().__init__()
        self.forward_features, self.head = network, network.get_submodule(head)
        network.set_submodule(head, nn.Identity())

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        return features if pre_logits else self.head(features)


@contextmanager
def fitting_size(card: Card, size: int) -> Iterator[None]:
    """Turn what a network raises at an input of the wrong size, or at a full device, into advice."""
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        raise UsageError(
            f"{card.family} cannot run at size {size}: {_gist(error)}\nIts native size is {card.size}."
        ) from error


def load_network(kit: Kit, card: Card) -> Layered:
    """The network of a spec, ready to evaluate."""
    spec, weights = kit.spec, weights_of(kit, card)
    if kit.weights is None:
        network = build(card, spec.size, card.classes, weights)
    else:
        state = read_state(kit.weights)
        network = build(card, spec.size, len(state.get(f"{card.head}.weight", ())), state)
    halves = _Halved(network, card.head) if card.library == "torchvision" else network
    return Layered(halves, card, "logits" in spec.layers).eval()


def build(card: Card, size: int, classes: int, weights: Any, seed: int = 0) -> nn.Module:
    """A network with its published file, a state dict, or None as weights. What they leave open is seeded."""
    with TORCH_STATE, torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(seed)
        try:
            return _BUILDERS[card.library](card, size, classes, weights)
        except Exception as error:  # Readers and libraries raise nearly every type at a wrong file.
            source = f" in {weights}" if isinstance(weights, Path) else ""
            raise WeightsError(
                f"The weights{source} do not fit {card.family} at size {size}: {_gist(error)}\n"
                "Check that the file is whole and that --backbone names its architecture."
            ) from error


def _timm(card: Card, size: int, classes: int, weights: Any) -> nn.Module:
    """timm's own loader renames old tensors, and resamples a transformer's positions to the size."""
    import timm

    if isinstance(weights, Path):
        source = {"file": str(weights), "custom_load": weights.suffix == ".npz"}
    else:
        source = {"state_dict": weights, "num_classes": classes, "label_offset": 0}
    sizing: dict[str, Any] = {"img_size": size} if card.sized else {}
    return timm.create_model(
        card.architecture, weights is not None, pretrained_cfg_overlay=source, num_classes=classes, **sizing
    )


def _torchvision(card: Card, size: int, classes: int, weights: Any) -> nn.Module:
    from torchvision.models import get_model

    return _filled(get_model(card.architecture, num_classes=classes), weights)


def _rescnn(card: Card, size: int, classes: int, weights: Any) -> nn.Module:
    return _filled(ResCnn(size, classes), weights)


_BUILDERS = {"timm": _timm, "torchvision": _torchvision, "fstore": _rescnn}


def _filled(network: nn.Module, weights: Any) -> nn.Module:
    if weights is not None:
        network.load_state_dict(read_state(weights) if isinstance(weights, Path) else weights)
    return network


def export_graph(network: Layered, size: int, path: Path) -> None:
    """Write the ONNX graph for one image. Tracing takes a fraction of the time that `dynamo` does."""
    _spare_last_patches(network.network)
    example = torch.zeros(1, len(network.scale), size, size)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(network, (example,), str(path), dynamo=False, opset_version=20)


def _spare_last_patches(network: Any) -> None:
    """Where only a transformer's class token is pooled, its last MLP need not see the other tokens."""
    if getattr(network, "global_pool", None) != "token":
        return
    from timm.models.vision_transformer import Block

    if type(last := getattr(network, "blocks", [None])[-1]) is Block:
        last.mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


class Eager:
    """While one thread waits for the device, the others decode and pin their next batches."""

    def __init__(self, network: Layered, size: int, device: str, half: bool) -> None:
        self._network, self._half = place(network, device), half
        self.name = f"torch {torch.__version__} on {torch.device(device).type}"
        self.batch = int(np.clip(_CACHED_PIXELS // size**2, 1, 32)) if device == "cpu" else 32

    @classmethod
    def checked(cls, kit: Kit, card: Card, device: str) -> "Eager":
        """The engine, which on a device and in float32 is first held to the CPU's vectors."""
        spec, network = kit.spec, load_network(kit, card)
        half = spec.settings["precision"] == "float16"
        if device == "cpu" or half:
            return cls(network, spec.size, device, half)
        probe = [probe_image(card, spec.size)]
        reference = network.layers(probe)
        eager = cls(network, spec.size, device, half)
        if not agrees(eager(probe), reference):
            raise FstoreError(f"{device} does not give the CPU's vectors for {spec.short_name}. Use --device cpu.")
        return eager

    def __call__(self, images: Sequence[Bytes]) -> list[Array]:
        torch.set_num_threads(1)
        with torch.autocast(self._network.scale.device.type, torch.float16, enabled=self._half):
            return self._network.layers(images)


def place(network: Layered, device: str) -> Layered:
    """Move a network to a device, channels last, with float32 meaning float32 there."""
    if device != "cpu":
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network

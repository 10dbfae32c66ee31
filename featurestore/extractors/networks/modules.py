"""Networks as torch modules, whichever library they come from, and the engine that runs them eagerly."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import RLock, local
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from featurestore.arrays import Array, Bytes
from featurestore.errors import FstoreError, UsageError, WeightsError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.agreement import agrees, probe_image
from featurestore.extractors.networks.anatomy import Anatomy
from featurestore.extractors.networks.built import Blueprint, Built
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.checkpoints import read_state, unwrapped
from featurestore.extractors.networks.stages import anatomy_of, summary_of
from featurestore.extractors.networks.weights import weights_of

TORCH_STATE = RLock()
"""Guards what torch keeps per process: its random generator and its exporter."""
_CACHED_PIXELS = 4 * 224**2
"""A batch whose activations stay in a core's cache."""


class _Enough(Exception):
    """Stops a network that has given all that is asked of it."""


class Layered(nn.Module):
    """A network that gives the first so many `heads` of `pool` and `logits`, then the summaries of some modules."""

    scale: Tensor
    shift: Tensor

    def __init__(self, built: Built, card: Card, heads: int = 2, taps: Sequence[str] = ()) -> None:
        super().__init__()
        self.network: Any = built.network
        self.card, self.heads, self.taps, self._run, self._pass = card, heads, taps, built.heads, local()
        for name, values in zip(("scale", "shift"), card.scaling(), strict=True):
            self.register_buffer(name, torch.from_numpy(values))
        for name in taps:
            built.network.get_submodule(name).register_forward_hook(partial(self._tap, name))

    def forward(self, images: Tensor) -> list[Tensor]:
        self._pass.summaries, heads = {}, []
        with suppress(_Enough):
            heads = self._run(self.network, images)[: self.heads]
        return [*heads, *(self._pass.summaries[name] for name in self.taps)]

    def _tap(self, name: str, _: nn.Module, __: object, output: object) -> None:
        self._pass.summaries[name] = summary_of(output, self.network)
        if not self.heads and len(self._pass.summaries) == len(self.taps):
            raise _Enough

    def anatomy(self, size: int) -> Anatomy:
        if isinstance(self.network, torch.jit.ScriptModule):
            raise UsageError(
                "A TorchScript module does not show its inner layers. Give the module that it was made from."
            )
        return anatomy_of(self.network, lambda: self.layers([probe_image(self.card, size)]))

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
    """The network of a kit, ready to evaluate."""
    blueprint = Blueprint(card, kit.spec.size, card.classes, None, kit.trusted, kit.code)
    weights = weights_of(kit, card) if kit.code is None else None
    if kit.weights is not None:
        state = unwrapped(read_state(kit.weights), card)
        blueprint = blueprint._replace(classes=len(state.get(f"{card.head}.weight", ())), weights=state)
    elif isinstance(weights, Path):
        blueprint = blueprint._replace(weights=weights)
    return Layered(build_network(blueprint), card, len(kit.spec.layers), kit.taps).eval()


def build_network(blueprint: Blueprint, seed: int = 0) -> Built:
    """What the weights leave open is seeded."""
    card, weights = blueprint.card, blueprint.weights
    try:
        library = import_module(f"featurestore.extractors.networks.libraries.from_{card.library}")
    except ModuleNotFoundError as error:
        package = {"open_clip": "open_clip_torch"}.get(card.library, card.library)
        raise FstoreError(f"{card.family} needs {error.name}. Run: pip install {package}") from error
    with TORCH_STATE, torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(seed)
        try:
            built: Built = library.build(blueprint)
        except FstoreError:
            raise
        except Exception as error:  # Readers and libraries raise nearly every type at a wrong file.
            source = f" in {weights}" if isinstance(weights, Path) else ""
            raise WeightsError(
                f"The weights{source} do not fit {card.family} at size {blueprint.size}: {_gist(error)}\n"
                "Check that the file is whole, and that --backbone names its architecture with any settings it needs."
            ) from error
    return built


def export_graph(network: Layered, size: int, path: Path) -> None:
    """Write the ONNX graph for one image. Tracing takes a fraction of the time that `dynamo` does."""
    if not network.taps:
        _spare_last_patches(network.network)
    # The exporter switches its log on, and would print the whole graph to stdout if it fails.
    network.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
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

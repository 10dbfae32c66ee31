"""Networks as extractors: their specs, and the choice of an engine."""

import hashlib
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from featurestore.drafts import replacing
from featurestore.errors import UsageError, WeightsError
from featurestore.expressions import Term
from featurestore.extractors.extractor import Engine, Extractor, Kit, Order
from featurestore.extractors.networks.anatomy import Anatomy
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.weights import RANDOM, OwnWeights, published, sha256_of
from featurestore.images.picture import PIXEL_RULE
from featurestore.machine import cache_folder
from featurestore.specs import MODULE, ONNX_FILE, Spec, numbers_in, spell_numbers

if TYPE_CHECKING:
    from featurestore.extractors.networks.graphs import Exporter


@dataclass(frozen=True)
class TimmOptions:
    """What `timm.create_model` is given, where a model's page asks for it."""

    init_values: float | None = None
    dynamic_img_size: bool | None = None
    global_pool: str | None = None
    patch_size: int | None = None
    depth: int | None = None
    embed_dim: int | None = None
    num_heads: int | None = None
    mlp_ratio: float | None = None
    reg_tokens: int | None = None
    no_embed_class: bool | None = None
    mlp_layer: Literal["Mlp", "GluMlp", "SwiGLU", "SwiGLUPacked"] | None = None
    act_layer: str | None = None
    output_stride: int | None = None


@dataclass(frozen=True)
class Network(TimmOptions, Extractor):
    precision: Literal["float32", "float16", "int8"] = "float32"
    mean: str | None = None
    """One number or `R:G:B`, for pixels from 0 to 1, in place of the network's own. So is `std`."""
    std: str | None = None
    version: str | None = None
    """Tells apart torch modules that have the same weights."""

    released = "normalise precision"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "mean", "std":
            if (text := getattr(self, name)) is not None:
                numbers = numbers_in(text)
                if len(numbers) not in (1, 3) or (name == "std" and min(numbers) <= 0):
                    raise UsageError(f"{name} takes one number or three, such as 0.5 or 0.48:0.46:0.41; not {text}.")
                object.__setattr__(self, name, spell_numbers(text))

    def plan(self, order: Order) -> Kit:
        """The kit for published weights, for those in a file or a module, or for `random` ones."""
        card, name, size, weights = _card(order.source), order.name, order.size, order.weights
        self._check(card, size, weights)
        if card.architecture == MODULE:
            from featurestore.extractors.networks.libraries.from_module import digest_of_module

            return Kit(self.own_spec(name, card, size, digest_of_module(order.code)), code=order.code)
        if card.architecture == ONNX_FILE:
            from featurestore.extractors.networks.onnx_files import inspected

            weights, card = inspected(Path(order.source).expanduser(), card)
        if weights is None:
            return Kit(self.spec_of(name, card, size, sha256_of(published(card))), trusted=order.trusted)
        if weights == RANDOM:
            return Kit(self.own_spec(name, card, size, RANDOM))
        own = OwnWeights.of(Path(weights).expanduser().absolute(), card)
        return Kit(self.own_spec(name, replace(card, classes=own.classes(card)), size, own.digest), Path(own.path))

    def restated(self, spec: Spec) -> Spec:
        return self.spec_of(spec.name, self._card_of(spec), spec.size, spec.weights)

    def spec_of(self, name: str, card: Card, size: int | None, weights: str) -> Spec:
        card = self.adjusted(card)
        steps = [
            *PIXEL_RULE,
            "grey" if card.grey else "RGB",
            "bicubic resize",
            f"mean {card.mean}, std {card.std}",
        ]
        if self.precision == "int8":
            how = Catalogue.load().quantisation(card)
            steps.append(f"int8 with {how.scales} scales in {how.nodes or 'all nodes'}")
        if weights == RANDOM:
            # With no digest to pin them, seeded weights are named by the code that draws them.
            steps += [f"{each} {version(each).partition('+')[0]}" for each in ("torch", card.library)]
        layers = ("pool", "logits") if card.classes else ("pool",)
        parts = {"layers": layers, "preprocessing": tuple(steps), "weights": weights}
        return self.spec(size, card.size, name=name, extractor=card.architecture, **parts)

    def own_spec(self, name: str, card: Card, size: int | None, weights: str) -> Spec:
        spec = self.spec_of(name, card, size, weights)
        return replace(spec, custom=(*spec.custom, "weights"))

    def inner_specs(self, kit: Kit, layer: str) -> list[Spec]:
        """Learning a network's anatomy takes torch, so it is kept in the cache."""
        spec, card = kit.spec, self._card_of(kit.spec)
        if card.library == "onnx" or spec.model:
            return super().inner_specs(kit, layer)
        path = cache_folder("anatomies") / self._key(spec)
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=Anatomy).specs(spec, layer)
        from featurestore.extractors.networks.modules import load_network

        anatomy = load_network(kit, card).anatomy(spec.size)
        with replacing(path) as draft:
            draft.write_bytes(msgspec.json.encode(anatomy))
        return anatomy.specs(spec, layer)

    def start(self, kit: Kit, device: str, images: int) -> Engine:
        spec = kit.spec
        card = self._card_of(spec)
        prepare = self.preparation(spec.size, card.grey)
        device = "cpu" if card.library == "onnx" or self.precision == "int8" else choose_device(device)
        if device == "cpu" and self.precision == "float16":
            raise UsageError("float16 needs a CUDA device. Leave out the precision.")
        if device == "cpu" and (graph := self.exporter(kit).fastest(images)):
            return Engine(graph.name, prepare, graph, graph.batch)
        from featurestore.extractors.networks.modules import Eager

        eager = Eager.checked(kit, card, device)
        return Engine(eager.name, prepare, eager, eager.batch)

    def exporter(self, kit: Kit) -> "Exporter":
        from featurestore.extractors.networks.graphs import Exporter

        return Exporter(kit, self._card_of(kit.spec), self._key(kit.spec, *kit.spec.layers, *kit.taps))

    def _options(self) -> dict[str, object]:
        return {each.name: value for each in fields(TimmOptions) if (value := getattr(self, each.name)) is not None}

    def _key(self, spec: Spec, *outputs: str) -> str:
        """Names a network in the cache. Sets that differ only in name or in how pictures are prepared share it."""
        network = spec.extractor, spec.size, spec.weights, spec.preprocessing, self._options(), self.version, outputs
        return (
            f"{Term(spec.extractor).stem}-{spec.size}-{hashlib.sha256(msgspec.json.encode(network)).hexdigest()[:24]}"
        )

    def _card_of(self, spec: Spec) -> Card:
        card = _card(spec.extractor)
        if "grey" in spec.preprocessing and not card.grey:
            card = card.in_grey()
        return self.adjusted(card)

    def adjusted(self, card: Card) -> Card:
        """The card under these settings."""

        def chosen(text: str | None, own: tuple[float, ...]) -> tuple[float, ...]:
            return own if text is None else (numbers_in(text) * 3)[: len(own)]

        mean, std = chosen(self.mean, card.mean), chosen(self.std, card.std)
        return replace(card, mean=mean, std=std, options=card.options | self._options())

    def _check(self, card: Card, size: int | None, weights: str | Path | None) -> None:
        if card.library == "fstore":
            raise UsageError(f"{card.family} is trained on your images. Run: fstore train {card.family}")
        if card.library != "timm" and (options := self._options()):
            raise UsageError(f"{min(options)} is a setting of timm's networks. Leave it out.")
        if weights is not None and card.library not in ("timm", "torchvision", "open_clip") and not card.url:
            raise UsageError("This network brings its own weights. Leave out --weights.")
        if card.library == "onnx" and card.url and (size not in (None, card.size) or weights == RANDOM):
            raise UsageError(f"{card.family} is a fixed graph: it takes size {card.size}, and no random weights.")
        if self.precision == "float16" and card.library == "onnx":
            raise UsageError("An ONNX graph runs on the CPU, in float32. Leave out the precision.")


def _card(name: str) -> Card:
    if (card := Catalogue.load().card(name)) is None:
        raise WeightsError(f"{name} is unknown here. Upgrade fstore and timm.")
    return card


def check_device(device: str) -> None:
    if not re.fullmatch("auto|cpu|cuda(:[0-9]+)?", device):
        raise UsageError(f"--device takes auto, cpu, cuda or cuda:N, not {device!r}.")


def choose_device(device: str) -> str:
    """`cpu` or a CUDA device. Where there is no NVIDIA driver, the answer costs no import of torch."""
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "auto":
        return "cuda" if count else "cpu"
    if int(device.partition(":")[2] or 0) >= count:
        raise UsageError(f"There is no {device}: torch finds {count} CUDA devices. Use --device cpu.")
    return device

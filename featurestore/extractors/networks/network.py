"""Networks as extractors: their specs, and the choice of an engine."""

import re
import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from featurestore.errors import UsageError, WeightsError
from featurestore.extractors.extractor import Engine, Extractor, Kit
from featurestore.extractors.networks.cards import Card, Catalogue
from featurestore.extractors.networks.weights import RANDOM, OwnWeights, published, sha256_of
from featurestore.images.picture import PIXEL_RULE
from featurestore.specs import Spec


@dataclass(frozen=True)
class Network(Extractor):
    precision: Literal["float32", "float16", "int8"] = "float32"

    released = "normalise precision"

    def plan(self, name: str, card: Card, size: int | None, weights: str | Path | None = None) -> Kit:
        """The kit for published weights, for those in a file, or for `random` ones."""
        self._check(card, size, weights)
        if weights is None:
            return Kit(self.spec_of(name, card, size, sha256_of(published(card))))
        if weights == RANDOM:
            return Kit(self.own_spec(name, card, size, RANDOM))
        own = OwnWeights.of(Path(weights).expanduser().absolute(), card)
        card = replace(card, classes=own.lengths.get(f"{card.head}.weight", 0))
        return Kit(self.own_spec(name, card, size, own.digest), Path(own.path))

    def spec_of(self, name: str, card: Card, size: int | None, weights: str) -> Spec:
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

    def _check(self, card: Card, size: int | None, weights: str | Path | None) -> None:
        if card.library == "fstore":
            raise UsageError(f"{card.family} is trained on your images. Run: fstore train {card.family}")
        if card.library == "onnx" and (size not in (None, card.size) or weights == RANDOM):
            raise UsageError(f"{card.family} is a fixed graph: it takes size {card.size}, and no random weights.")
        if self.precision == "float16" and card.library == "onnx":
            raise UsageError(f"{card.family} runs on the CPU, in float32. Leave out the precision.")

    def start(self, kit: Kit, device: str, images: int) -> Engine:
        spec = kit.spec
        card = card_of(spec)
        prepare = self.preparation(spec.size, card.grey)
        device = "cpu" if card.library == "onnx" or self.precision == "int8" else choose_device(device)
        if device == "cpu" and self.precision == "float16":
            raise UsageError("float16 needs a CUDA device. Leave out the precision.")
        if device == "cpu":
            from featurestore.extractors.networks.graphs import graph_for

            if graph := graph_for(kit, card, images):
                return Engine(graph.name, prepare, graph, batch=4)
        from featurestore.extractors.networks.modules import Eager

        eager = Eager.checked(kit, card, device)
        return Engine(eager.name, prepare, eager, eager.batch)


def card_of(spec: Spec) -> Card:
    if (card := Catalogue.load().card(spec.extractor)) is None:
        raise WeightsError(f"{spec.name} is a {spec.extractor}, which is unknown here. Upgrade fstore and timm.")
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

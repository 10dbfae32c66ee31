"""A network with all that it takes to run on a machine that has no store, no cache and no internet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from featurestore.arrays import Array
from featurestore.errors import WeightsError
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Engine, Kit, Preparation
from featurestore.extractors.networks.agreement import agrees, probe_image
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.checkpoints import as_safetensors
from featurestore.extractors.networks.network import Network
from featurestore.extractors.networks.weights import weights_of
from featurestore.specs import Spec


@dataclass(frozen=True, eq=False)
class Portable:
    """The sets that one pass of a network gives, and that network as an ONNX `graph` or else as torch's `weights`."""

    specs: tuple[Spec, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    graph: bytes = b""
    weights: bytes = b""
    """Safetensors. Without either, the weights are seeded, or are a Hugging Face repository's and stay there."""
    reference: tuple[Array, ...] = ()
    """What it gave for the probe image where it was packed."""

    def __post_init__(self) -> None:
        if not (isinstance(self.graph, bytes) and isinstance(self.weights, bytes)):
            raise TypeError("a network must be carried whole, and not named by a path")

    @property
    def card(self) -> Card:
        """As much as a graph needs."""
        return Card(self.specs[0].extractor, "onnx", mean=self.mean, std=self.std)

    @property
    def preparation(self) -> Preparation:
        return backbones.settings_of(self.specs[0], Network).preparation(self.specs[0].size, self.card.grey)

    @property
    def shared_pass(self) -> backbones.Pass:
        (shared,) = backbones.passes([Kit(spec, self.weights or None) for spec in self.specs])
        return shared

    def engines(self) -> dict[Spec, Engine]:
        """A graph needs neither torch nor timm."""
        engine = self._engine()
        if self.reference and not agrees(self._probed(engine), self.reference):
            raise WeightsError(
                f"{self.specs[0].short_name} gives other numbers here, in {engine.name}, than where the model was "
                "fitted. Install the versions that were used there, or fit it again."
            )
        return self.shared_pass.engines(engine)

    def _engine(self) -> Engine:
        kit = self.shared_pass.kit
        if not self.graph:
            return backbones.settings_of(kit.spec, Network).start(kit, "cpu", 0)
        from featurestore.extractors.networks.runtime import Graph

        try:
            graph = Graph(self.graph, self.card, wide_sums=True)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise WeightsError(f"{Graph.name} cannot run {kit.spec.short_name}: {error}\nUpgrade it.") from error
        return Engine(graph.name, self.preparation, graph, graph.batch)

    def _probed(self, engine: Engine) -> tuple[Array, ...]:
        return tuple(map(np.asarray, engine.compute([probe_image(self.card, self.specs[0].size)])))


def packed_networks(kits: Sequence[Kit]) -> tuple[Portable, ...]:
    """The networks among these kits, each exported if it has not been yet."""
    shared = backbones.passes(kits)
    return tuple(_packed(each) for each in shared if backbones.kind_of(each.kit.spec.extractor) is Network)


def _packed(shared: backbones.Pass) -> Portable:
    from featurestore.extractors.networks.onnx_files import anonymous

    kit = shared.kit
    exporter = backbones.settings_of(kit.spec, Network).exporter(kit)
    card, graph = exporter.card, exporter.graph(images=None)
    portable = Portable(tuple(shared.outputs), card.mean, card.std, anonymous(graph.model) if graph else b"")
    if not portable.graph and card.library != "transformers" and (weights := weights_of(kit, card)):
        portable = replace(portable, weights=as_safetensors(weights) if isinstance(weights, Path) else weights)
    # Only float32 gives the same numbers on every processor.
    if card.library == "onnx" or kit.spec.settings["precision"] != "float32":
        return portable
    return replace(portable, reference=portable._probed(portable._engine()))

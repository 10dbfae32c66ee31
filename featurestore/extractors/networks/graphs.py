"""A network as an ONNX graph: exported once per user, and checked against eager torch at every start."""

import platform
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from zlib import crc32

import numpy as np

from featurestore.arrays import Array
from featurestore.drafts import replacing
from featurestore.errors import FstoreError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.agreement import agrees, probe_image
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.onnx_files import graph_in
from featurestore.extractors.networks.runtime import Graph, TunedGraph
from featurestore.extractors.networks.weights import weights_of
from featurestore.feedback import note
from featurestore.machine import cache_folder

_BREAK_EVEN = 200 * 224
"""Images times their size, at which the time that a graph saves equals the time of its export."""
_GRAPH, _REFERENCE = "graph.onnx", "reference.npz"
_TUNING = 1
"""Raised whenever `tuning.py` changes what it writes."""
_Engine = TypeVar("_Engine", Graph, TunedGraph)


@dataclass(frozen=True)
class Exporter:
    kit: Kit
    card: Card
    key: str
    """Of the network and its outputs."""

    def fastest(self, images: int) -> Graph | TunedGraph | None:
        """As `graph`, but tuned to this machine where that is possible."""
        if self.card.library == "onnx" or self.kit.spec.settings["precision"] == "int8":
            return self.graph(images)
        if tuned := self._tuned():
            return tuned
        graph = self.graph(images)
        return (graph and self._tune(graph) and self._tuned()) or graph

    def graph(self, images: int | None) -> Graph | None:
        """The network's graph, or None where eager torch must do the job or, for so few `images`, had better."""
        spec = self.kit.spec
        if self.card.library == "onnx":
            return graph_in(weights_of(self.kit, self.card) or b"", self.card, spec.size)
        if spec.settings["precision"] == "int8":
            return self._quantised()
        if graph := self._cached():
            return graph
        failed = Path(f"{self._folder}.failed-{version('torch')}-{version('onnxruntime')}")
        if failed.exists() or (images is not None and not self._repays_export(images)):
            return None
        if not (graph := self._exported()):
            failed.touch()
            note(f"{spec.short_name} does not export faithfully to ONNX, so it runs in torch, which is slower.")
        return graph

    @property
    def _folder(self) -> Path:
        return cache_folder("graphs") / self.key

    @property
    def _tuned_folder(self) -> Path:
        """Machines of several kinds may share a cache."""
        machine = Graph.name, platform.machine(), np.show_config("dicts").get("SIMD Extensions")
        return self._folder / f"tuned-{_TUNING}-{crc32(repr(machine).encode()):08x}"

    @property
    def _probe(self) -> list[Array]:
        return [probe_image(self.card, self.kit.spec.size)]

    def _repays_export(self, images: int) -> bool:
        """A large job does, and so does a second small one. The network of one fold is not used again."""
        if self.kit.spec.network.isdigit() or not images:
            return False
        mark = Path(f"{self._folder}.used")
        used = mark.exists()
        mark.touch()
        return used or images * self.kit.spec.size >= _BREAK_EVEN

    def _cached(self) -> Graph | None:
        return self._checked(Graph, self._folder / _GRAPH)

    def _tuned(self) -> TunedGraph | None:
        return self._checked(TunedGraph, self._tuned_folder)

    def _checked(self, engine: Callable[[Path, Card], _Engine], path: Path) -> _Engine | None:
        with suppress(Exception):  # ONNX Runtime's errors share no other base.
            graph = engine(path, self.card)
            if agrees(graph(self._probe), self._reference()):
                return graph
        return None

    def _tune(self, graph: Graph) -> bool:
        """Whether a tuned graph was written. One that cannot be had is tried once."""
        if (failed := self._tuned_folder.with_suffix(".failed")).exists():
            return False
        from featurestore.extractors.networks.tuning import tune

        (probe,) = self._probe
        images = [probe, 255 - probe, probe[::-1] // 2]
        with suppress(Exception):
            shutil.rmtree(self._tuned_folder, ignore_errors=True)
            with replacing(self._tuned_folder) as draft:
                draft.mkdir()
                tune(self._folder / _GRAPH, draft)
                if not agrees(TunedGraph(draft, self.card)(images), graph(images)):
                    raise ValueError("the tuned graph gives other vectors")
            return True
        with suppress(OSError):  # a cache may be read-only
            failed.touch()
        return False

    def _reference(self) -> list[Array]:
        if self.kit.code is None:
            with np.load(self._folder / _REFERENCE) as reference:
                return list(reference.values())
        from featurestore.extractors.networks.modules import load_network

        return load_network(self.kit, self.card).layers(self._probe)  # a module's code may have been edited

    def _exported(self) -> Graph | None:
        from featurestore.extractors.networks.modules import TORCH_STATE, export_graph, load_network

        with TORCH_STATE:
            if graph := self._cached():  # by another thread of a cluster's worker
                return graph
            network = load_network(self.kit, self.card)
            reference = network.layers(self._probe)
            shutil.rmtree(self._folder, ignore_errors=True)
            with (
                suppress(RuntimeError, TypeError, ValueError, AssertionError, LookupError),
                replacing(self._folder) as draft,
            ):
                draft.mkdir()
                export_graph(network, self.kit.spec.size, draft / _GRAPH)
                np.savez(draft / _REFERENCE, *reference)
        return self._cached()

    def _quantised(self) -> Graph:
        path = self._folder / "int8.onnx"
        with suppress(Exception):
            return self._unsaturated(path)
        from featurestore.extractors.networks.quantising import quantise

        if not (exact := self._cached() or self._exported()):
            raise FstoreError(f"{self.kit.spec.short_name} does not export faithfully to ONNX. Use float32.")
        with replacing(path) as draft:
            quantise(self._folder / _GRAPH, draft, Catalogue.load().quantisation(self.card), exact, self.kit.spec.size)
        return self._unsaturated(path)

    def _unsaturated(self, path: Path) -> Graph:
        """On CPUs without VNNI the fast 8-bit kernels overflow. The others give the same vectors everywhere."""
        fast, safe = Graph(path, self.card), Graph(path, self.card, wide_sums=True)
        return fast if agrees(fast(self._probe), safe(self._probe)) else safe

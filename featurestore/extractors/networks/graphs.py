"""A network as an ONNX graph: exported once per user, and checked against eager torch at every start."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurestore.drafts import replacing
from featurestore.errors import FstoreError, WeightsError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.agreement import agrees, probe_image
from featurestore.extractors.networks.cards import Card, Catalogue
from featurestore.extractors.networks.runtime import Graph
from featurestore.extractors.networks.weights import weights_of
from featurestore.feedback import note
from featurestore.machine import cache_folder
from featurestore.specs import Spec

_BREAK_EVEN = 200 * 224
"""Images times their size, at which the time that a graph saves equals the time of its export."""
_GRAPH, _REFERENCE = "graph.onnx", "reference.npz"


def graph_for(kit: Kit, card: Card, images: int) -> Graph | None:
    """The network's graph, or None where eager torch must or had better do the job."""
    spec = kit.spec
    if card.library == "onnx":
        return _published_graph(kit, card)
    if spec.settings["precision"] == "int8":
        return _quantised(kit, card)
    if graph := _cached(spec, card):
        return graph
    if not _repays_export(spec, images):
        return None
    if not (graph := _exported(kit, card)):
        note(f"{spec.short_name} does not export faithfully to ONNX, so it runs in torch, which is slower.")
    return graph


def _folder(spec: Spec) -> Path:
    """Sets that differ only in name or in preparation share a graph."""
    network = replace(spec, name="", settings={}, custom=(), view="")
    return cache_folder("graphs") / f"{spec.extractor}-{spec.size}-{network.digest}"


def _repays_export(spec: Spec, images: int) -> bool:
    """A large job does, and so does a second small one. The network of one fold is not used again."""
    if spec.network.isdigit():
        return False
    mark = Path(f"{_folder(spec)}.used")
    used = mark.exists()
    mark.touch()
    return used or images * spec.size >= _BREAK_EVEN


def _cached(spec: Spec, card: Card) -> Graph | None:
    with suppress(Exception):  # ONNX Runtime's errors share no other base.
        graph = Graph(_folder(spec) / _GRAPH, card)
        with np.load(_folder(spec) / _REFERENCE) as reference:
            if agrees(graph([probe_image(card, spec.size)]), list(reference.values())):
                return graph
    return None


def _exported(kit: Kit, card: Card) -> Graph | None:
    from featurestore.extractors.networks.modules import TORCH_STATE, export_graph, load_network

    spec = kit.spec
    with TORCH_STATE:
        if graph := _cached(spec, card):  # by another thread of a cluster's worker
            return graph
        network = load_network(kit, card)
        reference = network.layers([probe_image(card, spec.size)])
        shutil.rmtree(_folder(spec), ignore_errors=True)
        with suppress(RuntimeError, TypeError, ValueError), replacing(_folder(spec)) as draft:
            draft.mkdir()
            export_graph(network, spec.size, draft / _GRAPH)
            np.savez(draft / _REFERENCE, *reference)
    return _cached(spec, card)


def _quantised(kit: Kit, card: Card) -> Graph:
    spec = kit.spec
    path = _folder(spec) / "int8.onnx"
    with suppress(Exception):
        return _unsaturated(path, card, spec.size)
    from featurestore.extractors.networks.quantising import quantise

    if not (exact := _cached(spec, card) or _exported(kit, card)):
        raise FstoreError(f"{spec.short_name} does not export faithfully to ONNX. Use float32.")
    with replacing(path) as draft:
        quantise(_folder(spec) / _GRAPH, draft, Catalogue.load().quantisation(card), exact, spec.size)
    return _unsaturated(path, card, spec.size)


def _unsaturated(path: Path, card: Card, size: int) -> Graph:
    """On CPUs without VNNI the fast 8-bit kernels overflow. The others give the same vectors everywhere."""
    fast, safe, probe = Graph(path, card), Graph(path, card, wide_sums=True), [probe_image(card, size)]
    return fast if agrees(fast(probe), safe(probe)) else safe


def _published_graph(kit: Kit, card: Card) -> Graph:
    """A classifier that comes as ONNX, with the input and output of its last linear layer as the outputs."""
    import onnx

    weights = weights_of(kit, card)
    try:
        model = onnx.load_model_from_string(weights.read_bytes() if isinstance(weights, Path) else weights or b"")
        head = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (head.input[0], head.output[0]))
        graph = Graph(model.SerializeToString(), card)
        graph([probe_image(card, card.size)])
    except Exception as error:
        raise WeightsError(f"{weights!s} is not the ONNX graph of {card.family}. Fetch {card.url}") from error
    return graph

"""A carried network as part of a larger ONNX graph."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import compose, inliner, version_converter

from featurestore.extractors.networks.agreement import probe_image
from featurestore.extractors.networks.runtime import Graph
from featurestore.extractors.portable import Portable
from featurestore.prediction.new_features import Layer
from featurestore.prediction.onnx_nodes import Nodes, Value, cannot_join

_OPSET = 20
_LUMA = np.array([[0.299], [0.587], [0.114]])


def embedded(networks: Sequence[Portable], image: Value, node: Nodes) -> tuple[dict[Layer, Value], dict[str, int]]:
    """Every layer (1, width) of an image of bytes (size, size, 3), and the versions of the operators that it takes."""
    models = [inliner.inline_local_functions(onnx.load_model_from_string(each.graph)) for each in networks]
    opsets = {"": _OPSET}
    for each in (each for model in models for each in model.opset_import):
        opsets[each.domain] = max(each.version, opsets.get(each.domain, 0))
    layers: dict[Layer, Value] = {}
    for number, (network, model) in enumerate(zip(networks, models, strict=True)):
        try:
            model = compose.add_prefix(version_converter.convert_version(model, opsets[""]), f"network{number}/")
        except (RuntimeError, version_converter.ConvertError) as error:
            raise cannot_join(f"{network.specs[0].name} cannot be brought to opset {opsets['']} ({error})") from error
        graph = Graph(network.graph, network.card)
        node.nodes.append(
            onnx.helper.make_node("Identity", [_fed(graph, image, node)], [f"network{number}/{graph.input}"])
        )
        node.nodes.extend(model.graph.node)
        node.constants.extend(model.graph.initializer)
        shapes = [each.shape for each in graph.outputs(probe_image(network.card, network.specs[0].size))]
        vectors = [
            _vector(graph, each.name, shape, node) for each, shape in zip(model.graph.output, shapes, strict=True)
        ]
        for spec, places in network.shared_pass.outputs.items():
            layers |= {Layer(spec, name): vectors[place] for name, place in zip(spec.layers, places, strict=True)}
    return layers, opsets


def _fed(graph: Graph, image: Value, node: Nodes) -> Value:
    """What `Graph.feed` makes."""
    pixels = node.cast(image, np.float32)
    if graph.scale.size == 1:
        pixels = node("Round", node("MatMul", pixels, _LUMA))
    pixels = node("Unsqueeze", node("Add", node("Mul", pixels, graph.scale.ravel()), graph.shift.ravel()), [0])
    return node.cast(pixels if graph.channels_last else node("Transpose", pixels, perm=[0, 3, 1, 2]), graph.dtype)


def _vector(graph: Graph, output: Value, shape: tuple[int, ...], node: Nodes) -> Value:
    output = node.cast(output, np.float32)
    if len(shape) == 4:
        output = node("ReduceMean", output, graph.positions(shape))
    return node("Reshape", node.columns(output, 0) if len(shape) == 3 else output, [1, -1])

"""An exported graph, rewritten for this processor as the two parts of a `TunedGraph`.

ONNX Runtime lays the channels of a convolutional network out in blocks, each as wide as a vector register. The
rewrites start from the graph that it has laid out so, and use its operators for that layout.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from featurestore.arrays import Array
from featurestore.extractors.networks.runtime import EARLY, LATE, session_of

_Shapes = dict[str, list[int]]
_BLOCKED = "com.microsoft.nchwc"
_FEW_POSITIONS = 128
"""On maps no larger, fetching a layer's weights is much of its cost, and several images had better share it."""
_IMAGE_BY_IMAGE = {
    *("Add", "Clip", "Concat", "Conv", "Flatten", "FusedConv", "FusedGemm", "Gelu", "Gemm", "GlobalAveragePool"),
    *("HardSigmoid", "HardSwish", "Identity", "Mul", "QuickGelu", "Relu", "Sigmoid", "Sqrt", "Sub"),
}
"""Beside the blocked operators, those that take several images as they take one."""


def tune(source: Path, folder: Path) -> None:
    """Write the two parts, or nothing if the graph does not end in blocked convolutions on small maps."""
    model = onnx.load(source, load_external_data=False)
    if sum(node.op_type == "Conv" for node in model.graph.node) < 2:
        return
    _pool_in_blocks(model)
    session_of(model.SerializeToString(), keep=folder / EARLY)
    model = onnx.load(folder / EARLY)
    (folder / EARLY).unlink()
    early, late = _parts(_gated_in_blocks(model))
    if early.graph.node and any(_is_blocked(node, "Conv") for node in late.graph.node):
        onnx.save(early, folder / EARLY)
        onnx.save(late, folder / LATE)


def _pool_in_blocks(model: ModelProto) -> None:
    """Spell each mean over a map's positions as a pooling, for which the map need not leave its blocks."""
    constants = {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    means = [node for node in model.graph.node if node.op_type == "ReduceMean" and node.input[-1] in constants]
    shapes = _shapes(model, (name for node in means for name in (node.input[0], node.output[0])))
    for node in means:
        axes = sorted(numpy_helper.to_array(constants[node.input[-1]]).ravel() % 4)
        if axes == [2, 3] and len(shapes[node.input[0]]) == len(shapes[node.output[0]]) == 4:
            node.CopyFrom(helper.make_node("GlobalAveragePool", node.input[:1], node.output))


def _gated_in_blocks(model: ModelProto) -> ModelProto:
    """Squeeze-and-excitation multiplies each channel by a gate, for which ONNX Runtime reorders the map twice."""
    makers = {name: node for node in model.graph.node for name in node.output}
    weights = {each.name: each for each in model.graph.initializer}
    uses = Counter(name for node in model.graph.node for name in node.input)
    shapes, nodes = _shapes(model, makers), []
    for node in model.graph.node:
        if _is_blocked(node, "Conv") and (factors := _factors(node.input[0], makers, shapes)):
            values, gate = factors
            filters, _, *kernel = weights[node.input[1]].dims
            extent = shapes[values][2:]
            is_pointwise = kernel == [1, 1] and all(each.i == 1 for each in node.attribute if each.name == "group")
            if is_pointwise and prod(extent) > max(filters, _FEW_POSITIONS):
                nodes += _gated_weights(model, weights[node.input[1]], gate, gated := f"{node.output[0]}/gated")
                node.input[:2] = values, gated
            elif uses[node.input[0]] == 1:
                nodes += _gated_values(values, gate, extent, gated := f"{node.output[0]}/gated")
                node.input[0] = gated
        nodes.append(node)
    return _model(model, nodes, model.graph.input, model.graph.output)


def _factors(product: str, makers: dict[str, NodeProto], shapes: _Shapes) -> tuple[str, str] | None:
    """The blocked map and the blocked gate, if a tensor is their product by way of the plain layout."""

    def before(name: str, operator: str) -> Sequence[str]:
        return makers[name].input if name in makers and makers[name].op_type == operator else ()

    plain = [factor for name in before(product, "ReorderInput") for factor in before(name, "Mul")]
    blocked = sorted((each for name in plain for each in before(name, "ReorderOutput")), key=shapes.__getitem__)
    if [shapes[name] for name in blocked] != [[*shapes.get(product, ())[:2], 1, 1], shapes.get(product)]:
        return None
    gate, values = blocked
    return values, gate


def _gated_weights(model: ModelProto, weights: TensorProto, gate: str, name: str) -> list[NodeProto]:
    """The next convolution may as well have its weights scaled, which on a large map are far fewer than its values."""

    def constant(role: str, values: Array) -> str:
        model.graph.initializer.append(numpy_helper.from_array(values, f"{name}/{role}"))
        return f"{name}/{role}"

    width = _block_width(model)
    blocks = numpy_helper.to_array(weights).reshape(-1, weights.dims[1], 1, width)
    return [
        # Mul is slow to broadcast along a short last axis.
        helper.make_node("MatMul", [gate, constant("ones", np.ones((1, width), np.float32))], [f"{name}/gate"]),
        helper.make_node("Mul", [constant("weights", blocks), f"{name}/gate"], [f"{name}/blocks"]),
        helper.make_node("Reshape", [f"{name}/blocks", constant("shape", np.array(weights.dims, np.int64))], [name]),
    ]


def _gated_values(values: str, gate: str, extent: Sequence[int], name: str) -> list[NodeProto]:
    return [
        helper.make_node("Upsample", [gate], [f"{name}/gate"], domain=_BLOCKED, scales=[1, 1, *extent]),
        helper.make_node("Mul", [values, f"{name}/gate"], [name]),
    ]


def _block_width(model: ModelProto) -> int:
    """What four channels are padded to."""
    reorder = helper.make_node("ReorderInput", ["plain"], ["blocked"], domain=_BLOCKED)
    plain = helper.make_tensor_value_info("plain", TensorProto.FLOAT, (1, 4, 1, 1))
    return _shapes(_model(model, [reorder], [plain], _floats(["blocked"])), ["blocked"])["blocked"][1]


def _parts(model: ModelProto) -> tuple[ModelProto, ModelProto]:
    """The late part has the nodes from which on all maps are small. It gives the model's outputs."""
    nodes, (image,) = model.graph.node, model.graph.input
    shapes = _shapes(model, [image.name, *(name for node in nodes for name in node.output)])
    early, late, needed_early = list[NodeProto](), list[NodeProto](), set[str]()
    for node in reversed(nodes):
        taken = [shapes[name] for name in node.input if name in shapes]
        is_small = bool(taken) and all(shape[:1] == [1] and prod(shape[2:]) <= _FEW_POSITIONS for shape in taken)
        if is_small and needed_early.isdisjoint(node.output) and (_is_blocked(node) or node.op_type in _IMAGE_BY_IMAGE):
            late.insert(0, node)
        else:
            early.insert(0, node)
            needed_early.update(node.input)
    outputs = [each.name for each in model.graph.output]
    needed_late = {*outputs, *(name for node in late for name in node.input)}
    handed = _floats(name for node in early for name in node.output if name in needed_late)
    return _model(model, early, [image], handed), _model(model, late, handed, _floats(outputs))


def _is_blocked(node: NodeProto, operator: str = "") -> bool:
    return node.domain == _BLOCKED and operator in ("", node.op_type)


def _floats(names: Iterable[str]) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


def _model(
    model: ModelProto, nodes: Sequence[NodeProto], inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
) -> ModelProto:
    """Of those `nodes`, and those of the model's constants, that the outputs depend on."""
    needed, kept = {each.name for each in outputs}, list[NodeProto]()
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.insert(0, node)
            needed.update(node.input)
    constants = [each for each in model.graph.initializer if each.name in needed]
    graph = helper.make_graph(kept, model.graph.name, inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _shapes(model: ModelProto, tensors: Iterable[str]) -> _Shapes:
    """By a run, as onnx cannot infer the shapes of blocked operators."""
    asks = {name: helper.make_node("Shape", [name], [f"{name}/extents"]) for name in tensors if name}
    if not asks:
        return {}
    answers = [ValueInfoProto(name=ask.output[0]) for ask in asks.values()]
    asking = _model(model, [*model.graph.node, *asks.values()], model.graph.input, answers)
    session = session_of(asking.SerializeToString(), as_it_is=True)
    found = session.run(None, {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()})
    return {name: shape.tolist() for name, shape in zip(asks, found, strict=True)}

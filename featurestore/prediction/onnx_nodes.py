"""An ONNX graph, written a node at a time."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from featurestore.errors import UsageError

Value: TypeAlias = str
"""The name of a tensor in the graph."""
IMAGE: Value = "image"


class Nodes:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input that is no `Value` becomes a constant: int64 if it is whole, and else float32."""
        names = [each if isinstance(each, Value) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name := f"value{len(self.nodes)}"], **attributes))
        return name

    def constant(self, values: Any, dtype: type | None = None) -> Value:
        dtype = dtype or (np.int64 if np.asarray(values).dtype.kind in "iu" else np.float32)
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def double(self, values: Any) -> Value:
        return self.constant(values, np.float64)

    def cast(self, value: Value, dtype: type) -> Value:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def beside(self, values: list[Value]) -> Value:
        return self("Concat", *values, axis=1)

    def columns(self, value: Value, places: Any) -> Value:
        return self("Gather", value, places, axis=1)


def cannot_join(reason: str) -> UsageError:
    return UsageError(f"This model cannot be one ONNX graph: {reason}. Write it with --out MODEL.fstore instead.")


def for_each_image(node: Nodes, result: Value, size: int, width: int, opsets: Mapping[str, int]) -> onnx.ModelProto:
    """The graph from `images` (n, size, size, 3) to `scores` (n, width), of nodes from one `IMAGE` to (1, width).

    Networks are exported for one image at a time, which is also the fastest way to run them on a processor.
    """
    byte, number, described = onnx.TensorProto.UINT8, onnx.TensorProto.FLOAT, helper.make_tensor_value_info
    result = node("Reshape", node.cast(result, np.float32), [width])
    ends = [described(IMAGE, byte, [size, size, 3])], [described(result, number, [width])]
    body = helper.make_graph(node.nodes, "one image", *ends, node.constants)
    scan = helper.make_node("Scan", ["images"], ["scores"], body=body, num_scan_inputs=1)
    ends = [described("images", byte, ["n", size, size, 3])], [described("scores", number, ["n", width])]
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    oldest = helper.find_min_ir_version_for(imports, ignore_unknown=True)
    return helper.make_model(helper.make_graph([scan], "fstore", *ends), opset_imports=imports, ir_version=oldest)

"""Networks that come as ONNX graphs: a user's file, or a published classifier."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from featurestore.drafts import replacing
from featurestore.errors import WeightsError
from featurestore.extractors.networks.agreement import probe_image
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.runtime import Graph
from featurestore.extractors.networks.weights import sha256_of
from featurestore.machine import cache_folder


def inspected(file: Path, card: Card) -> tuple[Path, Card]:
    """A file that holds the whole graph, and the card with the size and the channels of its input."""
    model = _model(file, external=False)
    if not _is_whole(model):
        # Weights that lie beside the graph must count in its digest.
        with replacing(whole := cache_folder("own-weights") / f"{sha256_of(file)}.draft") as draft:
            draft.write_bytes(_model(file).SerializeToString())
        file = whole.replace(whole.with_name(f"{sha256_of(whole)}.onnx"))
    weights = {each.name for each in model.graph.initializer}
    shapes = [
        [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in model.graph.input
        if each.name not in weights
    ]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][0] > 1:
        raise WeightsError(
            f"{file} takes inputs of the shapes {shapes}. Export it for one image, or any number of them."
        )
    _, channels, side, last = shapes[0]
    if last in (1, 3) and channels not in (1, 3):
        channels = last
    return file, replace(card.in_grey() if channels == 1 else card, size=side or card.size)


def graph_in(weights: Path | bytes, card: Card, size: int) -> Graph:
    """A published classifier gives the input and the output of its last linear layer; any other, its first output."""
    import onnx

    model = _model(weights, external=False)
    if not _is_whole(model):
        raise WeightsError("This ONNX graph refers to other files, which its digest does not cover.")
    try:
        names = [model.graph.output[0].name]
        if card.classes:
            head = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
            names = [head.input[0], head.output[0]]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        graph = Graph(model.SerializeToString(), card)
        graph([probe_image(card, size)])
    except Exception as error:
        cure = f"Fetch {card.url}" if card.url else "Check the size, and that it takes square images."
        raise WeightsError(f"This ONNX graph does not run at size {size}: {error}\n{cure}") from error
    return graph


def anonymous(source: Path | bytes) -> bytes:
    """A graph without its exporter's remarks, which may hold paths. Nothing if it is past protobuf's 2 GB."""
    if not _is_whole(model := _model(source, external=False)):
        return b""
    _strip(model)
    return bytes(model.SerializeToString())


def _strip(message: Any) -> None:
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                _strip(each)


def _is_whole(model: Any) -> bool:
    """Whether it needs no other file, as the attempt to read them from nowhere shows."""
    import onnx

    try:
        onnx.load_external_data_for_model(model, os.devnull)
    except (onnx.checker.ValidationError, OSError, ValueError):
        return False
    return True


def _model(source: Path | bytes, external: bool = True) -> Any:
    import onnx

    try:
        if isinstance(source, bytes):
            return onnx.load_model_from_string(source)
        return onnx.load(source, "protobuf", load_external_data=external)
    except Exception as error:  # protobuf's errors share no other base with onnx's
        what = source if isinstance(source, Path) else "The stored file"
        raise WeightsError(f"{what} cannot be read as an ONNX graph of up to 2 GB: {error}") from error

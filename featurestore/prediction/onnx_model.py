"""A fitted model as one ONNX graph, from the bytes of resized images to probabilities or numbers."""

import json

import onnx

from featurestore.extractors.extractor import Preparation
from featurestore.prediction.fitted import FittedModel
from featurestore.prediction.onnx_heads import calibrated, scores_of, selection_of
from featurestore.prediction.onnx_networks import embedded
from featurestore.prediction.onnx_nodes import IMAGE, Nodes, Value, cannot_join, for_each_image
from featurestore.tasks.predictor import Reduced


def joined(model: FittedModel) -> bytes:
    """The file's contents, or a UsageError that says what stands in the way."""
    head, calibrator = model.predictor.head, model.predictor.finish.calibrator
    if model.needs or not (head and calibrator):
        raise cannot_join(f"it takes {' and '.join(model.needs)} beside the images")
    preparation, node, width = _preparation(model), Nodes(), len(model.classes)
    layers, opsets = embedded(model.networks, IMAGE, node)
    groups = {group.number: node.beside([layers[each] for each in group.layers]) for group in model.groups}

    def made(each: int | Reduced) -> Value:
        if isinstance(each, int):
            return groups[each]
        return selection_of(each.reduce, node.beside(list(map(made, each.inputs))), node)

    scores = scores_of(head.model.solution, list(map(made, head.inputs)), node)
    graph = for_each_image(node, calibrated(calibrator, scores, width, node), preparation.size, width, opsets)
    onnx.helper.set_model_props(graph, _metadata(model, preparation))
    if graph.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise cannot_join("it is past ONNX's limit of 2 GB")
    return bytes(graph.SerializeToString())


def _preparation(model: FittedModel) -> Preparation:
    """The one way in which all of its networks take a picture."""
    graphs = {spec for network in model.networks if network.graph for spec in network.specs}
    for spec in model.specs:
        if spec not in graphs:
            raise cannot_join(f"{spec.name} is no network that exports to ONNX")
        if spec.settings["precision"] == "int8":
            raise cannot_join(f"{spec.short_name} would give other numbers on some processors")
    first, *others = {network.preparation for network in model.networks}
    if others:
        names = " and ".join(network.specs[0].short_name for network in model.networks)
        raise cannot_join(f"{names} take images of different sizes, colours or crops")
    return first


def _metadata(model: FittedModel, preparation: Preparation) -> dict[str, str]:
    predictor, size, mode = model.predictor, preparation.size, "L" if preparation.grey else "RGB"
    steps = [
        "turn upright by EXIF",
        f"map {preparation.fixed[0]:g} to {preparation.fixed[1]:g} of deep files to bytes" if preparation.fixed else "",
        f"convert to {mode}",
        "stretch all channels together to run from 0 to 255" * (preparation.normalise == "minmax"),
        f"keep the centre square of {preparation.crop} of the shorter side" * bool(preparation.crop),
        f"resize to {size} x {size}, bicubic as in Pillow",
        "convert to RGB" * preparation.grey,
    ]
    metadata = {
        "configuration": model.name,
        "task": predictor.task.key,
        "classes": json.dumps(model.classes),
        "size": str(size),
        "mode": mode,
        "resizing": "; ".join(filter(None, steps)),
    }
    if predictor.positive is not None and predictor.finish.threshold is not None:
        metadata |= {"positive": predictor.positive, "threshold": repr(float(predictor.finish.threshold))}
    return metadata

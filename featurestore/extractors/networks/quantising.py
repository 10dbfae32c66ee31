"""A float32 graph to 8-bit integers. No range is ever taken from the user's other images."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image
from skimage import data

from featurestore.arrays import Array
from featurestore.extractors.networks.catalogue import Quantisation
from featurestore.extractors.networks.runtime import Graph

# isort: split
from onnxruntime import quantization  # after `runtime`, which switches its telemetry off

_SAMPLES = ("astronaut", "brick", "camera", "cell", "chelsea", "coffee", "coins", "grass", "moon")
"""Lossless images that ship inside scikit-image."""


def quantise(source: Path, target: Path, how: Quantisation, graph: Graph, size: int) -> None:
    nodes = [node.name for node in onnx.load(source).graph.node]
    spared = [name for name in nodes if not re.search(how.nodes, name)]
    with _silence():
        if how.scales == "dynamic":
            quantization.quantize_dynamic(source, target, ["MatMul"], per_channel=True, nodes_to_exclude=spared)
            return
        samples = (Image.fromarray(getattr(data, name)()).resize((size, size)) for name in _SAMPLES)
        feeds = [graph.feed(np.asarray(sample)) for sample in samples]
        quantization.quantize_static(
            source,
            target,
            _Reader(feeds[:1]),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            nodes_to_exclude=spared,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": _ranges(source, target, feeds)},
        )


def _ranges(source: Path, scratch: Path, feeds: list[dict[str, Array]]) -> dict[str, list[dict[str, Any]]]:
    """Each tensor's range, rounded so that machines whose last digits differ still make the same graph."""
    calibrator = quantization.create_calibrator(source, augmented_model_path=str(scratch))
    calibrator.collect_data(_Reader(feeds))
    return {
        name: [
            {key: np.float32(f"{end.item():.2g}") for key, end in zip(("rmin", "rmax"), seen.range_value, strict=True)}
        ]
        for name, seen in calibrator.compute_data().items()
    }


class _Reader:
    def __init__(self, feeds: list[dict[str, Array]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


@contextmanager
def _silence() -> Iterator[None]:
    """The quantiser advises through the root logger, which would give the whole program a handler."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
            yield
    finally:
        root.removeHandler(handler)

"""ONNX Runtime, one image per core at a time, which keeps the activations in that core's cache."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.extractors.networks.cards import Card

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


class Graph:
    name = f"onnxruntime {onnxruntime.__version__}"

    def __init__(self, model: Path | bytes, card: Card, wide_sums: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.x64quantprecision", str(int(wide_sums)))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)
        self._input = self._session.get_inputs()[0].name
        self._scale, self._shift = card.scaling()

    def feed(self, image: Bytes) -> dict[str, Array]:
        """The input (1, channels, size, size). The scaling broadcasts a grey image to every channel."""
        scaled = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32, order="C") * self._scale
        scaled += self._shift
        return {self._input: scaled[None]}

    def __call__(self, images: Sequence[Bytes]) -> list[Array]:
        outputs = [self._session.run(None, self.feed(image)) for image in images]
        return [np.concatenate(layer).reshape(len(images), -1) for layer in zip(*outputs, strict=True)]

"""ONNX Runtime, one image per core at a time, which keeps the activations in that core's cache."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.extractors.networks.anatomy import has_channels_last
from featurestore.extractors.networks.cards import Card

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

EARLY, LATE = "early.onnx", "late.onnx"
"""The files of a tuned graph."""


def session_of(
    model: Path | bytes, *, wide_sums: bool = False, as_it_is: bool = False, keep: Path | None = None
) -> onnxruntime.InferenceSession:
    """On one core. The graph is optimised unless it is to run `as_it_is`, and the result written to `keep`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.optimized_model_filepath = str(keep or "")
    if as_it_is:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", str(int(wide_sums)))
    if isinstance(model, bytes):  # Else it could take any file beneath the working folder for a tensor.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)


class Graph:
    name = f"onnxruntime {onnxruntime.__version__}"
    batch = 4

    def __init__(self, model: Path | bytes, card: Card, *, wide_sums: bool = False, as_it_is: bool = False) -> None:
        self.model = model
        self._session = session_of(model, wide_sums=wide_sums, as_it_is=as_it_is)
        (taken,) = self._session.get_inputs()
        self.input: str = taken.name
        self.scale, self.shift = card.scaling()
        self.channels_last = taken.shape[-1] in (1, 3) and taken.shape[1] not in (1, 3)
        self.dtype = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16}.get(taken.type, np.float32)
        if self.dtype is np.uint8:  # such a graph scales for itself
            self.scale, self.shift = np.ones_like(self.scale), np.zeros_like(self.shift)

    def feed(self, image: Bytes) -> dict[str, Array]:
        """The input for one image. The scaling broadcasts a grey image to every channel."""
        scaled = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32, order="C") * self.scale
        scaled += self.shift
        laid_out = scaled.transpose(1, 2, 0) if self.channels_last else scaled
        return {self.input: np.ascontiguousarray(laid_out[None], self.dtype)}

    def outputs(self, image: Bytes) -> list[Array]:
        return list(self._session.run(None, self.feed(image)))

    def __call__(self, images: Sequence[Bytes]) -> list[Array]:
        outputs = [map(self._vector, self.outputs(image)) for image in images]
        return [np.array(layer, np.float32) for layer in zip(*outputs, strict=True)]

    def positions(self, shape: Sequence[int]) -> tuple[int, int]:
        """The two axes of a map that run over the image."""
        return (1, 2) if has_channels_last(shape, self.channels_last) else (2, 3)

    def _vector(self, output: Array) -> Array:
        """The mean of a map, the first of some tokens, or else the output as it is."""
        if output.ndim == 4:
            return np.ravel(output.mean(axis=self.positions(output.shape)))
        return np.ravel(output[:, 0] if output.ndim == 3 else output)


class TunedGraph:
    """The layers on large maps take one image at a time, and the rest, which have most of the weights, take all."""

    name = Graph.name
    batch = 8

    def __init__(self, folder: Path, card: Card) -> None:
        self._early, self._late = Graph(folder / EARLY, card, as_it_is=True), session_of(folder / LATE, as_it_is=True)
        self._handed = [each.name for each in self._late.get_inputs()]

    def __call__(self, images: Sequence[Bytes]) -> list[Array]:
        tensors = map(np.concatenate, zip(*map(self._early.outputs, images), strict=True))
        return list(self._late.run(None, dict(zip(self._handed, tensors, strict=True))))

"""A user's own weights in the store, so that teammates need no file."""

from pathlib import Path

from featurestore.errors import UsageError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.checkpoints import as_safetensors
from featurestore.specs import ONNX_FILE, Spec
from featurestore.storage.store import Store

WEIGHTS_FILE = "weights.safetensors"


def share_weights(store: Store, kit: Kit) -> None:
    """Only tensors or a graph are stored, so that nobody ever unpickles what a store holds."""
    if isinstance(file := kit.weights, Path) and not store.models.ids(id := f"{kit.spec.weights}/shared"):
        contents = file.read_bytes() if kit.spec.extractor == ONNX_FILE else as_safetensors(file)
        store.models.save(id, {"name": kit.spec.name}, {_file_of(kit.spec): contents})
    elif kit.code is not None:
        raise UsageError("The store holds no code. To share a torch module, export it and extract with the ONNX file.")


def shared_weights(store: Store, spec: Spec) -> bytes | None:
    id = f"{spec.weights}/shared"
    return store.models.load(id).read(_file_of(spec)) if store.models.ids(id) else None


def _file_of(spec: Spec) -> str:
    return "graph.onnx" if spec.extractor == ONNX_FILE else WEIGHTS_FILE

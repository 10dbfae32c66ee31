"""A tree of frozen dataclasses, arrays, numbers and texts as one zip, which is read without running any of it."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from featurestore.errors import DataError, UsageError

FORMAT = 1
"""Raised whenever an older reader would misread a file."""
_TREE, _MARK = "model.json", "fstore_model"
_DAMAGE = BadZipFile, EOFError, KeyError, NotImplementedError, OSError, RuntimeError, ValueError


class _UnknownKind(Exception):
    """A node that this version has no class for."""


def write_tree(tree: object, kinds: Iterable[type], path: Path) -> None:
    """The same tree always gives the same bytes: no time, user or path is recorded."""
    members: dict[str, bytes] = {}
    document = {_MARK: FORMAT, "tree": _plain(tree, set(kinds), members)}
    with ZipFile(path, "w") as archive:
        for name, data in {_TREE: json.dumps(document, indent=1).encode(), **members}.items():
            archive.writestr(ZipInfo(name), data)


def read_tree(path: str | Path, kinds: Iterable[type]) -> Any:
    """Only the `kinds` are ever built. Every member is held to its checksum, and takes no more room than on disk."""
    if not (file := Path(path).expanduser()).is_file():
        raise UsageError(f"There is no model file at {path}. Check the path, or write one with: fstore fit")
    with file.open("rb") as stream:
        if _TREE.encode() not in stream.read(64):
            raise DataError(f"{path} is no model of fstore's. Name a .fstore file that `fstore fit` wrote.")
        try:
            with ZipFile(stream) as archive:
                _check_stored(archive, file.stat().st_size)
                document = json.loads(archive.read(_TREE))
                if document[_MARK] > FORMAT:
                    raise _UnknownKind(f"format {document[_MARK]}")
                named = {kind.__name__: kind for kind in kinds}
                return _built(document["tree"], named, cache(partial(_contents, archive)))
        except _UnknownKind as error:
            raise DataError(f"{path} was written by a newer fstore: it has {error}. Upgrade fstore.") from None
        except (*_DAMAGE, TypeError, AttributeError) as error:
            raise DataError(f"{path} is damaged ({error}). Copy it again, or run `fstore fit` again.") from error


def _check_stored(archive: ZipFile, size: int) -> None:
    members = archive.infolist()
    if any(each.compress_type != ZIP_STORED for each in members) or sum(each.compress_size for each in members) > size:
        raise ValueError("its members are compressed, or overlap")


def _contents(archive: ZipFile, kind: str, name: str) -> Any:
    data = archive.read(name)
    if kind == "bytes":
        return data
    np.lib.format.read_magic(stream := BytesIO(data))
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(data):
        raise ValueError(f"{name} is shorter than its shape")
    return np.lib.format.read_array(BytesIO(data), allow_pickle=False)


def _plain(value: Any, kinds: set[type], members: dict[str, bytes]) -> Any:
    """JSON, in which a list is a tuple and an object's one key says what it stands for."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        np.save(packed := BytesIO(), value, allow_pickle=False)
        return {"array": _member(packed.getvalue(), "npy", members)}
    if isinstance(value, bytes):
        return {"bytes": _member(value, "bin", members)}
    if type(value) in (tuple, list):
        return [_plain(each, kinds, members) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"mapping": {key: _plain(each, kinds, members) for key, each in value.items()}}
    if not (is_dataclass(value) and type(value) in kinds):
        raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
    parts = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
    return {type(value).__name__: {name: _plain(each, kinds, members) for name, each in parts.items()}}


def _member(data: bytes, suffix: str, members: dict[str, bytes]) -> str:
    """Equal contents are stored once."""
    name = next((name for name, known in members.items() if known == data), f"{len(members)}.{suffix}")
    members[name] = data
    return name


def _built(node: Any, kinds: dict[str, type], read: Callable[[str, str], Any]) -> Any:
    if isinstance(node, list):
        return tuple(_built(each, kinds, read) for each in node)
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in ("array", "bytes"):
        return read(kind, content)
    if kind != "mapping" and kind not in kinds:
        raise _UnknownKind(f"a part of the kind {kind!r}")
    parts = {name: _built(each, kinds, read) for name, each in content.items()}
    if kind == "mapping":
        return parts
    if unknown := parts.keys() - {each.name for each in fields(kinds[kind])}:
        raise _UnknownKind(f"a {kind} with {min(unknown)!r}")
    return kinds[kind](**parts)

"""A store's datasets: immutable Parquet versions that name their parents and carry their own digest."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DamageError, DataError, UsageError, unknown
from featurestore.feedback import note
from featurestore.storage.documents import as_json, digest_of
from featurestore.storage.root import Root, checked_name

_SUFFIX = ".parquet"
_KEY = b"fstore"
_SEAL = b"fstore-digest:"
_BLANK = b"0" * 32


class Datasets:
    def __init__(self, root: Root) -> None:
        self._root = root

    def names(self) -> list[str]:
        return [name for name in self._root.names("datasets") if self.versions(name)]

    def versions(self, name: str) -> list[str]:
        files = self._root.names(f"datasets/{checked_name('dataset', name)}")
        return [file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX)]

    def heads(self, name: str) -> list[Dataset]:
        """The versions that no other has replaced: one, unless two people added at the same time."""
        versions = self.versions(name)
        parents = self._root.map(lambda version: self._parents(name, version), versions)
        return [self.read(name, version) for version in sorted(set(versions).difference(*parents))]

    def load(self, name: str | None = None) -> Dataset:
        """The dataset `NAME` or `NAME@VERSION`; by default the only one."""
        name, version = self.resolve(name)
        if version:
            return self.read(name, version)
        heads = self.heads(name)
        if len(heads) > 1 and len({_version(head, ()) for head in heads}) > 1:
            choices = "".join(f"\n  --dataset {name}@{head.version}  ({len(head):,} files)" for head in heads)
            raise DataError(
                f"{name!r} has {len(heads)} versions that were added side by side and disagree. "
                f"Settle it by running `fstore add` again, or choose one:{choices}"
            )
        return heads[0]

    def current(self, name: str | None = None) -> list[Dataset]:
        """The heads of one dataset, or the version that is named; by default all heads that can be read."""
        if name:
            name, version = self.resolve(name)
            return [self.read(name, version)] if version else self.heads(name)
        heads = []
        for each in self.names():
            try:
                heads += self.heads(each)
            except DamageError as error:
                note(str(error))
        return heads

    def resolve(self, text: str | None) -> tuple[str, str]:
        """The stored name that a text means, and the whole version if it gives the start of one."""
        names = self.names()
        if not names:
            raise UsageError(f"The store {self._root.location} has no dataset. Add one: fstore add IMAGES")
        if not text and len(names) > 1:
            raise UsageError(f"The store has several datasets. Choose with --dataset: {', '.join(names)}.")
        if not text or text in names:
            return text or names[0], ""
        name, _, start = text.rpartition("@")
        if name not in names:
            raise UsageError(unknown("dataset", name or text, names))
        versions = self.versions(name)
        if len(matches := [version for version in versions if version.startswith(start)]) != 1:
            raise UsageError(unknown(f"version of {name}", start, versions))
        return name, matches[0]

    def save(self, dataset: Dataset) -> Dataset:
        """Store a version, and return the dataset with its `version` filled in."""
        parents = tuple(sorted(set(dataset.parents)))
        dataset = replace(dataset, parents=parents, version=_version(dataset, parents))
        self._root.write(self.key(dataset.name, dataset.version), _encode(dataset))
        return dataset

    def read(self, name: str, version: str) -> Dataset:
        data, origin = self._open(name, version)
        if origin:
            columns = _read_columns(data)
            return Dataset(name, columns, origin.root, origin.options, origin.parents, version)
        raise DamageError(
            f"{self.key(name, version)} fails its digest",
            f"Sync it from another store, or add the images again after: fstore rm '{name}@{version}'",
        )

    @staticmethod
    def key(name: str, version: str) -> str:
        return f"datasets/{checked_name('dataset', name)}/{version}{_SUFFIX}"

    def _open(self, name: str, version: str) -> tuple[bytes, "_Origin | None"]:
        data = self._root.read(self.key(name, version)) or b""
        origin = _read_origin(data)
        return data, origin if origin and origin.version == version else None

    def _parents(self, name: str, version: str) -> tuple[str, ...]:
        origin = self._open(name, version)[1]
        return origin.parents if origin else ()  # if it is a head, reading it says that it is damaged


def images_of(datasets: Iterable[Dataset]) -> set[str]:
    return {image for dataset in datasets for image in dataset["hash"]}


def _version(dataset: Dataset, parents: tuple[str, ...]) -> str:
    columns = {name: values.tolist() for name, values in dataset.columns.items()}
    return digest_of(as_json({"columns": columns, "parents": parents}))[:16]


class _Origin(msgspec.Struct):
    """Kept in the file's metadata."""

    version: str
    parents: tuple[str, ...]
    root: str
    options: dict[str, str | list[str]]


def _encode(dataset: Dataset) -> bytes:
    table = pa.Table.from_arrays(list(map(text_column, dataset.columns.values())), list(dataset.columns))
    origin = _Origin(dataset.version, dataset.parents, dataset.root, dict(dataset.options))
    file = pa.BufferOutputStream()
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_KEY: as_json(origin) + b"\n" + _SEAL + _BLANK})
    return _sealed(file.getvalue().to_pybytes())


def _read_origin(data: bytes) -> _Origin | None:
    """None where the file is damaged."""
    if data != _sealed(data):
        return None
    metadata = pq.ParquetFile(pa.BufferReader(data)).metadata.metadata
    return msgspec.json.decode(metadata[_KEY].partition(b"\n")[0], type=_Origin)


def _read_columns(data: bytes) -> dict[str, Texts]:
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return {name: np.array(table[name].to_pylist(), object) for name in table.column_names}


def _sealed(data: bytes) -> bytes:
    """The file with its digest in place, which is that of the file with zeros in that place."""
    head, mark, rest = data.rpartition(_SEAL)
    tail = rest[len(_BLANK) :]
    return head + _SEAL + digest_of(head + mark + _BLANK + tail).encode() + tail


def text_column(texts: Texts) -> pa.Array:
    """What `pyarrow.array` gives, without its import of pandas."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)

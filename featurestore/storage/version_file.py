"""The Parquet file of one version of a dataset. It carries its own digest, and holds all rows or a patch."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset
from featurestore.storage.documents import as_json, digest_of
from featurestore.storage.patches import Columns, Patch, patch_between, patched

_KEY = b"fstore"
_SEAL = b"fstore-digest:"
_BLANK = b"0" * 32
_NEW = "+"


class _Origin(msgspec.Struct, omit_defaults=True):
    """Kept in the file's metadata.

    A patch has _NEW before its version and its columns' names, so that no reader can take it for a whole dataset.
    """

    version: str
    parents: tuple[str, ...]
    root: str
    options: dict[str, str | list[str]]
    base: str = ""
    patch: Patch | None = None


@dataclass(frozen=True)
class VersionFile:
    data: bytes
    origin: _Origin

    @classmethod
    def parse(cls, data: bytes) -> "VersionFile | None":
        """None where the file is damaged."""
        if data != _sealed(data):
            return None
        metadata = pq.ParquetFile(pa.BufferReader(data)).metadata.metadata
        return cls(data, msgspec.json.decode(metadata[_KEY].partition(b"\n")[0], type=_Origin))

    @classmethod
    def of(cls, dataset: Dataset, base: Sequence["VersionFile"] = ()) -> "VersionFile":
        """A patch to the last of a chain of files where that saves enough, and else all rows."""
        origin = _Origin(dataset.version, dataset.parents, dataset.root, dict(dataset.options))
        columns = dataset.columns
        if base and (patch := patch_between(columns_of(base), columns)):
            origin.version, origin.base, origin.patch = _NEW + dataset.version, base[-1].version, patch
            columns = {_NEW + name: values[patch.places] for name, values in columns.items()}
        return cls(_encode(columns, origin), origin)

    @property
    def version(self) -> str:
        return self.origin.version.removeprefix(_NEW)

    def own_columns(self) -> Columns:
        table = pq.ParquetFile(pa.BufferReader(self.data)).read(use_threads=False)
        prefix = _NEW if self.origin.patch else ""
        return {name.removeprefix(prefix): np.array(table[name].to_pylist(), object) for name in table.column_names}


def columns_of(chain: Sequence[VersionFile]) -> Columns:
    """The rows of the last file, from a whole one and the patches that follow it."""
    changes = [(file.origin.patch, file.own_columns()) for file in chain if file.origin.patch]
    return patched(chain[0].own_columns(), changes)


def _encode(columns: Columns, origin: _Origin) -> bytes:
    table = pa.Table.from_arrays(list(map(text_column, columns.values())), list(columns))
    file = pa.BufferOutputStream()
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_KEY: as_json(origin) + b"\n" + _SEAL + _BLANK})
    return _sealed(file.getvalue().to_pybytes())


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

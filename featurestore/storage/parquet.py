"""One version of a dataset as a Parquet file that carries its own digest."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset

from .documents import as_json, digest_of

_KEY = b"fstore"
_SEAL = b"fstore-digest:"
_BLANK = b"0" * 32


class Origin(msgspec.Struct):
    """Kept in the file's metadata."""

    version: str
    parents: tuple[str, ...]
    root: str
    options: dict[str, str | list[str]]


def encode(dataset: Dataset) -> bytes:
    table = pa.Table.from_arrays(list(map(text_column, dataset.columns.values())), list(dataset.columns))
    origin = Origin(dataset.version, dataset.parents, dataset.root, dict(dataset.options))
    file = pa.BufferOutputStream()
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_KEY: as_json(origin) + b"\n" + _SEAL + _BLANK})
    return _sealed(file.getvalue().to_pybytes())


def read_origin(data: bytes) -> Origin | None:
    """None where the file is damaged."""
    if data != _sealed(data):
        return None
    metadata = pq.ParquetFile(pa.BufferReader(data)).metadata.metadata
    return msgspec.json.decode(metadata[_KEY].partition(b"\n")[0], type=Origin)


def read_columns(data: bytes) -> dict[str, Texts]:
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

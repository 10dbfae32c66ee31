"""HDF5: arrays by name, at any depth."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from featurestore.errors import DataError
from featurestore.importing.readers.pieces import Piece, Stored, array_pieces


def read_hdf5(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    with h5py.File(file) as opened:
        keys: list[str] = []
        opened.visit(keys.append)
        arrays = own_arrays(opened, keys)
        names = {key: key.rpartition("/")[2] for key in arrays}
        counts = Counter(names.values())
        short = {key: key if counts[name] > 1 or key in named else name for key, name in names.items()}
        yield from array_pieces({short[key]: Stored.of(array) for key, array in arrays.items()}, named)


def own_arrays(opened: h5py.File, keys: Sequence[str]) -> dict[str, h5py.Dataset]:
    """The arrays among `keys`, without links."""
    items = {key: opened[key] for key in keys if isinstance(opened.get(key, getlink=True), h5py.HardLink)}
    return {key: self_contained(item) for key, item in items.items() if isinstance(item, h5py.Dataset) and item.shape}


def self_contained(array: h5py.Dataset) -> h5py.Dataset:
    """An array that takes its values from elsewhere could put any of the user's files in the store."""
    if not isinstance(array, h5py.Dataset) or array.external or array.is_virtual:
        raise DataError(f"{array.name} does not hold its own values. Save it as a plain array.")
    return array

"""MATLAB's `.mat`. Version 7.3 is HDF5 and is read in pieces; an older one can only be read whole."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat, whosmat

from featurestore.arrays import Array
from featurestore.errors import DataError, TooLargeError
from featurestore.importing.readers.hdf5_files import own_arrays, self_contained
from featurestore.importing.readers.pieces import Piece, Stored, array_pieces, as_cells
from featurestore.importing.titles import roles_of

MOST_BYTES = 2**31 + 2**28
"""MATLAB's own limit for a matrix in such a file, and room for the other columns."""
_ITEM_BYTES = {"single": 4, "int32": 4, "uint32": 4, "int16": 2, "uint16": 2, "int8": 1, "uint8": 1, "logical": 1}
_PLAIN = {*_ITEM_BYTES, "double", "int64", "uint64", "char", "cell"}
_CURE = "Save numbers as a full matrix and texts with cellstr(), each as a variable of its own."


def read_mat(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    if not h5py.is_hdf5(file):
        yield from array_pieces(_whole(file), named)
        return
    with h5py.File(file) as opened:
        arrays = own_arrays(opened, list(opened))
        plain = _plain({name: _class_of(array) for name, array in arrays.items()})
        yield from array_pieces({name: _turned(arrays[name]) for name in plain}, named)


def _plain(classes: dict[str, str]) -> list[str]:
    """The variables that can be read. Any other may be passed over, unless it gives the labels or the like."""
    for name in roles_of(classes).values():
        if classes[name] not in _PLAIN:
            raise DataError(f"{name} is a MATLAB {classes[name]}, which only MATLAB reads. {_CURE}")
    if not (plain := [name for name, kind in classes.items() if kind in _PLAIN]):
        raise DataError(f"No variable is a plain array. {_CURE}")
    return plain


def _whole(file: Path) -> dict[str, Stored]:
    try:
        listing = whosmat(file)
    except TypeError:  # it cannot list an object, such as a string array or a table
        raise DataError(f"{file} holds objects that only MATLAB reads. {_CURE}") from None
    if sum(prod(shape) * _ITEM_BYTES.get(kind, 8) for _, shape, kind in listing) > MOST_BYTES:
        raise TooLargeError(f"{file} holds over 2 GB, and this version is read whole. Save it with -v7.3.")
    names = _plain({name: kind for name, _, kind in listing})
    variables = loadmat(file, variable_names=names)
    return {name: Stored.of(_unwrapped(variables[name])) for name in names}


def _unwrapped(array: Array) -> Array:
    """Each cell is an array of its own, and the rows of a character matrix are padded with spaces."""
    if array.dtype == object:
        return np.array(["".join(as_cells(cell)) for cell in array.ravel()], object)
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array


def _class_of(array: h5py.Dataset) -> str:
    return as_cells([array.attrs.get("MATLAB_class", "double")])[0]


def _turned(array: h5py.Dataset) -> Stored:
    """MATLAB stores the transpose."""
    if _class_of(array) == "cell":
        return Stored((array.size,), False, lambda band: _cell_texts(array)[band])
    if _class_of(array) == "char":
        return Stored.of(np.array(_lines(array), object))
    return Stored(array.shape[::-1], array.dtype.kind in "fiub", lambda band: array[..., band].T)


def _cell_texts(cells: h5py.Dataset) -> Array:
    file = cells.file
    return np.array(["".join(_lines(self_contained(file[reference]))) for reference in cells[()].ravel()], object)


def _lines(array: h5py.Dataset) -> list[str]:
    if array.attrs.get("MATLAB_empty"):
        return []
    if _class_of(array) != "char":
        return as_cells(array[()])
    return [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in array[()].T]

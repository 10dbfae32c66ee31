"""`.npy` and `.npz`. Nothing is unpickled."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import open_memmap

from featurestore.errors import DataError
from featurestore.importing.readers.pieces import Piece, Stored, array_pieces
from featurestore.spool import require_room, scratch_folder


def read_npy(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    yield from array_pieces({"X": open_npy(file, file.name)}, ())


def read_npz(file: Path, named: Sequence[str]) -> Iterator[Piece]:
    with ZipFile(file) as archive, scratch_folder() as folder:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        require_room(sum(member.file_size for member in members), file)
        arrays = {}
        for number, member in enumerate(members):
            unpacked, name = Path(folder, str(number)), member.filename.removesuffix(".npy")
            with archive.open(member) as source, unpacked.open("wb") as target:
                shutil.copyfileobj(source, target, 2**20)
            arrays[name] = open_npy(unpacked, name)
        yield from array_pieces(arrays, named)


def open_npy(file: Path, name: str) -> Stored:
    """The file is mapped anew for each read, so that what was read before leaves the memory."""
    try:
        whole = Stored.of(open_memmap(file, "r"))
    except ValueError as error:
        if "objects" not in str(error):
            raise
        raise DataError(
            f"{name} holds pickled objects, which could run code. Save it again as plain text, with .astype(str)."
        ) from None
    return Stored(whole.shape, whole.is_numeric, lambda band: np.asarray(open_memmap(file, "r")[band]))

"""A folder of this machine. A file's key is its device, inode, size, mtime and ctime."""

import os
import struct
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from stat import S_ISREG

import numpy as np

from featurestore.arrays import Array, Mask
from featurestore.errors import DataError
from featurestore.sources.image_source import BLOCK, KEY, ImageSource, Stamps
from featurestore.sources.walk import A_STORE, SPECIAL, STORE_MARKER, Walk, is_clutter

STAMP = np.dtype([("device", "<u8"), ("inode", "<u8"), ("size", "<i8"), ("mtime", "<i8"), ("ctime", "<i8")])
_SECOND = 10**9
_FINE_TICK = _SECOND // 40
_COARSE_TICK = 2 * _SECOND


class LocalFolder(ImageSource):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._prefix = os.path.join(root, "")  # noqa: PTH118

    @classmethod
    def claims(cls, location: str) -> bool:
        return True

    def exists(self) -> bool:
        return os.path.isdir(self.root)  # noqa: PTH112

    def walk(self) -> Walk:
        root, walk = Path(self.root), Walk()
        _descend(root, "", {root, *root.parents}, walk)
        return walk

    def stamps(self, paths: Sequence[str]) -> Stamps:
        pack, packed, nothing = struct.Struct("<QQqqq").pack, [], bytes(STAMP.itemsize)
        for path in paths:
            try:
                state = os.stat(self._prefix + path)  # noqa: PTH116
                stamp = pack(state.st_dev, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
                packed.append(stamp if S_ISREG(state.st_mode) else nothing)
            except (OSError, ValueError, struct.error):
                packed.append(nothing)
        stamps = np.frombuffer(b"".join(packed), STAMP)
        return Stamps(stamps.view(KEY), stamps["size"])

    def settle(self, keys: Array) -> Mask:
        """Timestamps advance in ticks, and a second write within one leaves no trace. A short tick is waited out."""
        changed = keys.view(STAMP)["ctime"]
        quiet_from = changed + np.where(changed % _SECOND, _FINE_TICK, _COARSE_TICK)
        if (quiet_from > time.time_ns()).any():
            time.sleep(_FINE_TICK / _SECOND)
        return np.asarray((quiet_from <= time.time_ns()) & (keys.view(STAMP)["inode"] > 0))

    def blocks(self, path: str) -> Generator[bytes, None, None]:
        file = os.open(self._prefix + path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            while block := os.read(file, BLOCK):
                yield block
        finally:
            os.close(file)

    def read(self, path: str, limit: int) -> bytes | None:
        file = Path(self._prefix + path)
        return None if file.stat().st_size > limit else file.read_bytes()


def _descend(folder: Path, prefix: str, ancestors: set[Path], walk: Walk) -> None:
    """`folder` and `ancestors` are resolved paths, and `prefix` is how the root reaches the folder."""
    try:
        files, folders, others = _entries(folder)
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from error
    if prefix and STORE_MARKER in files:
        walk.left_out[A_STORE].append(prefix)
        return
    walk.paths.extend([prefix + name for name in files])
    for name in others:
        walk.left_out[SPECIAL].append(prefix + name)
    for name in sorted(folders):
        target, path = (folder / name).resolve(), f"{prefix}{name}/"
        if target in ancestors:
            walk.left_out["link to an enclosing folder"].append(path)
        else:
            _descend(target, path, ancestors | {target}, walk)


def _entries(folder: Path) -> tuple[list[str], list[str], list[str]]:
    """The names of the files, the folders and the rest."""
    files: list[str] = []
    folders: list[str] = []
    others: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if is_clutter(name):
                continue
            try:
                (files if entry.is_file() else folders if entry.is_dir() else others).append(name)
            except OSError:
                others.append(name)
    return files, folders, others

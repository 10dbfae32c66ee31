"""A zip, or a folder in one, read where it lies. A member's name is only ever looked up, never made a path."""

import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from stat import S_ISLNK
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipExtFile, ZipFile, ZipInfo

import numpy as np

from featurestore.arrays import Array, Mask
from featurestore.errors import DataError, UnopenableFileError
from featurestore.images.formats import MAX_BYTES
from featurestore.sources.image_source import BLOCK, KEY, ImageSource, Stamps
from featurestore.sources.local import LocalFolder
from featurestore.sources.walk import SPECIAL, Walk

_SUFFIX = re.compile(r"\.zip(?=[/\\]|$)", re.IGNORECASE)
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:/|(^|/)\.\.(/|$)")
_ENCRYPTED = 0x1
_AT_ONCE = 32 * BLOCK
_HEADER = struct.Struct("<26xHH")
"""What precedes a member's name and extra field, ending in their lengths."""


class ZipArchive(ImageSource):
    """The root is the zip's path, followed by any folder inside: `/data/chest.zip/train`."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._zip = _zip_in(root)
        self._inside = "".join(f"{name}/" for name in PurePath(root).relative_to(self._zip or root).parts)

    @classmethod
    def claims(cls, location: str) -> bool:
        return bool(_zip_in(location))

    @cached_property
    def _directory(self) -> "_Directory":
        return _read_directory(self._zip, LocalFolder("").stamps([self._zip]).keys.tobytes())

    def exists(self) -> bool:
        return bool(self._zip) and any(name.startswith(self._inside) for name in self._directory.members)

    def walk(self) -> Walk:
        def within(names: Sequence[str]) -> list[str]:
            return [name.removeprefix(self._inside) for name in names if name.startswith(self._inside)]

        walk = Walk.of(within(list(self._directory.members)))
        for reason, names in self._directory.refused.items():
            walk.left_out[reason] += within(names)
        walk.left_out["name leads outside the zip"] += self._directory.outside
        return walk

    def unwrapped(self) -> ImageSource:
        """A zip of one folder stands for that folder."""
        tops = {path.partition("/")[:2] for path in self.walk().paths}
        if self._inside or len(tops) != 1:
            return self
        name, slash = tops.pop()
        return ZipArchive(str(Path(self.root, name))) if slash else self

    @property
    def place(self) -> PurePath:
        """Where unpacking would put the root."""
        file = PurePath(self._zip)
        return file.parent / file.stem / self._inside.removeprefix(f"{file.stem}/")

    def stamps(self, paths: Sequence[str]) -> Stamps:
        """A member's own checksum is too short to tell it from every other, so its key is the zip's and its place."""
        key, members = self._directory.key.hex(), (self._directory.members.get(self._inside + path) for path in paths)
        return Stamps.of([(f"{key} {each.header_offset}", each.file_size) if each else None for each in members])

    def settle(self, keys: Array) -> Mask:
        return super().settle(keys) & LocalFolder("").settle(np.frombuffer(self._directory.key, KEY))

    def blocks(self, path: str) -> Generator[bytes, None, None]:
        """Each read has its own handle, where those of a `ZipFile` would queue for one."""
        if not (member := self._directory.members.get(self._inside + path)):
            raise FileNotFoundError(f"{self.root} has no {path}")
        _check_member(member)
        try:
            with open(self._zip, "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(member.header_offset)
                file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))), os.SEEK_CUR)
                yield from _unpacked(file, member)
        except (BadZipFile, EOFError, struct.error, zlib.error, OverflowError) as error:
            raise UnopenableFileError("damaged in the zip; download it again") from error


@dataclass(frozen=True)
class _Directory:
    key: bytes
    members: dict[str, ZipInfo]
    refused: dict[str, list[str]]
    """Names by the reason."""
    outside: list[str]


def _zip_in(location: str) -> str:
    """The start of a location that is a zip file; an empty text if none is."""
    starts = (location[: found.end()] for found in _SUFFIX.finditer(location))
    return next(filter(os.path.isfile, starts), "")


@lru_cache(maxsize=2)
def _read_directory(file: str, key: bytes) -> _Directory:
    """Once for each state of the file, which `key` tells."""
    directory, entries = _Directory(key, {}, defaultdict(list), []), _entries(file)
    if sum(entry.compress_size for entry in entries) > Path(file).stat().st_size:
        raise DataError(f"The members of {file} claim more bytes than it has, so it is damaged or built to explode.")
    twins = set()
    for entry in entries:
        written = entry.filename.replace("\\", "/")  # as older Windows tools write it
        name = "/".join(part for part in written.split("/") if part not in ("", "."))
        if written.endswith("/") or not name:
            continue
        if _OUTSIDE.search(written):
            directory.outside.append(written)
        elif S_ISLNK(entry.external_attr >> 16):
            directory.refused[SPECIAL].append(name)
        elif directory.members.setdefault(name, entry).CRC != entry.CRC:
            twins.add(name)
    for name in sorted(twins):
        directory.refused["different files of one name in the zip"].append(name)
        del directory.members[name]
    return directory


def _entries(file: str) -> list[ZipInfo]:
    """macOS and Linux write names in UTF-8 without saying so. If they are not, the format's own code page holds."""
    try:
        try:
            archive = ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = ZipFile(file)
    except (BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise DataError(f"Cannot read {file} as a zip: {error}. If its download broke off, fetch it again.") from error
    with archive:
        return archive.infolist()


def _unpacked(file: BinaryIO, member: ZipInfo) -> Iterator[bytes]:
    """No more than the declared size, whatever the stream would inflate to. The CRC is checked at the end."""
    if member.compress_type == ZIP_STORED or max(member.compress_size, member.file_size) > _AT_ONCE:
        with ZipExtFile(file, "r", member) as stream:
            yield from iter(lambda: stream.read(BLOCK), b"")
        return
    from imagecodecs import DeflateError, deflate_crc32, deflate_decode  # twice as fast as zlib, but cannot stream

    try:
        data = bytes(deflate_decode(file.read(member.compress_size), raw=True, out=member.file_size))
    except DeflateError as error:
        raise BadZipFile from error
    if deflate_crc32(data) != member.CRC:
        raise BadZipFile
    yield data


def _check_member(member: ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise UnopenableFileError("encrypted; unpack the zip with its password")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python inflates the others without any bound
        raise UnopenableFileError("packed by another method than deflate; unpack the zip")
    if member.file_size > MAX_BYTES:
        raise UnopenableFileError(f"inflates past the limit of {MAX_BYTES >> 20} MB")

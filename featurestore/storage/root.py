"""The door to a store's files: it checks the format and every key, and explains failures."""

import errno
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from featurestore.drafts import DRAFT_PREFIX
from featurestore.errors import AccessError, DamageError, StoreError, UsageError
from featurestore.feedback import note
from featurestore.storage.documents import MARKER, attributes, digest_of, group
from featurestore.storage.folder import Folder

FORMAT = 2
"""The newest that this fstore knows. A store keeps format 1 until it needs more."""

_BYSTANDERS = {"README.md", "lost+found", ".DS_Store"}
_PART = re.compile(r"(?!\.\.?\Z)[^/\\\x00-\x1f\x7f\ud800-\udfff]+")
_T = TypeVar("_T")
_R = TypeVar("_R")


class Files(Protocol):
    """Files under keys such as `runs/zarr.json`. Every failure is an OSError."""

    threads: int
    """How many calls are worth making at once."""

    def read(self, key: str) -> bytes | None:
        """The file's bytes, or None where there is no such file."""

    def write(self, key: str, data: bytes) -> None:
        """Put a file in place durably and all at once."""

    def create(self, key: str, data: bytes) -> bool:
        """Like `write`, but only where there is no file. Of several racing callers, one gets True."""

    def names(self, folder: str) -> list[str]:
        """The files and folders directly in a folder; the root is the empty text."""

    def walk(self, folder: str) -> dict[str, float]:
        """The key of every file below a folder, with the Unix time when it was written."""

    def delete(self, key: str) -> None:
        """Remove a file, or a folder with all below it, if there is one."""

    def discard(self, keys: Sequence[str]) -> None:
        """Remove those of some files that are there, in as few requests as can be."""


class _Stamp(msgspec.Struct):
    fstore_format: int


def checked_name(kind: str, name: str) -> str:
    """A name that is safe as one part of a key."""
    if not _is_name(name) or len(name.encode()) > 200:
        raise UsageError(
            f"{name!r} cannot name a {kind}. "
            "Choose a name of at most 200 bytes, with no slash, control character or leading dot."
        )
    return name


def _is_name(name: str) -> bool:
    return bool(_PART.fullmatch(name)) and not name.startswith(".") and name != MARKER


def _connect(location: str, cached: bool) -> Files:
    if not location.startswith("s3://"):
        return Folder(Path(location))
    from featurestore.storage.bucket import Bucket

    return Bucket(location, cached)


class Root:
    """`Files` of one store, which is created by the first write. Every failure is a StoreError."""

    def __init__(self, location: str, cached: bool = True) -> None:
        self.location = location
        self._cached = cached
        self._files: Files | None = None
        self._exists, self._may_write = False, True
        self._areas: set[str] = set()

    def read_through(self, other: "Root") -> None:
        """Use another's connection to the same store, and refuse every write."""
        self._cached, self._files, self._may_write = other._cached, other._files, False

    def require(self) -> None:
        """Fail where nothing was ever stored, which is most often a mistyped location."""
        with self._access("read", "") as files:
            if not (self._exists or self._is_store(files)):
                raise StoreError(f"There is no store at {self.location}. Check the location.")

    def read(self, key: str) -> bytes | None:
        with self._access("read", key) as files:
            return files.read(key)

    def read_checked(self, key: str, digest: str) -> bytes:
        data = self.read(key)
        if data is None or digest_of(data) != digest:
            raise DamageError(f"{key} {'is missing' if data is None else 'fails its digest'}")
        return data

    def names(self, folder: str) -> list[str]:
        """What is stored directly in a folder, in order, without its marker and temporary files."""
        with self._access("read", folder) as files:
            return sorted(filter(_is_name, files.names(folder)))

    def walk(self, folder: str) -> dict[str, float]:
        with self._access("read", folder) as files:
            return files.walk(folder)

    def write(self, key: str, data: bytes) -> None:
        with self._writing(key) as files:
            files.write(key, data)

    def create(self, key: str, data: bytes) -> bool:
        with self._writing(key) as files:
            return files.create(key, data)

    def ensure(self, key: str, data: bytes) -> bool:
        """Write a file that is the same from every writer, unless it is there. True if it was written."""
        if absent := self.read(key) != data:
            self.write(key, data)
        return absent

    def raise_format(self) -> None:
        """Have older versions of fstore refuse the store, before it gains what they would take for damage."""
        if self.ensure(MARKER, group(_Stamp(FORMAT))):
            note(f"The store {self.location} now has format {FORMAT}. Teammates who have fstore 0.1 must upgrade.")

    def delete(self, key: str) -> None:
        """Remove a file, or a folder with its marker first, so that nobody trusts what is half gone."""
        with self._access("write to", f"{key}/{MARKER}") as files:
            if files.read(f"{key}/{MARKER}") is not None:
                files.delete(f"{key}/{MARKER}")
            files.delete(key)

    def discard(self, keys: Sequence[str]) -> None:
        """Remove some files at once."""
        if keys:
            with self._access("write to", *keys) as files:
                files.discard(keys)

    def map(self, function: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        """Call a function that reads or writes on every item, several at a time."""
        if len(items) < 2:
            return [function(item) for item in items]
        with self._access("read", "") as files:
            threads = files.threads
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, items))

    @contextmanager
    def _writing(self, key: str) -> Iterator[Files]:
        with self._access("write to", key) as files:
            if not self._exists and not self._is_store(files):
                files.create(MARKER, group(_Stamp(1)))
            self._exists = True
            area, is_nested, _ = key.partition("/")
            if is_nested and area not in self._areas:
                if files.read(f"{area}/{MARKER}") != group({}):
                    files.write(f"{area}/{MARKER}", group({}))
                self._areas.add(area)
            yield files

    @contextmanager
    def _access(self, action: str, *keys: str) -> Iterator[Files]:
        for key in filter(None, keys):
            if not all(map(_PART.fullmatch, key.split("/"))):
                raise StoreError(f"{key!r} is not a place inside the store {self.location}.")
        if action != "read" and not self._may_write:
            raise AccessError(f"The store {self.location} was opened only to be read.")
        try:
            if self._files is None:
                files = _connect(self.location, self._cached)
                self._exists = self._is_store(files)
                self._files = files
            yield self._files
        except OSError as error:
            raise _explained(error, f"Cannot {action} the store {self.location}") from error

    def _is_store(self, files: Files) -> bool:
        """False for an empty place, and an error for one that holds anything else."""
        # Listing first: whoever creates a store at this moment writes its marker before all else.
        names = {name for name in files.names("") if not name.startswith(DRAFT_PREFIX)} - _BYSTANDERS
        if not names:
            return False
        stamp = attributes(files.read(MARKER) or b"", _Stamp)
        if stamp is None:
            raise StoreError(
                f"{self.location} holds other files and is not a store, or its {MARKER} is damaged. "
                "Give --store an existing store, or a new or empty place."
            )
        if stamp.fstore_format > FORMAT:
            raise StoreError(
                f"The store {self.location} has format {stamp.fstore_format}, and this fstore knows formats "
                f"up to {FORMAT}. Upgrade fstore."
            )
        return True


def _explained(error: OSError, what: str) -> StoreError:
    cause = f"{what}: {error.strerror or error}."
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return AccessError(f"{cause} Ask its owner for access, or choose another --store.")
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StoreError(f"{cause} What was stored is unharmed: free some space and run the command again.")
    if isinstance(error, NotADirectoryError):
        return StoreError(f"{cause} Give --store a folder.")
    return StoreError(cause)

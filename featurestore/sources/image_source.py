"""What every place that holds images must offer: a listing, bytes, and a key for the cache of hashes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from hashlib import blake2b
from itertools import compress, islice
from pathlib import PurePath
from typing import NamedTuple, TypeVar

import numpy as np

from featurestore.arrays import Array, Mask
from featurestore.errors import DataError
from featurestore.sources.locations import beneath
from featurestore.sources.walk import Walk

BLOCK = 2**20
KEY = np.dtype("S40")
_T = TypeVar("_T")
_R = TypeVar("_R")


class Stamps(NamedTuple):
    """For each file, a `KEY` that changes whenever its bytes do, and its size. Zeros where there is no file."""

    keys: Array
    sizes: Array

    @classmethod
    def of(cls, states: Sequence[tuple[str, int] | None]) -> "Stamps":
        """From a text that tells each file's state from all others, and its size."""
        keys = [blake2b(ascii(state).encode(), digest_size=KEY.itemsize).digest() if state else b"" for state in states]
        return cls(np.array(keys, KEY), np.array([state[1] if state else 0 for state in states], float))


class ImageSource(ABC):
    """The files under a root, by relative paths with forward slashes. Any number of threads may read at once.

    Trouble with one file is an OSError. Trouble with the whole source, such as a server that is down, is a DataError,
    so that no file is left out for it.
    """

    def __init__(self, root: str) -> None:
        """Nothing is opened yet: most commands need no images."""
        self.root = root

    def __reduce__(self) -> tuple[type["ImageSource"], tuple[str]]:
        """Only the root travels to a cluster's workers, which open it with their own keys."""
        return type(self), (self.root,)

    @classmethod
    @abstractmethod
    def claims(cls, location: str) -> bool:
        """Whether a location is of this kind."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether the root is a folder, in this source's sense."""

    @abstractmethod
    def walk(self) -> Walk:
        """All files under the root, in any order."""

    @abstractmethod
    def stamps(self, paths: Sequence[str]) -> Stamps: ...

    @abstractmethod
    def blocks(self, path: str) -> Generator[bytes, None, None]:
        """A file's bytes, in parts that fit in memory. All but the last are at least a `BLOCK` long."""

    def settle(self, keys: Array) -> Mask:
        """Which files, if read from now on, cannot change again without getting another key."""
        return np.asarray(keys != b"")

    def read(self, path: str, limit: int) -> bytes | None:
        """A whole file; None if it is longer than the limit."""
        parts = []
        with closing(self.blocks(path)) as blocks:
            for block in blocks:
                if (limit := limit - len(block)) < 0:
                    return None
                parts.append(block)
        return b"".join(parts)

    def readers(self, file_size: float) -> int:
        """How many threads should hash files of this size."""
        # Threads gain only where hashing, which frees the interpreter's lock, outweighs the fight for that lock.
        return 8 if file_size > 2**15 else 1

    def map(self, read: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        """`map`, for a function that reads a file. A source that is slow to answer overlaps the calls."""
        return map(read, items)

    def unwrapped(self) -> "ImageSource":
        """The source that a user means who names this one."""
        return self

    @property
    def place(self) -> PurePath:
        """The names of the root and of the folders above it, which may tell a dataset's name or split."""
        return PurePath(self.root)

    def is_at_hand(self) -> bool:
        with suppress(DataError):
            return self.exists()
        return False

    def present(self, paths: Sequence[str]) -> set[str]:
        """Those of the files that are at hand."""
        return set(compress(paths, self.stamps(paths).keys)) if self.is_at_hand() else set()


@dataclass(frozen=True)
class SourceFile:
    source: ImageSource
    path: str

    def __str__(self) -> str:
        return beneath(self.source.root, self.path)

    @property
    def place(self) -> PurePath:
        return self.source.place / self.path

    @property
    def name(self) -> str:
        return self.place.name

    def exists(self) -> bool:
        return bool(self.source.stamps([self.path]).keys[0])

    def read(self, limit: int) -> bytes | None:
        return self.source.read(self.path, limit)

    def head(self, count: int = 1) -> bytes:
        """The first blocks, or all if there are no more."""
        with closing(self.source.blocks(self.path)) as blocks:
            return b"".join(islice(blocks, count))

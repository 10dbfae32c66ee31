"""The objects under `s3://bucket/prefix`. A file's key is its address, its ETag and its size."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from featurestore.errors import DataError, UnopenableFileError
from featurestore.s3 import connect_to, endpoint, translated
from featurestore.sources.image_source import BLOCK, ImageSource, Stamps
from featurestore.sources.locations import S3
from featurestore.sources.walk import Walk

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

_REQUESTS, _AHEAD = 16, 8
_T = TypeVar("_T")
_R = TypeVar("_R")


class S3Prefix(ImageSource):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._listed: dict[str, ObjectMeta] = {}

    @classmethod
    def claims(cls, location: str) -> bool:
        return location.startswith(S3)

    @cached_property
    def _s3(self) -> "S3Store":
        try:
            return connect_to(self.root)
        except OSError as error:
            raise self._failure(error) from None

    def exists(self) -> bool:
        with self._asking():
            return any(file["path"] for file in next(iter(self._s3.list(chunk_size=2)), []))

    def walk(self) -> Walk:
        with self._asking():
            self._listed = {file["path"]: file for file in self._s3.list().collect()}
        # Consoles mark a folder with an empty object, whose closing slash the client drops.
        folders = {path[:end] for path in self._listed for end, letter in enumerate(path) if letter == "/"} | {""}
        return Walk.of(path for path, file in self._listed.items() if file["size"] or path not in folders)

    def stamps(self, paths: Sequence[str]) -> Stamps:
        """After a walk no request is needed. Without one, only the files that are named are asked for."""
        unlisted = [path for path in paths if path not in self._listed]
        with ThreadPoolExecutor(_REQUESTS) as pool:
            found = zip(unlisted, pool.map(self._ask_for, unlisted), strict=True)
            self._listed |= {path: file for path, file in found if file}
        address = f"{endpoint()} {self.root}"
        return Stamps.of([_state(f"{address}/{path}", self._listed.get(path)) for path in paths])

    def blocks(self, path: str) -> Generator[bytes, None, None]:
        with self._asking(for_file=True):
            response = self._s3.get(path)
            if path in self._listed and _state(path, self._listed[path]) != _state(path, response.meta):
                raise UnopenableFileError("changed while it was being read")
            for chunk in response.stream(min_chunk_size=BLOCK):
                yield bytes(chunk)

    def readers(self, file_size: float) -> int:
        return _REQUESTS

    def map(self, read: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        """Only a few calls ahead of the caller, as each result may be a large picture."""
        with ThreadPoolExecutor(_AHEAD) as pool:
            calls = (pool.submit(read, item) for item in items)
            running = deque(islice(calls, _AHEAD - 1))
            while running:
                running.extend(islice(calls, 1))
                yield running.popleft().result()

    def _ask_for(self, path: str) -> "ObjectMeta | None":
        try:
            with self._asking(for_file=True):
                return self._s3.head(path)
        except FileNotFoundError:
            return None

    @contextmanager
    def _asking(self, *, for_file: bool = False) -> Iterator[None]:
        """Only a missing object is one file's trouble. Keys that expire must not thin out a dataset."""
        try:
            with translated():
                yield
        except OSError as error:
            if for_file and isinstance(error, FileNotFoundError | UnopenableFileError):
                raise
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> DataError:
        return DataError(f"Cannot read {self.root}: {error.strerror or error}.")


def _state(address: str, file: "ObjectMeta | None") -> tuple[str, int] | None:
    if file is None:
        return None
    tag = (file["e_tag"] or str(file["last_modified"])).strip('"')
    return f"{address} {tag}", file["size"]

"""A store in an S3 bucket, with a per-user cache of what was downloaded."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from google_crc32c import value as crc32c
from obstore import exceptions

from featurestore.drafts import replacing
from featurestore.machine import cache_folder
from featurestore.s3 import connect_to, endpoint, translated
from featurestore.storage.documents import digest_of


class Bucket:
    """`Files` under `s3://bucket/prefix`, reached as the AWS_ variables say."""

    threads = 16

    def __init__(self, location: str, cached: bool) -> None:
        self._s3 = connect_to(location)
        self._cache = _Cache(f"{endpoint()} {location}") if cached else None

    def read(self, key: str) -> bytes | None:
        """The server is always asked, so the cache can hide neither a removal nor a change."""
        tag, cached = self._cache.get(key) if self._cache else ("", b"")
        with translated():
            try:
                response = self._s3.get(key, options={"if_none_match": tag} if tag else {})
            except exceptions.NotModifiedError:
                return cached
            except FileNotFoundError:
                return None
            tag, data = response.meta["e_tag"] or "", response.bytes().to_bytes()
        if self._cache:
            self._cache.put(key, tag, data)
        return data

    def write(self, key: str, data: bytes) -> None:
        with translated():
            self._s3.put(key, data, use_multipart=False)

    def create(self, key: str, data: bytes) -> bool:
        with translated(), suppress(exceptions.AlreadyExistsError):
            self._s3.put(key, data, mode="create", use_multipart=False)
            return True
        return False

    def names(self, folder: str) -> list[str]:
        with translated():
            listing = self._s3.list_with_delimiter(folder or None)
        keys = [*listing["common_prefixes"], *(file["path"] for file in listing["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != folder]

    def walk(self, folder: str) -> dict[str, float]:
        with translated():
            return {file["path"]: file["last_modified"].timestamp() for file in self._s3.list(folder).collect()}

    def delete(self, key: str) -> None:
        self.discard(list(self.walk(key)) or [key])

    def discard(self, keys: Sequence[str]) -> None:
        with translated():
            self._s3.delete(keys)


class _Cache:
    """A file per object: a checksum, the object's ETag, a newline and its bytes."""

    def __init__(self, store: str) -> None:
        self._folder = cache_folder("s3") / digest_of(store.encode())[:16]
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def get(self, key: str) -> tuple[str, bytes]:
        with suppress(OSError), self._path(key).open("rb") as file:
            checksum, entry = file.read(4), file.read()
            if checksum == _checksum(entry):
                tag, _, data = entry.partition(b"\n")
                return tag.decode(), data
        return "", b""

    def put(self, key: str, tag: str, data: bytes) -> None:
        entry = b"%s\n%s" % (tag.encode(), data)
        with suppress(OSError), replacing(self._path(key)) as draft:  # a full cache costs only a download
            draft.write_bytes(_checksum(entry) + entry)

    def _path(self, key: str) -> Path:
        return self._folder / digest_of(key.encode())


def _checksum(entry: bytes) -> bytes:
    return int(crc32c(entry)).to_bytes(4, "little")

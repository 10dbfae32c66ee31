"""A store in an S3 bucket, with a per-user cache of what was downloaded."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from google_crc32c import value as crc32c
from obstore import exceptions
from obstore.store import S3Store

from featurestore.drafts import replacing
from featurestore.machine import cache_folder
from featurestore.storage.documents import digest_of


class Bucket:
    """`Files` under `s3://bucket/prefix`, reached as the AWS_ variables say."""

    threads = 16

    def __init__(self, location: str, cached: bool) -> None:
        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        endpoint = _endpoint()
        with _translated():
            self._s3 = S3Store(
                bucket,
                prefix=prefix or None,
                client_options={"allow_http": endpoint.startswith("http://"), "timeout": "5min"},
                retry_config={"max_retries": 5},
            )
        self._cache = _Cache(f"{endpoint} {location}") if cached else None

    def read(self, key: str) -> bytes | None:
        """The server is always asked, so the cache can hide neither a removal nor a change."""
        tag, cached = self._cache.get(key) if self._cache else ("", b"")
        with _translated():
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
        with _translated():
            self._s3.put(key, data, use_multipart=False)

    def create(self, key: str, data: bytes) -> bool:
        with _translated(), suppress(exceptions.AlreadyExistsError):
            self._s3.put(key, data, mode="create", use_multipart=False)
            return True
        return False

    def names(self, folder: str) -> list[str]:
        with _translated():
            listing = self._s3.list_with_delimiter(folder or None)
        keys = [*listing["common_prefixes"], *(file["path"] for file in listing["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != folder]

    def walk(self, folder: str) -> dict[str, float]:
        with _translated():
            return {file["path"]: file["last_modified"].timestamp() for file in self._s3.list(folder).collect()}

    def delete(self, key: str) -> None:
        keys = list(self.walk(key)) or [key]
        with _translated():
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


def _endpoint() -> str:
    for variable in "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT":
        if (endpoint := os.environ.get(variable)) is not None:
            if not re.fullmatch(r"https?://[\w.\-:\[\]/]+", endpoint, re.ASCII):
                raise OSError(f"{variable} must look like https://host:port, with no user or password")
            return endpoint
    return ""


@contextmanager
def _translated() -> Iterator[None]:
    """Only the status and code of a server's answer are passed on, as its text may repeat a key or token."""
    try:
        yield
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise _as_os_error(str(error)) from None


def _as_os_error(text: str) -> OSError:
    status = found[1] if (found := re.search(r"status code: (\d+)", text)) else ""
    code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else f"status {status}"
    if code == "NoSuchBucket":
        return OSError("there is no such bucket. Create it, or check its name and AWS_ENDPOINT_URL")
    if status in ("401", "403"):
        keys = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        return PermissionError(errno.EACCES, f"access was refused ({code}) with the keys in {keys}")
    if status == "507":
        return OSError(errno.ENOSPC, "the server is full")
    cause = f"the server answered {code}" if status else "no server gave a usable answer"
    return OSError(f"{cause}. Check the location, AWS_ENDPOINT_URL, AWS_REGION and your AWS keys")

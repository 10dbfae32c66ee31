"""The connection to an S3 server, for a store or for images."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from featurestore.errors import FstoreError

if TYPE_CHECKING:
    from obstore.store import S3Store


def connect_to(location: str) -> "S3Store":
    """A client for `s3://bucket/prefix`, which is reached as the AWS_ variables say."""
    from obstore.store import S3Store

    bucket, _, prefix = location.removeprefix("s3://").partition("/")
    allow_http = endpoint().startswith("http://")
    with translated():
        return S3Store(
            bucket,
            prefix=prefix or None,
            client_options={"allow_http": allow_http, "timeout": "5min"},
            retry_config={"max_retries": 5},
        )


def endpoint() -> str:
    for variable in "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT":
        if (address := os.environ.get(variable)) is not None:
            if not re.fullmatch(r"https?://[\w.\-:\[\]/]+", address, re.ASCII):
                raise OSError(f"{variable} must look like https://host:port, with no user or password")
            return address
    return ""


@contextmanager
def translated() -> Iterator[None]:
    """Only the status and code of a server's answer are passed on, as its text may repeat a key or token."""
    from obstore.exceptions import BaseError

    try:
        yield
    except FstoreError:
        raise
    except (BaseError, OSError, ValueError) as error:
        raise _as_os_error(error) from None


def _as_os_error(error: Exception) -> OSError:
    text = str(error)
    status = found[1] if (found := re.search(r"status code: (\d+)", text)) else ""
    code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else f"status {status}"
    if code == "NoSuchBucket":
        return OSError("there is no such bucket. Create it, or check its name and AWS_ENDPOINT_URL")
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "the server has nothing there. Check the location and AWS_ENDPOINT_URL")
    if status in ("401", "403"):
        keys = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        return PermissionError(errno.EACCES, f"access was refused ({code}) with the keys in {keys}")
    if not status and "invalid path" in text.lower():
        return OSError("a key there has an empty name, a name of dots or a control character. Rename or remove it")
    if status == "507":
        return OSError(errno.ENOSPC, "the server is full")
    cause = f"the server answered {code}" if status else "no server gave a usable answer"
    return OSError(f"{cause}. Check the location, AWS_ENDPOINT_URL, AWS_REGION and your AWS keys")

"""The store: everything that the two stages and a team share."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.errors import UsageError

from .failures import Failures
from .features import Features
from .records import Records
from .root import Root
from .runs import Runs

if TYPE_CHECKING:
    from .claims import Claims
    from .datasets import Datasets


class Store:
    """A folder or `s3://bucket/prefix`, made by the first write. By default FSTORE_STORE, else `./store`."""

    def __init__(self, location: str | Path | None = None, *, cached: bool = True) -> None:
        self.location = _absolute(str(location or os.environ.get("FSTORE_STORE") or "store"))
        self.root = Root(self.location, cached)
        self.features = Features(self.root)
        self.failures = Failures(self.root)
        self.models = Records(self.root, "model")

    @cached_property
    def datasets(self) -> "Datasets":
        from .datasets import Datasets

        return Datasets(self.root)

    @cached_property
    def claims(self) -> "Claims":
        from .claims import Claims

        return Claims(self.root)

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.root)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def _repr_html_(self) -> str:
        from .listing import ls

        return ls(self)._repr_html_()


def _absolute(location: str) -> str:
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return str(Path(location).expanduser().resolve())
    # The location is not echoed, as it may hold a password.
    if scheme != "s3" or not (bucket := rest.partition("/")[0]) or {"@", ":"} & set(bucket) or "?" in rest:
        raise UsageError(
            "A store is a folder or s3://bucket/prefix. "
            "Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
        )
    return location.rstrip("/")

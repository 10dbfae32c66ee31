"""The store: everything that the two stages and a team share."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from featurestore.errors import UsageError
from featurestore.storage.features import Features
from featurestore.storage.records import Records, Runs
from featurestore.storage.root import Root, checked_name

if TYPE_CHECKING:
    from featurestore.storage.claims import Claims
    from featurestore.storage.searches import Searches
    from featurestore.storage.versions import Datasets


class Failures:
    """Why some files gave no picture.

    A failure explains a missing row and no more: an image that was extracted later keeps its entry.
    """

    def __init__(self, root: Root) -> None:
        self._root = root

    def record(self, reasons: Mapping[str, str]) -> None:
        """What follows a reason's colon stays out: a codec's own words may quote the file, patient's name and all."""
        for image, reason in reasons.items():
            cause = reason.partition(": ")[0]
            self._root.ensure(f"failures/{checked_name('hash', image)}", cause.encode(errors="replace"))

    def load(self) -> dict[str, str]:
        """The reason for each hash."""
        images = self._root.names("failures")
        reasons = self._root.map(self._root.read, [f"failures/{image}" for image in images])
        found = zip(images, reasons, strict=True)
        return {image: reason.decode(errors="replace") for image, reason in found if reason is not None}


class Store:
    """Where features, datasets, trained networks and runs are kept. Nothing is created until the first write.

    Every function that takes a store takes its location too. Keep a `Store` to reuse one connection to S3.

    Parameters
    ----------
    location
        A folder or `s3://bucket/prefix`; by default the variable FSTORE_STORE, or else `./store`.
    cached
        Whether to keep what is downloaded from S3 in this user's cache.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.Store("store").datasets.names()
    ['xrays']
    """

    def __init__(self, location: str | Path | None = None, *, cached: bool = True) -> None:
        self.location = _absolute(str(location or os.environ.get("FSTORE_STORE") or "store"))
        self.root = Root(self.location, cached)
        self.features = Features(self.root)
        self.failures = Failures(self.root)
        self.models = Records(self.root, "model")

    @classmethod
    def of(cls, store: "StoreLike") -> "Store":
        """The store itself, or the one at a location."""
        return store if isinstance(store, Store) else cls(store)

    def for_reading(self) -> "Store":
        """The same store, as one who may only read it sees it. What would be kept in it goes to this user's cache."""
        reader = Store(self.location)
        reader.root.read_through(self.root)
        return reader

    @cached_property
    def datasets(self) -> "Datasets":
        from featurestore.storage.versions import Datasets

        return Datasets(self.root)

    @cached_property
    def claims(self) -> "Claims":
        from featurestore.storage.claims import Claims

        return Claims(self.root)

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.root)

    @cached_property
    def searches(self) -> "Searches":
        from featurestore.storage.searches import Searches

        return Searches(self.root)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"


StoreLike: TypeAlias = Store | str | Path
"""What every public function takes as its store."""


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

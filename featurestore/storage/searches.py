"""Finished searches for copies, kept under `links/` so that a team pays for each once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

import numpy as np

from featurestore.arrays import Array, Indices, Mask
from featurestore.errors import AccessError, DamageError, UsageError
from featurestore.feedback import note
from featurestore.machine import cache_folder
from featurestore.storage.documents import digest_of
from featurestore.storage.hashes import Packed, unpacked
from featurestore.storage.records import Record, Records
from featurestore.storage.root import Root

_RULE = "1"
"""Raised whenever the search changes, so that no older answer is taken for its own."""
_FILE = "links.npz"


@dataclass(frozen=True, eq=False)
class Search:
    """What was found among n distinct images, in the order of their hashes. It names no dataset."""

    hashes: Packed
    sketched: Mask
    """Which images had a sketch. The others were compared by the survey alone."""
    blank: Mask
    crowded: Mask
    groups: Indices
    """Each image's first copy."""
    pairs: Array
    """The images that were compared, and how alike they are: what a later search starts from."""

    @classmethod
    def of(cls, record: Record) -> "Search":
        return cls(**np.load(BytesIO(record.read(_FILE))))


class Searches:
    def __init__(self, root: Root) -> None:
        self.shared = Records(root, "link")
        home = cache_folder("links") / digest_of(root.location.encode(errors="replace"))[:16]
        self._private = Records(Root(str(home)), "link")
        """In this user's cache, for a store that they may only read."""

    def load(self, hashes: Packed, sketched: Mask) -> Search | None:
        """The search of just these images, if a sound one is kept."""
        return _sound(self.shared, id := _id(hashes, sketched)) or _sound(self._private, id)

    def all(self) -> Iterator[Search]:
        for home in self.shared, self._private:
            yield from filter(None, (_sound(home, id) for id in home.ids(f"{_RULE}-")))

    def ids(self, images: set[str] | None) -> list[str]:
        """The store's searches; with `images`, the sound ones that tell of no other image."""
        if images is None:
            return self.shared.ids()
        found = ((id, _sound(self.shared, id)) for id in self.shared.ids())
        return [id for id, search in found if search and images.issuperset(unpacked(search.hashes))]

    def save(self, search: Search) -> Search:
        """Returns the search that every reader will see, which is another's if they finished first."""
        try:
            return _keep(self.shared, search)
        except AccessError:
            return _keep(self._private, search)


def _id(hashes: Packed, sketched: Mask) -> str:
    return f"{_RULE}-{digest_of(hashes.tobytes() + sketched.tobytes())}"


def _sound(home: Records, id: str) -> Search | None:
    with suppress(UsageError, DamageError):
        return Search.of(home.load(id))
    return None


def _keep(home: Records, search: Search) -> Search:
    id, packed = _id(search.hashes, search.sketched), BytesIO()
    np.savez(packed, **vars(search))
    try:
        return Search.of(home.save(id, {}, {_FILE: packed.getvalue()}))
    except DamageError as error:
        home.root.delete(home.key(id))
        note(f"Searched for copies again, because {error.problem}.")
        return Search.of(home.save(id, {}, {_FILE: packed.getvalue()}))

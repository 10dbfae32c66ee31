"""The files that a source lists, and those that are left out before any is read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

A_STORE, STORE_MARKER = "a feature store", "zarr.json"
SPECIAL = "broken link or special file"
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "$recycle.bin"}


@dataclass(frozen=True)
class Walk:
    paths: list[str] = field(default_factory=list)
    """Relative to the root, with forward slashes."""
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Paths by the reason. A folder's ends in a slash."""

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Walk":
        """What a walk through folders would find of these paths."""
        walk = cls([path for path in paths if not any(map(is_clutter, path.split("/")))])
        marked = (path.removesuffix(STORE_MARKER) for path in walk.paths if path.endswith(f"/{STORE_MARKER}"))
        stores: tuple[str, ...] = ()
        for folder in sorted(marked):
            stores += () if folder.startswith(stores) else (folder,)
        walk.paths[:] = [path for path in walk.paths if not path.startswith(stores)]
        walk.left_out[A_STORE] += stores
        return walk

    def drop(self, paths: Sequence[str], reason: str) -> None:
        if dropped := set(paths):
            self.left_out[reason] += paths
            self.paths[:] = [path for path in self.paths if path not in dropped]


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that a system leaves beside its user's."""
    return name.startswith(".") or name.lower() in _CLUTTER

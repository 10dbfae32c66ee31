"""How one version of a dataset differs from the one before."""

import numpy as np

from .dataset import Dataset


def has_same_rows(old: Dataset, new: Dataset) -> bool:
    names = old.columns.keys()
    return names == new.columns.keys() and all(np.array_equal(old[name], new[name]) for name in names)


def changes_between(old: Dataset, new: Dataset) -> dict[str, list[str]]:
    """The paths that were added, moved, removed or edited, or that have a new label or other value."""
    (was, gone), (now, come) = _part(old, new), _part(new, old)
    gone_hashes, come_hashes = set(gone["hash"]), set(come["hash"])
    moved = np.array([digest in gone_hashes for digest in come["hash"]], bool)
    removed = np.array([digest not in come_hashes for digest in gone["hash"]], bool)
    changes = {"added": come["path"][~moved], "moved": come["path"][moved], "removed": gone["path"][removed]}
    for column in dict.fromkeys([*new.columns, *old.columns]):
        differs = was.columns.get(column, "") != now.columns.get(column, "")
        changes["edited" if column == "hash" else f"new {column}"] = now["path"][differs]
    return {kind: paths.tolist() for kind, paths in changes.items() if len(paths)}


def _part(dataset: Dataset, other: Dataset) -> tuple[Dataset, Dataset]:
    """The rows whose path the other has too, and the rest."""
    paths = set(other["path"])
    shared = np.array([path in paths for path in dataset["path"]], bool)
    return dataset.take(shared), dataset.take(~shared)

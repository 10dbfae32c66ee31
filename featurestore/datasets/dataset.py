"""One version of a dataset, with a row per file, and how it differs from another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from featurestore.arrays import Indices, Mask, Texts
from featurestore.errors import UsageError, unknown

CORE_COLUMNS = ("hash", "path", "label", "group", "split")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Columns of text, in path order, where an empty text means that the row has no value.

    hash: the SHA-256 of the file. path: relative to the root, with forward slashes. label: the class.
    group: the smallest hash among the patient's own images. split: `train`, `val` or `test`.
    Any other column is one that the user asked to keep.
    """

    name: str
    columns: Mapping[str, Texts]
    root: str = ""
    """The source that the images were in when they were added: a hint, no part of the version."""
    options: Mapping[str, str | list[str]] = field(default_factory=dict)
    """The labelling options that `add` remembers."""
    parents: tuple[str, ...] = ()
    version: str = ""
    """Empty until the store has saved it."""

    def __len__(self) -> int:
        return len(self["hash"])

    def __getitem__(self, column: str) -> Texts:
        if column not in self.columns:
            cure = "Keep a column with: fstore add IMAGES --keep-column NAME"
            raise UsageError(f"{unknown('column', column, self.columns)}\n{cure}")
        return self.columns[column]

    def labelled(self, labels: Texts) -> "Dataset":
        return replace(self, columns={**self.columns, "label": labels})

    def take(self, rows: Indices | Mask) -> "Dataset":
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})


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


def stacked(parts: Sequence[Dataset], column: str) -> Texts:
    """One column of several datasets, end to end."""
    return np.concatenate([part[column] for part in parts])

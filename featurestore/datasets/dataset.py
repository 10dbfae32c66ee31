"""One version of a dataset: a row per file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from featurestore.arrays import Indices, Mask, Texts
from featurestore.errors import UsageError, unknown

CORE_COLUMNS = ("hash", "path", "label", "group", "split")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Columns of text, in path order, where an empty text means that the row has no value.

    hash: the SHA-256 of the file. path: relative to the root, with forward slashes. label: the class.
    group: the smallest hash among the patient's images. split: `train`, `val` or `test`.
    Any other column is one that the user asked to keep.
    """

    name: str
    columns: Mapping[str, Texts]
    root: str = ""
    """Where the images were when they were added: a hint, no part of the version."""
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

    def take(self, rows: Indices | Mask) -> "Dataset":
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})

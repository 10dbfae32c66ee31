"""`export`: a dataset's features as one matrix, for other libraries or in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from featurestore.arrays import Indices, Matrix, Texts, Vector
from featurestore.cohorts.choosing import choose
from featurestore.cohorts.cohort import readable
from featurestore.cohorts.copies.known import copy_column
from featurestore.cohorts.models import ALL
from featurestore.cohorts.outdated import outdated_notes
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, MissingFeaturesError
from featurestore.evaluation.sources import find
from featurestore.exporting.lazy_matrix import LazyMatrix
from featurestore.exporting.writers import WRITERS, Contents
from featurestore.expressions import group_names, parse_sum
from featurestore.feedback import note
from featurestore.reporting.outputs import suffix_of, writing
from featurestore.requests import Several
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table


@dataclass(frozen=True, eq=False, repr=False)
class Exported(Summarised):
    """One row per readable file, in path order. An item is a row's vector and the place of its label in `classes`."""

    rows: Dataset
    """Columns such as `rows["label"]` and `rows["path"]`."""
    widths: dict[str, int]
    """Each feature group's columns, in order."""
    classes: list[str]
    """The labels of the whole dataset, so that a class has one number whichever rows are chosen."""
    _matrix: LazyMatrix

    @property
    def X(self) -> Matrix:
        """The whole matrix, which is read on first use and then kept."""
        return self._matrix.whole

    @cached_property
    def y(self) -> Indices:
        """Each row's place in `classes`, or -1 where it has no label."""
        places = {label: place for place, label in enumerate(self.classes)}
        return np.array([places.get(label, -1) for label in self.rows["label"]])

    def summary(self) -> list[Table | str]:
        title = f"{self.rows.name}: {len(self):,} rows of {sum(self.widths.values()):,} columns"
        return [Table(title, ("features", "columns"), list(self.widths.items()))]

    def to_json(self) -> dict[str, Any]:
        return {
            "dataset": self.rows.name,
            "rows": len(self),
            "columns": sum(self.widths.values()),
            "features": self.widths,
        }

    def to_numpy(self) -> Matrix:
        return self.X

    def to_arrow(self) -> pa.Table:
        return Contents(self._matrix, self._titles(), self._texts()).table(slice(None), self.X)

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_dask(self) -> Any:
        """A lazy array in blocks of rows, which a cluster can compute too."""
        return self._matrix.to_dask()

    def to_xarray(self) -> Any:
        """A lazy `DataArray` of `image` by `feature`, with the rows' columns as coordinates, if xarray is installed."""
        import xarray

        dimensions = [f"{name}_" if name in self.rows.columns else name for name in ("image", "feature")]
        coordinates: dict[str, Any] = {name: (dimensions[0], cells) for name, cells in self._texts().items()}
        coordinates |= dict(zip(dimensions, (self.rows["path"], self._titles()), strict=True))
        return xarray.DataArray(self.to_dask(), coordinates, dimensions, "+".join(self.widths))

    def save(self, path: str | Path) -> None:
        """Write the file that the extension asks for. It also tells of the near-copies, which no vector would show."""
        write = WRITERS[suffix_of(path, WRITERS)]
        with writing(path) as draft:
            write(Contents(self._matrix, self._titles(), self._texts() | self._copies()), draft)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Vector, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Vector, int]]:
        places = np.array([range(len(self))[index] for index in indices], np.intp)
        return list(zip(self._matrix.take(places), self.y[places].tolist(), strict=True))

    def _titles(self) -> list[str]:
        return [f"{group}.{column}" for group, width in self.widths.items() for column in range(width)]

    def _texts(self) -> dict[str, Texts]:
        return {name: self.rows[name] for name in ("path", "hash", "label", "group", "split", *self.rows.columns)}

    def _copies(self) -> dict[str, Texts]:
        from featurestore.cohorts.copies.finding import find_copies

        try:
            found = find_copies(self._matrix.store, [self.rows])
            return copy_column(found.search, self.rows["hash"], found.groups)
        except MissingFeaturesError as error:
            note(f"The file does not say which images are near-copies. {error}")
            return {}


def export(
    store: StoreLike, features: str, out: str | Path | None = None, dataset: str | None = None, *, where: Several = ()
) -> Exported:
    """Read a dataset's features as one matrix, with a row for each readable file in path order.

    No vector is read until it is asked for, and each is then checked against its digest.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    features
        Stored feature groups, where `+` concatenates: `"resnet50+lbp"`.
    out
        A file to write as well: `.npz`, `.parquet`, `.csv`, `.h5` or `.mat`.
    dataset
        `NAME` or `NAME@VERSION`, which is needed where the store has several datasets.
    where
        Conditions that choose rows, such as `"split=train"` or `"label!=todo"`.

    Returns
    -------
    Exported
        The matrix `X`, and its `rows` with their paths, labels, patients and kept columns. It converts with
        `to_pandas()`, `to_dask()` and `to_xarray()`, and a torch `DataLoader` takes it as it is.

    Examples
    --------
    >>> import featurestore as fs
    >>> features = fs.export("store", "lbp")
    >>> features.X.shape, features.rows["label"].shape
    ((40, 243), (40,))
    >>> fs.export("store", "lbp", where="label=covid").to_dask().mean(axis=0).compute().shape
    (243,)
    """
    store = Store.of(store)
    if out is not None:
        suffix_of(out, WRITERS)
    terms, notes, specs = parse_sum(features), list[str](), store.features.specs()
    whole = with_folder_patients(store.datasets.load(dataset))
    rows = readable(store, choose([whole], where)[0], notes)
    if not len(rows):
        raise DataError(f"{rows.name!r} has no readable image among the chosen rows. Loosen --where.")
    sources = [source.of_network(ALL, specs) for source in find(store, terms, rows)]
    for source in sources:
        source.require(store, rows)
    fitted = [
        f"{s.spec.name} was trained on these labels: do not cross-validate on it." for s in sources if s.spec.model
    ]
    for text in notes + fitted + outdated_notes(store, [rows], (spec for source in sources for spec in source.specs)):
        note(text)
    widths = {name: source.width(store, rows) for name, source in zip(group_names(terms), sources, strict=True)}
    matrix = LazyMatrix(store, sources, rows, list(widths.values()))
    exported = Exported(rows, widths, sorted(set(whole["label"]) - {""}), matrix)
    if out is not None:
        exported.save(out)
    return exported

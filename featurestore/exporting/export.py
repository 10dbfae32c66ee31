"""`export`: a dataset's features as one matrix, in memory or in a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from featurestore.arrays import Matrix
from featurestore.cohorts.cohort import readable
from featurestore.cohorts.models import ALL
from featurestore.cohorts.outdated import outdated_notes
from featurestore.datasets.dataset import Dataset
from featurestore.errors import UsageError
from featurestore.evaluation.sources import find
from featurestore.expressions import group_names, parse_sum
from featurestore.feedback import note
from featurestore.learning.statistics import side_by_side
from featurestore.reporting.outputs import ROW_FORMATS, suffix_of, write_rows, writing
from featurestore.storage.store import Store, StoreLike
from featurestore.storage.versions import text_column
from featurestore.tables import Summarised, Table

FORMATS = (".npz", ".mat", *ROW_FORMATS)
_LARGEST_MAT, _BAND = 2**31 - 1024, 256


@dataclass(frozen=True, eq=False, repr=False)
class Exported(Summarised):
    """One row per readable file, in path order."""

    X: Matrix
    rows: Dataset
    """Columns such as `rows["label"]` and `rows["path"]`."""
    widths: dict[str, int]
    """Each feature group's columns, in order."""

    def summary(self) -> list[Table | str]:
        title = f"{self.rows.name}: {len(self.X):,} rows of {self.X.shape[1]:,} columns"
        return [Table(title, ("features", "columns"), list(self.widths.items()))]

    def to_json(self) -> dict[str, Any]:
        return {
            "dataset": self.rows.name,
            "rows": len(self.X),
            "columns": self.X.shape[1],
            "features": self.widths,
        }

    def to_numpy(self) -> Matrix:
        return self.X

    def to_arrow(self) -> pa.Table:
        columns = np.empty(self.X.shape[::-1], np.float32)
        for start in range(0, len(self.X), _BAND):  # a transposition is fast only within the cache
            columns[:, start : start + _BAND] = self.X[start : start + _BAND].T
        numbers = [pa.Array.from_buffers(pa.float32(), len(each), [None, pa.py_buffer(each)]) for each in columns]
        names = [f"{group}.{column}" for group, width in self.widths.items() for column in range(width)]
        texts = self._texts()
        return pa.Table.from_arrays([*map(text_column, texts.values()), *numbers], [*texts, *names])

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def save(self, path: str | Path) -> None:
        kind = suffix_of(path, FORMATS)
        if kind in ROW_FORMATS:
            return write_rows(self.to_arrow(), path)
        if kind == ".mat" and self.X.nbytes > _LARGEST_MAT:
            raise UsageError("A .mat file holds a matrix of 2 GB at most. Export to .parquet, which MATLAB reads too.")
        with writing(path) as draft:
            if kind == ".npz":
                np.savez(draft, X=self.X, **{name: values.astype(str) for name, values in self._texts().items()})
            else:
                from scipy.io import savemat

                savemat(draft, {"X": self.X, **self._texts()}, oned_as="column")
        return None

    def _texts(self) -> dict[str, Any]:
        return {name: self.rows[name] for name in ("path", "hash", "label", "group", "split")}


def export(store: StoreLike, features: str, out: str | Path | None = None, dataset: str | None = None) -> Exported:
    """Read a dataset's features as one matrix, with a row for each readable file in path order.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    features
        Stored feature groups, where `+` concatenates: `"resnet50+lbp"`.
    out
        A file to write as well: `.npz`, `.mat`, `.parquet` or `.csv`.
    dataset
        `NAME` or `NAME@VERSION`, which is needed where the store has several datasets.

    Returns
    -------
    Exported
        The matrix `X`, and its `rows` with their paths, labels and patients.

    Examples
    --------
    >>> import featurestore as fs
    >>> features = fs.export("store", "lbp")
    >>> features.X.shape, features.rows["label"].shape
    ((40, 243), (40,))
    """
    store = Store.of(store)
    if out is not None:
        suffix_of(out, FORMATS)
    terms, notes, specs = parse_sum(features), list[str](), store.features.specs()
    rows = readable(store, store.datasets.load(dataset), notes)
    sources = [source.of_network(ALL, specs) for source in find(store, terms, rows)]
    matrices = [source.read(store, [rows]) for source in sources]
    fitted = [
        f"{s.spec.name} was trained on these labels: do not cross-validate on it." for s in sources if s.spec.model
    ]
    for text in notes + fitted + outdated_notes(store, [rows], (source.spec for source in sources)):
        note(text)
    widths = {name: matrix.shape[1] for name, matrix in zip(group_names(terms), matrices, strict=True)}
    exported = Exported(side_by_side(matrices), rows, widths)
    if out is not None:
        exported.save(out)
    return exported

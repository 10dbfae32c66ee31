"""`predict`: label new images with one of a run's configurations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.evaluation.refit import refit
from featurestore.evaluation.run import Run, load_run
from featurestore.extraction.gaps import Skipped, admit
from featurestore.feedback import note
from featurestore.reporting.outputs import ROW_FORMATS, suffix_of, write_rows
from featurestore.requests import Images
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Table, Tabular

_SHOWN = 50


@dataclass(frozen=True, eq=False, repr=False)
class Predicted(Tabular):
    """New images, with each one's place in `classes` as `labels` and its `scores` (images, classes)."""

    configuration: str
    classes: tuple[str, ...]
    rows: Dataset
    labels: Indices
    scores: Matrix
    skipped: list[Skipped]

    def table(self) -> Table:
        cells = zip(self.rows["path"], self.rows["hash"], self.labels, self.scores.tolist(), strict=True)
        rows = [(path, digest, self.classes[label], *scores) for path, digest, label, scores in cells]
        columns = ("path", "hash", "predicted", *(f"score_{name}" for name in self.classes))
        return Table(f"Predicted by {self.configuration}", columns, rows)

    def summary(self) -> list[Table | str]:
        table = self.table()
        columns, *rows = ([row[0], *row[2:]] for row in (table.columns, *table.rows))
        return [Table(table.title, list(map(str, columns)), rows).shortened(_SHOWN, "--out FILE")]

    def to_json(self) -> dict[str, Any]:
        table = self.table()
        predictions = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        return {"configuration": self.configuration, "predictions": predictions, "skipped": self.skipped}


def predict(
    store: StoreLike,
    run: str | Run,
    images: Images,
    *,
    config: int = 1,
    clf: Any = None,
    out: str | Path | None = None,
) -> Predicted:
    """Label new images with one of a run's configurations, refitted on all of the run's rows.

    The new images' features are added to the store.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    run
        A `Run`, its id or the start of it, or `"last"` for your latest.
    images
        One image file, or any images that `add` takes.
    config
        The configuration's number in the run's table; by default the winner.
    clf
        The classifier again, if it is neither fstore's nor scikit-learn's: a stored run may import no other.
    out
        A file to write as well: `.csv` or `.parquet`.

    Returns
    -------
    Predicted
        A table of each file's predicted class and a calibrated probability for every class.

    Examples
    --------
    >>> import featurestore as fs
    >>> predicted = fs.predict("store", "last", "new-xrays")
    >>> predicted.to_arrow().column_names
    ['path', 'hash', 'predicted', 'score_covid', 'score_normal']
    """
    store = Store.of(store)
    if out is not None:
        suffix_of(out, ROW_FORMATS)
    run = load_run(store, run)
    fitted = refit(store, run, config, clf)
    rows, skipped = admit(store, images, [spec for source in fitted.sources.values() for spec in source.specs])
    for text in fitted.notes:
        note(text)
    matrices = {group: source.read(store, [rows]) for group, source in fitted.sources.items()}
    _, columns = fitted.predictor(matrices, rows.columns, np.arange(len(rows)))
    classes, (named, *scores) = fitted.predictor.task.names, columns.values()
    labels = np.array(list(map(classes.index, named)))
    predicted = Predicted(fitted.name, classes, rows, labels, np.column_stack(scores), skipped)
    if out is not None:
        write_rows(predicted.to_arrow(), out)
    return predicted

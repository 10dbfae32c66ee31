"""`predict`: label new images with one of a run's configurations."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Matrix
from featurestore.cohorts.cohort import gather, stack
from featurestore.cohorts.folds import Fold, Role
from featurestore.cohorts.models import ALL
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, UsageError
from featurestore.evaluation.configurations import configurations
from featurestore.evaluation.outcomes import outcomes_of
from featurestore.evaluation.run import Run, load_run
from featurestore.evaluation.sources import find
from featurestore.evaluation.trial import Trial, plans_of
from featurestore.expressions import parse_terms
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
    result, request = run.result(config), run.findings.request
    _, offered = configurations(replace(request, clf=result.clf if clf is None else clf), trusted=clf is not None)
    chosen = [each for each in offered if (each.features, each.select) == (result.features, result.select)]
    if len(chosen) > 1:
        raise UsageError("predict takes one classifier.")
    dataset, names = store.datasets.load(request.dataset), list(run.findings.groups.values())
    found = find(store, parse_terms(names[group] for group in chosen[0].groups), dataset)
    tested = [name for name in [request.test_dataset] if name and name.partition("@")[0] in store.datasets.names()]
    cohort = gather(store, dataset, request, beside=list(map(store.datasets.load, tested)))
    specs = store.features.specs()
    rows, skipped = admit(store, images, [spec for source in found for spec in source.of_network(ALL, specs).specs])
    roles = np.repeat(np.array([Role.TRAIN, Role.TEST], np.uint8), [len(cohort), len(rows)])
    trial = Trial(
        request,
        chosen,
        names,
        sources=dict(zip(chosen[0].groups, found, strict=True)),
        plans=list(plans_of(store, found).values()),
        cohort=replace(cohort, rows=stack([cohort.rows, rows]), parts=(cohort.rows, rows)),
        folds=[Fold(0, 0, roles)],
        networks=[ALL],
    )
    for text in trial.outdated(store):
        note(text)
    if isinstance(outcomes := outcomes_of(store, trial)[0], str):
        raise DataError(f"{chosen[0]} failed: {outcomes}")
    predicted = Predicted(str(chosen[0]), cohort.classes, rows, outcomes[0].predicted, outcomes[0].scores, skipped)
    if out is not None:
        write_rows(predicted.to_arrow(), out)
    return predicted

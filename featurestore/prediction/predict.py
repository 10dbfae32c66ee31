"""`predict`: the answers of a run's configuration, or of a model file, for new images."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurestore.errors import UsageError
from featurestore.prediction.fitted import load_model
from featurestore.prediction.newcomers import NewImages
from featurestore.prediction.predicted import Predicted
from featurestore.reporting.outputs import ROW_FORMATS, suffix_of
from featurestore.requests import Tables
from featurestore.storage.store import Store, StoreLike

if TYPE_CHECKING:
    from featurestore.evaluation.run import Run


def predict(
    store: StoreLike,
    run: "str | Path | Run",
    images: NewImages,
    *,
    config: int = 1,
    clf: Any = None,
    labels: Tables = None,
    path_column: str | None = None,
    group_column: str | None = None,
    pattern: str | None = None,
    columns: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
) -> Predicted:
    """Label new images with a model file, or with one of a run's configurations refitted on all of the run's rows.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`. Nothing is written to it. For a model file it need not exist.
    run
        A `Run`, its id or the start of it, `"last"` for your latest, or a `.fstore` file that `fit` wrote.
    images
        Any images that `add` takes; a file's bytes, a PIL image or an array; or a list of any of these.
    config
        The configuration's number in the run's table; by default the winner.
    clf
        The classifier again, if any part of it is neither fstore's nor scikit-learn's: a stored run may build no other.
    labels, path_column, group_column, pattern
        As for `add`: where the covariates, patients or slides are, if the run had `covariates` or `score_by`.
    columns
        The same by name, each as one value for all the images or as one for each. Patients are `"group"`.
    out
        A file to write as well: `.csv` or `.parquet`.

    Returns
    -------
    Predicted
        A table of the predictions, any probabilities, and which images are unlike those that the model trained on.

    Examples
    --------
    >>> import featurestore as fs
    >>> predicted = fs.predict("store", "last", "new-xrays")
    >>> predicted.to_arrow().column_names
    ['path', 'hash', 'predicted', 'score_covid', 'score_normal', 'novelty', 'unfamiliar']
    """
    if out is not None:
        suffix_of(out, ROW_FORMATS)
    if isinstance(run, Path) or (isinstance(run, str) and Path(run).suffix):
        if config != 1 or clf is not None:
            raise UsageError(f"{run} holds one configuration. Leave out --config and --clf.")
        model = load_model(run)
        vectors = store if model.needs_a_store else None
    else:
        from featurestore.prediction.fit import refitted

        vectors = Store.of(store).for_reading()
        model = refitted(vectors, run, config, clf)
    return model.predict(
        images,
        labels=labels,
        path_column=path_column,
        group_column=group_column,
        pattern=pattern,
        columns=columns,
        store=vectors,
        out=out,
    )

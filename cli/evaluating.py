"""Stage two's commands: evaluate, audit, report and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from . import options
from .output import present

app = Typer()


@app.command()
def evaluate(
    features: Annotated[list[str], Option(metavar="EXPR", help="Feature groups; + concatenates.")],
    clf: Annotated[
        list[str] | None,
        Option(
            metavar="EXPR",
            help="lda (the default), svm, knn, nb, dt, kelm, elm, logreg, vote(...) or an import path.",
        ),
    ] = None,
    combine: Annotated[bool, Option("--combine", help="Try every subset of a + expression.")] = False,
    select: Annotated[
        list[str] | None, Option(metavar="EXPR", help="relieff, nca, anova, pca or none; > chains them.")
    ] = None,
    cv: options.Cv = None,
    seed: options.Seed = None,
    repeats: options.Repeats = None,
    where: options.Where = None,
    relabel: options.Relabel = None,
    no_groups: options.NoGroups = False,
    views: Annotated[list[str] | None, Option(help="Also train on the stored views: flip, rotate.")] = None,
    per_class: Annotated[int | None, Option(help="Train on this many rows of each class, at most.")] = None,
    test_dataset: Annotated[str | None, Option(metavar="NAME", help="Test on another dataset.")] = None,
    rank_by: Annotated[
        str, Option(metavar="METRIC", help="accuracy, balanced_accuracy, macro_f1, g_mean, mcc or auc.")
    ] = "accuracy",
    score_by: Annotated[str, Option(metavar="image|group", help="Score images, or patients.")] = "image",
    by: Annotated[str | None, Option(metavar="COLUMN", help="Break the score down by a column.")] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write them as .csv or .parquet.")] = None,
    report: options.Report = None,
    scheduler: options.Scheduler = None,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Cross-validate classifiers on stored features."""
    import featurestore as fs
    from featurestore.feedback import note
    from featurestore.reporting import files

    for path, formats in (predictions, files.ROW_FORMATS), (report, files.REPORT_FORMATS):
        if path:
            files.format_of(path, formats)
    run = fs.evaluate(
        fs.Store(store), features, clf or "lda", select=select or (), combine=combine, dataset=dataset,
        cv=cv, seed=seed, repeats=repeats, where=where or (), relabel=relabel or (), groups=not no_groups,
        views=views or (), per_class=per_class, test_dataset=test_dataset,
        rank_by=rank_by, score_by=score_by, by=by, scheduler=scheduler,
    )  # fmt: skip
    present(run, as_json)
    if predictions and run.results:
        files.write_rows(run.predictions(), predictions)
    if report and run.results:
        note(str(fs.report(fs.Store(store), run, report)))
    if run.findings.failures:
        raise Exit(1)


@app.command()
def audit(
    against: Annotated[str | None, Option(metavar="DATASET", help="Look for overlap with this one.")] = None,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Look for copies, leaks and shortcuts that would flatter a score."""
    import featurestore as fs

    present(fs.audit(fs.Store(store), dataset, against), as_json)


@app.command()
def report(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")],
    out: Annotated[Path, Option(metavar="FILE", help=options.REPORT_HELP)],
    pictures: Annotated[bool, Option("--pictures", help="Show the mistaken images.")] = False,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="Where they are, if they have moved.")] = None,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.UnusedDataset = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a run's tables and figures."""
    import featurestore as fs

    present(fs.report(fs.Store(store), run, out, pictures=pictures, images=images), as_json)


@app.command()
def export(
    features: Annotated[str, Option(metavar="EXPR", help="Feature groups; + concatenates.")],
    out: Annotated[Path, Option(metavar="FILE", help=".npz, .parquet, .csv or .mat.")],
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a dataset's features to a file, one row per image file."""
    import featurestore as fs

    present(fs.export(fs.Store(store), features, out, dataset), as_json)

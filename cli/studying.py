"""Commands that span both stages: demo, run, predict and similar."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from featurestore.errors import UsageError

from . import options
from .output import present

app = Typer()


@app.command()
def demo(
    store: Annotated[str | None, Option(envvar="FSTORE_STORE", help="By default fstore-demo/store.")] = None,
    dataset: Annotated[str, Option(help="What to call the demo's dataset.")] = "demo",
    as_json: options.AsJson = False,
) -> None:
    """See the whole job done on 200 small pictures."""
    import featurestore as fs

    present(fs.demo(fs.Store(store) if store else None, dataset), as_json)


@app.command()
def run(
    pipeline: Annotated[
        str,
        Argument(metavar="PIPELINE", help="recommended, ensemble, concatenation, res-kelm, shufflenet, or a file."),
    ],
    images: Annotated[Path | None, Argument(metavar="[IMAGES]", help="Leave out for a stored dataset.")] = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    as_published: Annotated[bool, Option("--as-published", help="Also score as the papers did.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help=f"By default PIPELINE-report.html. {options.REPORT_HELP}")
    ] = None,
    labels: options.Labels = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    keep_column: options.KeepColumn = None,
    pattern: options.Pattern = None,
    exclude: options.Exclude = None,
    device: options.Device = "auto",
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a whole study, from images to a report."""
    import featurestore as fs

    study = fs.run(
        fs.Store(store), pipeline, images, dataset=dataset, settings=_settings(overrides or []),
        as_published=as_published, report=report or f"{Path(pipeline).stem}-report.html", device=device,
        labels=labels, path_column=path_column, label_column=label_column, group_column=group_column,
        keep_column=keep_column or (), pattern=pattern, exclude=exclude or (),
    )  # fmt: skip
    present(study, as_json)
    if study.failures:
        raise Exit(1)


@app.command()
def predict(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or last.")],
    images: Annotated[Path, Argument(metavar="IMAGES", help="An image or a folder.")],
    config: Annotated[int, Option(metavar="N", help="A number from the run's table.")] = 1,
    clf: Annotated[str | None, Option(help="Name a classifier that is not fstore's or scikit-learn's again.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=".csv or .parquet.")] = None,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.UnusedDataset = None,
    as_json: options.AsJson = False,
) -> None:
    """Label new images with a run's winner, refitted on all its rows."""
    import featurestore as fs

    present(fs.predict(fs.Store(store), run, images, config=config, clf=clf, out=out), as_json)


@app.command()
def similar(
    image: Annotated[Path, Argument(metavar="IMAGE")],
    features: Annotated[str, Option(metavar="EXPR", help="Feature groups; + concatenates.")],
    top: Annotated[int, Option(help="How many to list.")] = 10,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """List the stored images that are nearest to one."""
    import featurestore as fs

    present(fs.similar(fs.Store(store), image, features, dataset=dataset, top=top), as_json)


def _settings(overrides: list[str]) -> dict[str, Any]:
    """A key that is given again adds to its comma list."""
    settings: dict[str, str] = {}
    for override in overrides:
        key, sign, value = map(str.strip, override.partition("="))
        if not (key and sign):
            raise UsageError(f"--set takes KEY=VALUE, not {override!r}.")
        settings[key] = f"{settings[key]},{value}" if key in settings else value
    return settings

"""The commands. Each loads its part of the library only when it runs, which keeps `--help` instant."""

import atexit
import gc
import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, confirm

import featurestore as fs
from featurestore.errors import FstoreError, UsageError
from featurestore.requests import REPORT_HELP, AddRequest, EvaluateRequest, ExtractRequest, RunRequest, TrainRequest
from featurestore.tables import Summarised
from featurestore.wording import printable

from .options import DEFAULT_STORE, AsJson, DatasetName, FeatureSum, Location, RunName, UnusedDataset, with_request

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def main() -> None:
    # Importing torch makes a million lasting objects. Searching them for garbage would take a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a label that the terminal cannot show is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (FstoreError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fstore {fs.__version__}")
        raise Exit


@app.callback()
def _overall(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Extract image features once, share them, and get cross-validated scores that survive review."""


@app.command()
def demo(
    store: Annotated[str | None, Option(envvar="FSTORE_STORE", help="By default fstore-demo/store.")] = None,
    dataset: Annotated[str, Option(help="What to call the demo's dataset.")] = "demo",
    as_json: AsJson = False,
) -> None:
    """See the whole job done on 200 small pictures."""
    _present(fs.demo(store, dataset), as_json)


@app.command()
@with_request
def add(request: AddRequest, store: Location = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Record a folder of images as a dataset, or as a new version of one."""
    _present(fs.add(store, **vars(request)), as_json)


@app.command()
@with_request
def extract(request: ExtractRequest, store: Location = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Compute and store the features that a dataset lacks."""
    _present(fs.extract(store, **vars(request)), as_json)


@app.command()
@with_request
def train(request: TrainRequest, store: Location = DEFAULT_STORE, as_json: AsJson = False) -> None:
    """Train a network once per fold, and store its weights and features."""
    _present(fs.train(store, **vars(request)), as_json)


@app.command()
@with_request
def evaluate(
    request: EvaluateRequest,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write them as .csv or .parquet.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help=f"Write a report: {REPORT_HELP}")] = None,
    store: Location = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Cross-validate classifiers on stored features."""
    from featurestore.feedback import note
    from featurestore.reporting import outputs

    for path, formats in (predictions, outputs.ROW_FORMATS), (report, outputs.REPORT_FORMATS):
        if path:
            outputs.format_of(path, formats)
    run = fs.evaluate(store, **vars(request))
    _present(run, as_json)
    if predictions and run.results:
        outputs.write_rows(run.predictions(), predictions)
    if report and run.results:
        note(str(fs.report(store, run, report)))
    raise Exit(1 if run.findings.failures else 0)


@app.command()
def audit(
    against: Annotated[str | None, Option(metavar="DATASET", help="Look for overlap with this one.")] = None,
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Look for copies, leaks and shortcuts that would flatter a score."""
    _present(fs.audit(store, dataset, against), as_json)


@app.command()
def report(
    run: RunName,
    out: Annotated[Path, Option(metavar="FILE", help=REPORT_HELP)],
    pictures: Annotated[bool, Option("--pictures", help="Show the mistaken images.")] = False,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="Where they are, if they have moved.")] = None,
    store: Location = DEFAULT_STORE,
    dataset: UnusedDataset = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's tables and figures."""
    _present(fs.report(store, run, out, pictures=pictures, images=images), as_json)


@app.command()
def export(
    features: FeatureSum,
    out: Annotated[Path, Option(metavar="FILE", help=".npz, .parquet, .csv or .mat.")],
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Write a dataset's features to a file, one row per image file."""
    _present(fs.export(store, features, out, dataset), as_json)


@app.command()
@with_request
def run(
    request: RunRequest,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    store: Location = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Run a whole study, from images to a report."""
    report = request.report or f"{Path(request.pipeline).stem}-report.html"
    study = fs.run(store, **vars(replace(request, settings=_settings(overrides or []), report=report)))
    _present(study, as_json)
    raise Exit(1 if study.failures else 0)


@app.command()
def predict(
    run: RunName,
    images: Annotated[Path, Argument(metavar="IMAGES", help="An image or a folder.")],
    config: Annotated[int, Option(metavar="N", help="A number from the run's table.")] = 1,
    clf: Annotated[str | None, Option(help="Name a classifier that is not fstore's or scikit-learn's again.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=".csv or .parquet.")] = None,
    store: Location = DEFAULT_STORE,
    dataset: UnusedDataset = None,
    as_json: AsJson = False,
) -> None:
    """Label new images with a run's winner, refitted on all its rows."""
    _present(fs.predict(store, run, images, config=config, clf=clf, out=out), as_json)


@app.command()
def similar(
    image: Annotated[Path, Argument(metavar="IMAGE")],
    features: FeatureSum,
    top: Annotated[int, Option(help="How many to list.")] = 10,
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """List the stored images that are nearest to one."""
    _present(fs.similar(store, image, features, dataset=dataset, top=top), as_json)


@app.command()
def ls(store: Location = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False) -> None:
    """List the datasets, feature sets, trained models and runs."""
    _present(fs.ls(store, dataset=dataset), as_json)


@app.command()
def verify(store: Location = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False) -> None:
    """Check every digest, and say how to heal any damage."""
    verification = fs.verify(store, dataset=dataset)
    _present(verification, as_json)
    raise Exit(0 if verification.sound else 1)


@app.command()
def compact(
    prune: Annotated[bool, Option("--prune", help="Also clear healed damage, and leftovers over a day old.")] = False,
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Merge small segments. Others may go on working meanwhile."""
    _present(fs.compact(store, dataset=dataset, prune=prune), as_json)


@app.command()
def rm(
    what: Annotated[str, Argument(help="A feature group, dataset, NAME@VERSION, run, or key from `verify`.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Remove a feature set, dataset or run, after showing what goes."""
    _present(fs.rm(store, what, dataset=dataset, yes=yes or _ask), as_json)


@app.command()
def sync(
    source: Annotated[str, Argument(metavar="FROM", help="A folder or s3://bucket/prefix.")],
    target: Annotated[str | None, Argument(metavar="TO", help="By default the --store.")] = None,
    features: Annotated[list[str] | None, Option(metavar="EXPR", help="Copy only these features.")] = None,
    store: Location = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Copy what is missing to another store, with paths and thumbnails. Nothing is deleted."""
    transfer = fs.sync(source, target or store, dataset=dataset, features=features or ())
    _present(transfer, as_json)
    raise Exit(0 if transfer.complete else 1)


def _present(result: Summarised, as_json: bool) -> None:
    if as_json:
        import msgspec

        print(json.dumps(msgspec.to_builtins(result.to_json(), enc_hook=float), indent=2, allow_nan=False))
    elif text := str(result):
        print(text)


def _settings(overrides: list[str]) -> dict[str, str]:
    """A key that is given again adds to its comma list."""
    settings: dict[str, str] = {}
    for override in overrides:
        key, sign, value = map(str.strip, override.partition("="))
        if not (key and sign):
            raise UsageError(f"--set takes KEY=VALUE, not {override!r}.")
        settings[key] = f"{settings[key]},{value}" if key in settings else value
    return settings


def _ask(plan: Summarised) -> bool:
    with redirect_stdout(sys.stderr):
        print(plan)
        return confirm("Remove for everyone who uses the store? (--yes skips this question)", abort=True)

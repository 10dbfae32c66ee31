"""The commands. Each loads its part of the library only when it runs, which keeps `--help` instant."""

import atexit
import gc
import json
import sys
from contextlib import redirect_stdout
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, confirm, group, option, version_option

import featurestore as fs
from featurestore.errors import FstoreError, UsageError
from featurestore.requests import REPORT_HELP, AddRequest, EvaluateRequest, ExtractRequest, RunRequest, TrainRequest
from featurestore.wording import printable

from . import options

if TYPE_CHECKING:
    from featurestore.tables import Summarised


@group(context_settings={"max_content_width": 120})
@version_option(fs.__version__, message="fstore %(version)s")
def app() -> None:
    """Extract image features once, share them, and get cross-validated scores that survive review."""


app.command_class = options.Command


def main() -> None:
    # Importing torch makes a million lasting objects. Searching them for garbage would take a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a label that the terminal cannot show is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fstore", windows_expand_args=False)
    except (FstoreError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)


@app.command()
@option("--store", envvar="FSTORE_STORE", metavar="LOCATION", help="By default fstore-demo/store.")
@option("--dataset", metavar="NAME", help="What to call the demo's dataset.")
@options.as_json
def demo(as_json: bool, **given: Any) -> None:
    """See the whole job done on 200 small pictures."""
    _present(fs.demo(**given), as_json)


@app.command(params=options.parameters_of(AddRequest))
@options.store
@options.as_json
def add(as_json: bool, **given: Any) -> None:
    """Record images as a dataset, or as a new version of one.

    IMAGES is a folder, a .zip or s3://bucket/prefix, with a subfolder for each class or with a label table. It may
    also be a table with a column of paths.
    """
    _present(fs.add(**given), as_json)


@app.command(params=options.parameters_of(ExtractRequest))
@options.store
@options.as_json
def extract(as_json: bool, **given: Any) -> None:
    """Compute and store the features that a dataset lacks.

    IMAGES are added first, as by add. Leave them out for a stored dataset.
    """
    _present(fs.extract(**given), as_json)


@app.command(params=options.parameters_of(TrainRequest))
@options.store
@options.as_json
def train(as_json: bool, **given: Any) -> None:
    """Train a network once per fold, and store its weights and features.

    NETWORK is rescnn, or a timm network to fine-tune.
    """
    _present(fs.train(**given), as_json)


@app.command(params=options.parameters_of(EvaluateRequest))
@option("--predictions", metavar="FILE", help="Write them as .csv or .parquet.")
@option("--report", metavar="FILE", help=f"Write a report: {REPORT_HELP}")
@options.store
@options.as_json
def evaluate(predictions: str | None, report: str | None, as_json: bool, **given: Any) -> None:
    """Cross-validate classifiers on stored features."""
    from featurestore.feedback import note
    from featurestore.reporting import outputs

    for path, formats in (predictions, outputs.ROW_FORMATS), (report, outputs.REPORT_FORMATS):
        if path is not None:
            outputs.suffix_of(path, formats)
    run = fs.evaluate(**given)
    _present(run, as_json)
    if predictions and run.results:
        outputs.write_rows(run.predictions(), predictions)
    if report and run.results:
        note(str(fs.report(given["store"], run, report)))
    sys.exit(1 if run.findings.failures else 0)


@app.command()
@argument("first", metavar="RUN[:N]")
@argument("second", metavar="RUN[:N]")
@option("--metric", metavar="METRIC", help="By default the one that ranks the first run.")
@options.store
@options.unused_dataset
@options.as_json
def compare(as_json: bool, **given: Any) -> None:
    """Test whether two configurations differ, on the images that both have scored.

    RUN is a run's id, the start of one, or last. N is a number from its table; by default the winner's.
    """
    _present(fs.compare(**given), as_json)


@app.command()
@option("--against", metavar="DATASET", help="Look for overlap with this one.")
@options.store
@options.dataset
@options.as_json
def audit(as_json: bool, **given: Any) -> None:
    """Look for copies, leaks and shortcuts that would flatter a score."""
    _present(fs.audit(**given), as_json)


@app.command()
@argument("run")
@option("--out", required=True, metavar="FILE", help=REPORT_HELP)
@option("--pictures", is_flag=True, help="Show the mistaken images.")
@option("--images", metavar="FOLDER", help="Where they are, if they have moved.")
@options.store
@options.unused_dataset
@options.as_json
def report(as_json: bool, **given: Any) -> None:
    """Write a run's tables and figures.

    RUN is a run's id, the start of one, or last.
    """
    _present(fs.report(**given), as_json)


@app.command()
@options.feature_sum
@option("--out", required=True, metavar="FILE", help=".npz, .parquet, .csv, .h5 or .mat.")
@option("--where", multiple=True, metavar="C=V|C!=V|C>N", help="Write matching rows only.")
@options.store
@options.dataset
@options.as_json
def export(as_json: bool, **given: Any) -> None:
    """Write a dataset's features to a file, one row per image file."""
    _present(fs.export(**given), as_json)


@app.command("import")
@argument("file")
@option("--name", required=True, metavar="NAME", help="What to call the features.")
@option("--paths", metavar="FILE", help="A list or table of the rows' images, if FILE names none.")
@option("--vectors", multiple=True, metavar="NAME|GLOB", help="The array or columns to take, if that is in doubt.")
@options.store
@options.dataset
@options.as_json
def import_features(file: str, as_json: bool, **given: Any) -> None:
    """Store vectors that were made elsewhere.

    FILE is .npz, .npy, .parquet, .csv, .h5 or .mat. A --dataset that does not exist yet is made, with no images.
    """
    _present(fs.import_features(X=file, **given), as_json)


@app.command(params=options.parameters_of(RunRequest))
@option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@options.store
@options.as_json
def run(overrides: list[str], report: str | None, as_json: bool, **given: Any) -> None:
    """Run a whole study, from images to a report.

    PIPELINE is recommended, ensemble, concatenation, res-kelm, shufflenet, or a file. IMAGES is a folder to add
    first. Leave it out for a stored dataset.
    """
    report = report or f"{Path(given['pipeline']).stem}-report.html"
    study = fs.run(**given, settings=_settings(overrides), report=report)
    _present(study, as_json)
    sys.exit(1 if study.failures else 0)


@app.command()
@argument("run")
@option("--out", required=True, metavar="FILE", help=".fstore for predict, or .onnx for ONNX Runtime alone.")
@options.config
@options.store
@options.unused_dataset
@options.as_json
def fit(as_json: bool, **given: Any) -> None:
    """Write a run's winner, refitted on all its rows, as one file that needs no store.

    RUN is a run's id, the start of one, or last.
    """
    _present(fs.fit(**given), as_json)


@app.command()
@argument("run", metavar="RUN|MODEL.fstore")
@argument("images")
@options.config
@option("--clf", metavar="EXPR", help="Name a classifier that is not fstore's or scikit-learn's again.")
@option("--out", metavar="FILE", help=".csv or .parquet.")
@option("--labels", multiple=True, metavar="TABLE", help="With the covariates, patients or slides, if the run had any.")
@option("--path-column", metavar="COLUMN", help="The column that names files.")
@option("--group-column", metavar="COLUMN", help="The column of patients.")
@option("--pattern", metavar="REGEX", help="Take such columns from paths, by named groups.")
@options.store
@options.unused_dataset
@options.as_json
def predict(as_json: bool, **given: Any) -> None:
    """Label new images with a model file, or with a run's winner refitted on all its rows.

    RUN is a run's id, the start of one, or last. IMAGES is an image, or anything that add takes.
    """
    _present(fs.predict(**given), as_json)


@app.command()
@argument("image")
@options.feature_sum
@option("--top", default=10, metavar="N", help="How many to list.", show_default=True)
@options.store
@options.dataset
@options.as_json
def similar(as_json: bool, **given: Any) -> None:
    """List the stored images that are nearest to one."""
    _present(fs.similar(**given), as_json)


@app.command()
@options.store
@options.dataset
@options.as_json
def ls(as_json: bool, **given: Any) -> None:
    """List the datasets, feature sets, trained models and runs."""
    _present(fs.ls(**given), as_json)


@app.command()
@options.store
@options.dataset
@options.as_json
def verify(as_json: bool, **given: Any) -> None:
    """Check every digest, and say how to heal any damage."""
    verification = fs.verify(**given)
    _present(verification, as_json)
    sys.exit(0 if verification.sound else 1)


@app.command()
@option("--prune", is_flag=True, help="Also clear healed damage, and leftovers over a day old.")
@options.store
@options.dataset
@options.as_json
def compact(as_json: bool, **given: Any) -> None:
    """Merge small segments, while others go on working."""
    _present(fs.compact(**given), as_json)


@app.command()
@argument("what")
@option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.store
@options.dataset
@options.as_json
def rm(yes: bool, as_json: bool, **given: Any) -> None:
    """Remove a feature set, dataset or run, after showing what goes.

    WHAT is a feature group, a dataset, NAME@VERSION, a run, or a key that `fstore verify` names.
    """
    _present(fs.rm(**given, yes=yes or _ask), as_json)


@app.command()
@argument("source", metavar="FROM")
@argument("target", metavar="[TO]", required=False)
@option("--features", multiple=True, metavar="EXPR", help="Copy only these features.")
@options.store
@options.dataset
@options.as_json
def sync(target: str | None, store: str, as_json: bool, **given: Any) -> None:
    """Copy what is missing to another store, with paths and thumbnails.

    FROM and TO are folders or s3://bucket/prefix, and TO is the --store by default. Nothing is deleted.
    """
    transfer = fs.sync(**given, target=target or store)
    _present(transfer, as_json)
    sys.exit(0 if transfer.complete else 1)


def _present(result: "Summarised", as_json: bool) -> None:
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


def _ask(plan: "Summarised") -> bool:
    with redirect_stdout(sys.stderr):
        print(plan)
        return confirm("Remove for everyone who uses the store? (--yes skips this question)", abort=True)

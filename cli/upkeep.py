"""Commands that look after a store."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Exit, Option, Typer, confirm

from featurestore.tables import Summarised

from .options import DEFAULT_STORE, AsJson, DatasetName, StoreLocation
from .output import present

app = Typer()


@app.command()
def ls(store: StoreLocation = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False) -> None:
    """List the datasets, feature sets, trained models and runs."""
    import featurestore as fs

    present(fs.ls(fs.Store(store), dataset=dataset), as_json)


@app.command()
def verify(store: StoreLocation = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False) -> None:
    """Check every digest, and say how to heal any damage."""
    import featurestore as fs

    verification = fs.verify(fs.Store(store), dataset=dataset)
    present(verification, as_json)
    raise Exit(0 if verification.sound else 1)


@app.command()
def compact(
    prune: Annotated[bool, Option("--prune", help="Also clear healed damage, and leftovers over a day old.")] = False,
    store: StoreLocation = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Merge small segments. Others may go on working meanwhile."""
    import featurestore as fs

    present(fs.compact(fs.Store(store), dataset=dataset, prune=prune), as_json)


@app.command()
def rm(
    what: Annotated[str, Argument(help="A feature group, dataset, NAME@VERSION, run, or key from `verify`.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    store: StoreLocation = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Remove a feature set, dataset or run, after showing what goes."""
    import featurestore as fs

    present(fs.rm(fs.Store(store), what, dataset=dataset, yes=yes or _ask), as_json)


@app.command()
def sync(
    source: Annotated[str, Argument(metavar="FROM", help="A folder or s3://bucket/prefix.")],
    target: Annotated[str | None, Argument(metavar="TO", help="By default the --store.")] = None,
    features: Annotated[list[str] | None, Option(metavar="EXPR", help="Copy only these features.")] = None,
    store: StoreLocation = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Copy what is missing to another store, with paths and thumbnails. Nothing is deleted."""
    import featurestore as fs

    transfer = fs.sync(source, target or store, dataset=dataset, features=features or ())
    present(transfer, as_json)
    raise Exit(0 if transfer.complete else 1)


def _ask(plan: Summarised) -> bool:
    with redirect_stdout(sys.stderr):
        print(plan)
        return confirm("Remove for everyone who uses the store? (--yes skips this question)", abort=True)

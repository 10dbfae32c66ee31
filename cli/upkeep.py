"""Commands that look after a store."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, confirm

from .options import DEFAULT_STORE, AsJson, DatasetName, StoreLocation
from .output import show, show_json

if TYPE_CHECKING:
    from featurestore.storage.outcome import Outcome

app = Typer()


@app.command()
def ls(store: StoreLocation = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False) -> None:
    """List the datasets, feature sets, trained models and runs."""
    from featurestore.storage.listing import ls
    from featurestore.storage.store import Store

    _finish(ls(Store(store), dataset=dataset), as_json)


@app.command()
def verify(
    store: StoreLocation = DEFAULT_STORE, dataset: DatasetName = None, as_json: AsJson = False
) -> None:
    """Check every digest, and say how to heal any damage."""
    from featurestore.storage.store import Store
    from featurestore.storage.verification import verify

    verification = verify(Store(store), dataset=dataset)
    _finish(verification, as_json, verification.sound)


@app.command()
def compact(
    prune: Annotated[
        bool, Option("--prune", help="Also clear healed damage, and leftovers over a day old.")
    ] = False,
    store: StoreLocation = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Merge small segments. Others may go on working meanwhile."""
    from featurestore.storage.compaction import compact
    from featurestore.storage.store import Store

    _finish(compact(Store(store), dataset=dataset, prune=prune), as_json)


@app.command()
def rm(
    what: Annotated[str, Argument(help="A feature group, dataset, NAME@VERSION, run, or key from `verify`.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    store: StoreLocation = DEFAULT_STORE,
    dataset: DatasetName = None,
    as_json: AsJson = False,
) -> None:
    """Remove a feature set, dataset or run, after showing what goes."""
    from featurestore.storage.removal import rm
    from featurestore.storage.store import Store

    _finish(rm(Store(store), what, dataset=dataset, yes=yes or _ask), as_json)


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
    from featurestore.storage.syncing import sync

    transfer = sync(source, target or store, dataset=dataset, features=features or ())
    _finish(transfer, as_json, transfer.complete)


def _ask(plan: "Outcome") -> bool:
    with redirect_stdout(sys.stderr):
        show(*plan.tables())
        return confirm("Remove for everyone who uses the store? (--yes skips this question)", abort=True)


def _finish(outcome: "Outcome", as_json: bool, succeeded: bool = True) -> None:
    if as_json:
        show_json(outcome)
    else:
        show(*outcome.tables())
    if not succeeded:
        raise Exit(1)

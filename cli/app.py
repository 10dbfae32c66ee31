"""The entry point. Commands import the library inside their bodies, which keeps `--help` instant."""

import atexit
import gc
import sys
from io import TextIOWrapper

from typer import Typer

from featurestore.errors import FstoreError, UsageError

from . import adding, evaluating, extracting, studying, upkeep

app = Typer(
    help="Extract image features once, share them, and get cross-validated scores that survive review.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in adding, extracting, evaluating, studying, upkeep:
    app.add_typer(module.app)


def main() -> None:
    # Importing torch makes a million lasting objects. Searching them for garbage would take a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a label that the terminal cannot show is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (FstoreError, OSError) as error:
        from featurestore.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)

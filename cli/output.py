"""What commands print on stdout."""

import json

from featurestore.tables import Summarised, Table


def show(*parts: Table | str) -> None:
    """Print tables and paragraphs with a blank line between them."""
    from featurestore.reporting.terminal import as_text, printable

    print(
        "\n\n".join(as_text(part) if isinstance(part, Table) else printable(part) for part in parts if part)
    )


def show_json(value: object) -> None:
    """Print dataclasses and plain containers as JSON."""
    import msgspec

    print(json.dumps(msgspec.to_builtins(value, enc_hook=float), indent=2, allow_nan=False))


def present(result: Summarised, as_json: bool) -> None:
    if as_json:
        show_json(result.to_json())
    elif text := str(result):
        print(text)

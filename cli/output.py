"""What commands print on stdout."""

import json

from featurestore.tables import Summarised


def present(result: Summarised, as_json: bool) -> None:
    if as_json:
        import msgspec

        print(json.dumps(msgspec.to_builtins(result.to_json(), enc_hook=float), indent=2, allow_nan=False))
    elif text := str(result):
        print(text)

"""What a new dataset is called."""

import re
from pathlib import Path
from unicodedata import normalize

from .layout import IMAGES_FOLDER, split_named

_GENERIC = re.compile(r"data|datasets?|files|photos|pictures|raw|all|inputs?", re.I)


def name_after(folder: Path) -> str:
    """The folder's name, with its parents' before a generic one: `cohen-images`, `raikote-640-train`."""
    names: list[str] = []
    for name in reversed(folder.parts[1:][-3:]):
        names.insert(0, name)
        if not (_GENERIC.fullmatch(name) or IMAGES_FOLDER.fullmatch(name) or split_named(name)):
            break
    return re.sub(r"[^\w.-]+", "-", normalize("NFC", "-".join(names)))[:60].strip("._-") or "images"

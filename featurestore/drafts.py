"""Writing a file or a folder so that others see all of it or none."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".partial-"


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A free name beside `path`, with its extension. Whatever still has that name at the end is removed."""
    draft = path.with_name(DRAFT_PREFIX + secrets.token_hex(8) + path.suffix.lower())
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` once it is whole. Of two that make one folder, the first wins."""
    with draft_of(path) as draft:
        yield draft
        try:
            draft.replace(path)
        except OSError:
            if not (draft.is_dir() and path.is_dir()):
                raise

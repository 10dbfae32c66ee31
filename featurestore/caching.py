"""Writing to the per-user cache, which other processes may be reading and writing too."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to make a file or a folder, which then appears at `path` whole or not at all."""
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with suppress(OSError):  # another process has made the same folder
            draft.replace(path)

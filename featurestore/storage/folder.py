"""A store in a folder, local or on NFS."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from featurestore.drafts import draft_of, replacing

_ATTEMPTS = 5


class Folder:
    """`Files` that take the root's permissions and group, whatever the umask, and never follow a link."""

    threads = min(8, os.cpu_count() or 1)

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, key: str) -> bytes | None:
        try:
            return self._path(key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes) -> None:
        with replacing(path := self._path(key)) as draft:
            self._fill(draft, data)
        _sync(path.parent)

    def create(self, key: str, data: bytes) -> bool:
        with draft_of(path := self._path(key)) as draft:
            self._fill(draft, data)
            with suppress(FileExistsError):
                path.hardlink_to(draft)
            _sync(path.parent)
            # Over NFS, a link that was made can still report that the name is taken.
            return draft.stat().st_nlink == 2

    def names(self, folder: str) -> list[str]:
        try:
            with os.scandir(self._path(folder)) as entries:
                return [entry.name for entry in entries if not entry.is_symlink()]
        except FileNotFoundError:
            return []

    def walk(self, folder: str) -> dict[str, float]:
        found = {}
        for parent, _, names in os.walk(self._path(folder), onerror=_unless_gone):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    if stat.S_ISREG((status := path.lstat()).st_mode):
                        found[path.relative_to(self.root).as_posix()] = status.st_mtime
        return found

    def delete(self, key: str) -> None:
        _delete(self._path(key))

    def discard(self, keys: Sequence[str]) -> None:
        for key in keys:
            self.delete(key)

    def _path(self, key: str) -> Path:
        path = str(self.root)
        for part in filter(None, key.split("/")):
            path = f"{path}/{part}"
            if os.path.islink(path):  # noqa: PTH114, as a Path per part would cost more than most reads
                raise OSError(f"{key} leads through a symbolic link; put the files themselves there")
        return Path(path)

    def _fill(self, draft: Path, data: bytes) -> None:
        self._touch(draft)
        with draft.open("r+b") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def _touch(self, path: Path) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self._make_folder(path.parent)
                path.touch(0o600, exist_ok=False)
                return self._inherit(path, 0o666)
            except FileNotFoundError:
                # Another process has just removed or replaced the folder, which was still empty.
                if attempt == _ATTEMPTS:
                    raise
        return None

    def _make_folder(self, folder: Path) -> None:
        """The folder appears with its final permissions, so that a kill cannot lock teammates out."""
        if folder.is_dir():
            return
        if folder == self.root:
            folder.mkdir(parents=True, exist_ok=True)
            return
        self._make_folder(folder.parent)
        with replacing(folder) as draft:
            draft.mkdir()
            self._inherit(draft, 0o7777)
        _sync(folder.parent)

    def _inherit(self, path: Path, bits: int) -> None:
        root = self.root.stat()
        with suppress(PermissionError):  # a user outside the root's group keeps their own
            os.chown(path, -1, root.st_gid)
        path.chmod(root.st_mode & bits)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _delete(path: Path) -> None:
    """Unlike `shutil.rmtree`, this allows for others who delete or write there at the same time."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        for child in list(path.iterdir()):
            _delete(child)
        with suppress(OSError):  # not empty: a new file, or one that an NFS client still has open
            path.rmdir()

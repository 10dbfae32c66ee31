"""What a store needs from the place that keeps it."""

from typing import Protocol


class Files(Protocol):
    """Files under keys such as `runs/zarr.json`. Every failure is an OSError."""

    threads: int
    """How many calls are worth making at once."""

    def read(self, key: str) -> bytes | None:
        """The file's bytes, or None where there is no such file."""

    def write(self, key: str, data: bytes) -> None:
        """Put a file in place durably and all at once."""

    def create(self, key: str, data: bytes) -> bool:
        """Like `write`, but only where there is no file. Of several racing callers, one gets True."""

    def names(self, folder: str) -> list[str]:
        """The files and folders directly in a folder; the root is the empty text."""

    def walk(self, folder: str) -> dict[str, float]:
        """The key of every file below a folder, with the Unix time when it was written."""

    def delete(self, key: str) -> None:
        """Remove a file, or a folder with all below it, if there is one."""

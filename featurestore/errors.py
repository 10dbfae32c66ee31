"""Every exception that fstore raises on purpose. Each message names the cause and the cure."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class FstoreError(Exception):
    """The work could not be done. The command line prints the message and exits with 1."""


class UsageError(FstoreError, ValueError):
    """The call itself is wrong. The command line exits with 2."""


class DataError(FstoreError, ValueError):
    """The images, labels or features do not allow what was asked."""


class UnreadableImageError(DataError):
    """One file gives no picture. The message is the reason alone, without the path."""


class UnopenableFileError(FstoreError, OSError):
    """A source has a file but cannot give its bytes. The message is the reason alone, without the path."""


class MissingFeaturesError(FstoreError):
    """Some images have no sound stored vector. `missing` has their hashes, where the store raises this."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


class WeightsError(FstoreError):
    """A network's weights cannot be had or do not fit it."""


class StoreError(FstoreError):
    """The store cannot be opened, read or written."""


class AccessError(StoreError):
    """This user may not read or write there."""


class DamageError(StoreError):
    """A stored file is missing or fails its digest."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem, cure)
        self.problem, self.cure = problem, cure

    def __str__(self) -> str:
        return f"{self.problem}. {self.cure}".rstrip()


class TooLargeError(FstoreError):
    """A method would not fit in this machine's memory."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not known: its close matches, or all names where they are few."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names):
        return f"Unknown {kind} {name!r}. Did you mean {' or '.join(close)}?"
    choices = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return f"Unknown {kind} {name!r}.{choices}"

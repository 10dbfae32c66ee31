"""Every exception that fstore raises on purpose. Each message names the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class FstoreError(Exception):
    """The work could not be done. The command line prints the message and exits with 1."""


class UsageError(FstoreError, ValueError):
    """The call itself is wrong. The command line exits with 2."""


class DataError(FstoreError, ValueError):
    """The images, labels or features do not allow what was asked."""


class UnreadableImageError(DataError):
    """One file gives no picture. The message is the reason alone, without the path."""


class MissingFeaturesError(FstoreError):
    """Some images have no sound stored vector."""


class WeightsError(FstoreError):
    """A network's weights cannot be had or do not fit it."""


class StoreError(FstoreError):
    """The store cannot be opened, read or written."""


class TooLargeError(FstoreError):
    """A method would not fit in this machine's memory."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not known: its close matches, or all names where they are few."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names):
        return f"Unknown {kind} {name!r}. Did you mean {' or '.join(close)}?"
    choices = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return f"Unknown {kind} {name!r}.{choices}"

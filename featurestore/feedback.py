"""Notes and progress bars. Both go to stderr, so that stdout holds results alone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

_LOG = logging.getLogger("featurestore")


def note(text: str) -> None:
    """Tell the user something about the work. Programs can silence the `featurestore` logger."""
    _LOG.warning(text)


@contextmanager
def without_repeats() -> Iterator[None]:
    """Give each note once, however many steps of a study would give it."""
    given: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.msg not in given
        given.add(record.msg)
        return new

    _LOG.addFilter(is_new)
    try:
        yield
    finally:
        _LOG.removeFilter(is_new)


def progress(description: str, total: int, unit: str) -> "tqdm[NoReturn]":
    """A bar with a rate and the time left, silent when stderr is not a terminal."""
    return tqdm(desc=description, total=total, unit=f" {unit}", disable=None, leave=False, delay=0.3)

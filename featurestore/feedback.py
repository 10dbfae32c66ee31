"""Notes and progress bars. Both go to stderr, so that stdout holds results alone."""

import logging
from typing import NoReturn

from tqdm import tqdm


def note(text: str) -> None:
    """Tell the user something about the work. Programs can silence the `featurestore` logger."""
    logging.getLogger("featurestore").warning(text)


def progress(description: str, total: int, unit: str) -> "tqdm[NoReturn]":
    """A bar with a rate and the time left, silent when stderr is not a terminal."""
    return tqdm(desc=description, total=total, unit=f" {unit}", disable=None, leave=False, delay=0.3)

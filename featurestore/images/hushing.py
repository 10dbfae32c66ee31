"""The imaging libraries' warnings, silenced for one thread's work without undoing another's."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

_IGNORE = ("ignore", None, Warning, re.compile(r"PIL|pydicom|tifffile|featurestore\.images"), 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the imaging libraries' remarks on odd files from the user, who gets a picture or a reason."""
    # `warnings.catch_warnings` swaps the whole list, so one thread would undo another's filter.
    filters = cast("list[Any]", warnings.filters)
    filters.insert(0, _IGNORE)
    try:
        yield
    finally:
        filters.remove(_IGNORE)

"""Columns from paths, by the named groups of a regular expression."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from featurestore.errors import DataError, UsageError

from .spelling import examples


def compile_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(normalize("NFC", text))
    except re.error as error:
        raise UsageError(f"--pattern is not a regular expression: {error}.") from error
    if not pattern.groupindex:
        raise UsageError(r"--pattern needs a named group for each column, as in '(?P<group>patient\d+)'.")
    if taken := {"hash", "path"} & set(pattern.groupindex):
        raise UsageError(f"fstore fills the column {min(taken)!r} itself. Give that group another name.")
    return pattern


def match_paths(pattern: re.Pattern[str], paths: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """A column for each named group, and the paths that do not match."""
    matches = [pattern.search(normalize("NFC", path)) for path in paths]
    if not any(matches):
        raise DataError(f"--pattern '{pattern.pattern}' matches no path. Fit it to these: {examples(paths)}.")
    columns = {name: [(found and found[name]) or "" for found in matches] for name in pattern.groupindex}
    return columns, [path for path, found in zip(paths, matches, strict=True) if not found]

"""The files that were asked for, less those that their names rule out."""

import re
from collections.abc import Sequence
from fnmatch import translate
from itertools import compress

from featurestore.datasets.masks import find_masks
from featurestore.datasets.selection import Selection
from featurestore.datasets.spelling import path_key
from featurestore.sources.walk import Walk, is_clutter

_ABSENT = "no such file"


def walk_selection(selection: Selection, exclude: Sequence[str] = ()) -> Walk:
    """With its paths in order. One file that is named by itself is always taken."""
    if selection.paths is None:
        walk = selection.source.walk()
    elif selection.is_listed:
        walk = Walk(list(set(selection.paths) - {""}))
        walk.drop(sorted(path for path in walk.paths if path.startswith("../")), _ABSENT)
        walk.drop(sorted(path for path in walk.paths if any(map(is_clutter, path.split("/")))), "hidden")
        walk.drop(sorted(compress(walk.paths, selection.source.stamps(walk.paths).keys == b"")), _ABSENT)
    else:
        return Walk(list(selection.paths))
    walk.paths.sort()
    walk.drop(find_masks(walk.paths), "masks")
    if exclude:
        matches = _globs(exclude).match
        walk.drop([path for path in walk.paths if matches(path_key(path))], "excluded")
    odd = [path for path in walk.paths if not path.isascii() and re.search("[\ud800-\udfff]", path)]
    walk.drop(odd, "name is not UTF-8")
    return walk


def _globs(exclude: Sequence[str]) -> re.Pattern[str]:
    """A pattern for paths that hold one of the globs as a run of whole names."""
    keys = [path_key(glob).removeprefix("**/") for glob in exclude]
    forms = [form for key in keys for start in (key, f"*/{key}") for form in (start, f"{start}/*")]
    return re.compile("|".join(map(translate, forms)))

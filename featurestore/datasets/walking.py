"""The files under a folder, and those that are left out before any is read."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from featurestore.datasets.masks import find_masks
from featurestore.datasets.spelling import path_key
from featurestore.errors import DataError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "$recycle.bin"}


@dataclass(frozen=True)
class Walk:
    paths: list[str] = field(default_factory=list)
    """Sorted, relative to the root, with forward slashes."""
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Paths by the reason. A folder's ends in a slash."""

    def drop(self, paths: Sequence[str], reason: str) -> None:
        if dropped := set(paths):
            self.left_out[reason] += paths
            self.paths[:] = [path for path in self.paths if path not in dropped]


def walk_folder(root: Path, exclude: Sequence[str] = ()) -> Walk:
    walk = Walk()
    _descend(root, "", {root, *root.parents}, walk)
    walk.paths.sort()
    walk.drop(find_masks(walk.paths), "masks")
    if exclude:
        matches = _globs(exclude).match
        walk.drop([path for path in walk.paths if matches(path_key(path))], "excluded")
    odd = [path for path in walk.paths if not path.isascii() and re.search("[\ud800-\udfff]", path)]
    walk.drop(odd, "name is not UTF-8")
    return walk


def _descend(folder: Path, prefix: str, ancestors: set[Path], walk: Walk) -> None:
    """`folder` and `ancestors` are resolved paths, and `prefix` is how the root reaches the folder."""
    try:
        files, folders, others = _entries(folder)
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from error
    if prefix and "zarr.json" in files:
        walk.left_out["a feature store"].append(prefix)
        return
    walk.paths.extend([prefix + name for name in files])
    for name in others:
        walk.left_out["broken link or special file"].append(prefix + name)
    for name in sorted(folders):
        target, path = (folder / name).resolve(), f"{prefix}{name}/"
        if target in ancestors:
            walk.left_out["link to an enclosing folder"].append(path)
        else:
            _descend(target, path, ancestors | {target}, walk)


def _entries(folder: Path) -> tuple[list[str], list[str], list[str]]:
    """The names of the files, the folders and the rest."""
    files: list[str] = []
    folders: list[str] = []
    others: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name[0] == "." or name.lower() in _CLUTTER:
                continue
            try:
                (files if entry.is_file() else folders if entry.is_dir() else others).append(name)
            except OSError:
                others.append(name)
    return files, folders, others


def _globs(exclude: Sequence[str]) -> re.Pattern[str]:
    """A pattern for paths that hold one of the globs as a run of whole names."""
    keys = [path_key(glob).removeprefix("**/") for glob in exclude]
    forms = [form for key in keys for start in (key, f"*/{key}") for form in (start, f"{start}/*")]
    return re.compile("|".join(map(translate, forms)))

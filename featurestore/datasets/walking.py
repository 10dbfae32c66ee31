"""The files under a folder, and those that are left out before any is read."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from featurestore.datasets.layout import IMAGES_FOLDER
from featurestore.datasets.spelling import path_key
from featurestore.errors import DataError
from featurestore.images.formats import is_named_as_image

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "$recycle.bin"}
_MASKS_FOLDER = re.compile(r"(.*[ _-])?(masks?|segmentations?|annotations?|labels?|ground[ _-]?truth|gt)", re.I)
_MASK_FILE = re.compile(r"(.+)[ _-]mask(?:[ _-]?\d+)?\.\w+", re.I)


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
    if exclude:
        matches = _globs(exclude).match
        walk.drop([path for path in walk.paths if matches(path_key(path))], "excluded")
    walk.drop(_mask_files(walk.paths), "masks")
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
    # Among other class folders, `masks` may well be a class.
    alone_with_images = len(folders) == 1 and any(map(is_named_as_image, files))
    beside_images = alone_with_images or any(map(IMAGES_FOLDER.fullmatch, folders))
    for name in sorted(folders):
        target, path = (folder / name).resolve(), f"{prefix}{name}/"
        if target in ancestors:
            walk.left_out["link to an enclosing folder"].append(path)
        elif _MASKS_FOLDER.fullmatch(name) and (beside_images or _has_namesakes(target, files)):
            masks = Walk()
            _descend(target, path, ancestors | {target}, masks)
            walk.left_out["masks"] += sorted(masks.paths)
        else:
            _descend(target, path, ancestors | {target}, walk)


def _has_namesakes(folder: Path, files: list[str]) -> bool:
    stems = {Path(name).stem for name in files if is_named_as_image(name)}
    return bool(stems) and any(file.stem in stems for file in folder.glob("*"))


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


def _mask_files(paths: list[str]) -> list[str]:
    """Such as `7_mask.png`, where `7.png` lies beside it."""
    masks = [found for path in paths if "mask" in path.lower() and (found := _MASK_FILE.fullmatch(path))]
    stems = {path.rpartition(".")[0] for path in paths} if masks else set()
    return [mask[0] for mask in masks if mask[1] in stems]

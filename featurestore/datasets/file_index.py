"""Which image files the cells of a table's column name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from featurestore.datasets.layout import last_split, own_names
from featurestore.datasets.spelling import path_key, tidy, without_decimals
from featurestore.images.formats import is_named_as_image

_AROUND_LINKED_PATH = re.compile(r".*\?d=|\?.*|.*/upload/(\d+/)?[0-9a-f]{8}-")
"""A link's query, and what Label Studio puts before a file's path or name."""


class FileIndex:
    """Finds files by relative path, any tail of it, or a longer path; with or without their extension."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self.root, self.paths = root, paths
        self._root_name = path_key(root.name)
        self._keys: dict[str, str] = {}
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._tails: dict[str, list[int]] = defaultdict(list)
        for file, path in enumerate(paths):
            key = path_key(path)
            for form in {key, _stem(key)}:
                self._whole[form].append(file)
                for tail in _tails(form):
                    self._tails[tail].append(file)

    def knows(self, cell: str) -> bool:
        """Whether the cell ends in the name of some file."""
        return bool(self._key(cell))

    def has_path(self, cell: str) -> bool:
        """Whether all of the cell is the end of some file's path."""
        return path_key(cell) in self._tails

    def in_split(self, split: str, files: list[int]) -> list[int]:
        """The files, without those whose folders name another split. The root is among their folders."""
        return [file for file in files if self._split_of(file) in (split, "")] if split else files

    def find(self, cells: Iterable[str], folder: str = "") -> dict[str, list[int]]:
        """The candidate files of each cell that has any. `folder` is the table's own, if that lies below the root.

        A looser reading serves only if no cell fits a stricter one. Otherwise the row of an absent
        `train/1.png` would label `test/1.png`.
        """
        keys = {cell: key for cell in set(cells) if (key := self._key(cell))}
        keys = {cell: key for cell, key in keys.items() if not (key.isdigit() and key != cell and key in keys)}
        readings = [self._within_root, self._within_any_folder, self._by_name]
        if folder:
            readings.insert(0, lambda key: self._whole.get(f"{path_key(folder)}/{key}", []))
        for read in readings:
            found = {cell: self._best(cell, files) for cell, key in keys.items() if (files := read(key))}
            claimed = {file for files in found.values() for file in files}
            # Images are often converted after their table is written.
            converted = {cell: read(_stem(key)) for cell, key in keys.items() if cell not in found}
            found |= {cell: files for cell, files in converted.items() if files and claimed.isdisjoint(files)}
            if found:
                return found
        return {}

    def _key(self, cell: str) -> str:
        if cell not in self._keys:
            self._keys[cell] = self._as_path(cell)
        return self._keys[cell]

    def _as_path(self, cell: str) -> str:
        """The cell as a path that ends in a file's name, if need be as a link or a number that lost its zeros."""
        if self._has_name(key := path_key(cell)):
            return key
        if "/" in cell or "%" in cell:
            key = path_key(unquote(_AROUND_LINKED_PATH.sub("", cell)))
        elif (number := without_decimals(key)).isdigit():
            key = number.zfill(self._number_width)
        else:
            return ""
        return key if self._has_name(key) else ""

    def _has_name(self, key: str) -> bool:
        name = key.rpartition("/")[2]
        return name in self._tails or ("." in name and _stem(name) in self._tails)

    @cached_property
    def _number_width(self) -> int:
        """Only where all numbered files are padded alike can `7` mean nothing but `007`."""
        widths = {len(name) for name in self._tails if name.isdigit()}
        return widths.pop() if len(widths) == 1 else 0

    @cached_property
    def _root_names(self) -> list[str]:
        return own_names(self.root)

    def _within_root(self, key: str) -> list[int]:
        exact = self._whole.get(key) or self._tails.get(key)
        return exact or self._first(tail for tail in _tails(key) if f"/{key}".endswith(f"/{self._root_name}/{tail}"))

    def _within_any_folder(self, key: str) -> list[int]:
        return self._in_split_of(key, self._first(_tails(key)))

    def _by_name(self, key: str) -> list[int]:
        return self._in_split_of(key, next((self._tails[tail] for tail in _tails(key) if tail in self._tails), []))

    def _in_split_of(self, key: str, files: list[int]) -> list[int]:
        return self.in_split(last_split(key.split("/")[:-1]), files) if files else []

    def _split_of(self, file: int) -> str:
        return last_split([*self._root_names, *self.paths[file].split("/")[:-1]])

    def _first(self, keys: Iterable[str]) -> list[int]:
        return next((self._whole[key] for key in keys if key in self._whole), [])

    def _best(self, cell: str, files: list[int]) -> list[int]:
        """Of a few files whose paths differ only in case, the one that is spelt as in the cell."""
        if not 1 < len(files) < 10:
            return files
        path = "/" + tidy(cell).replace("\\", "/").removeprefix("./")
        own = {file: f"/{tidy(self.paths[file])}" for file in files}
        spelt = [file for file in files if own[file].endswith(path) or path.endswith(own[file])]
        one_path = len({path_key(self.paths[file]) for file in files}) == 1
        return spelt if spelt and one_path else files


def _stem(key: str) -> str:
    """Only an image's extension is cut, as a DICOM file's whole name is often numbers and dots."""
    return key.rpartition(".")[0] if is_named_as_image(key) else key


def _tails(key: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    tails = [key]
    while key := key.partition("/")[2]:
        tails.append(key)
    return tails

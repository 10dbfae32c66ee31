"""Which image files the cells of a table's column name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from featurestore.datasets.spelling import path_key, tidy
from featurestore.images.formats import is_named_as_image


class FileIndex:
    """Finds files by relative path, any tail of it, or a longer path; with or without their extension."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self.paths = paths
        self._root_name = path_key(root.name)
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
        name = path_key(cell).rpartition("/")[2]
        return name in self._tails or _stem(name) in self._tails

    def find(self, cells: Iterable[str]) -> dict[str, list[int]]:
        """The candidate files of each cell that has any.

        A looser reading serves only if no cell fits a stricter one. Otherwise the row of an absent
        `train/1.png` would label `test/1.png`.
        """
        keys = {cell: path_key(cell) for cell in set(cells)}
        for read in self._within_root, self._within_any_folder, self._by_name:
            found = {cell: self._best(cell, files) for cell, key in keys.items() if (files := read(key))}
            claimed = {file for files in found.values() for file in files}
            # Images are often converted after their table is written.
            converted = {cell: read(_stem(key)) for cell, key in keys.items() if cell not in found}
            found |= {cell: files for cell, files in converted.items() if files and claimed.isdisjoint(files)}
            if found:
                return found
        return {}

    def _within_root(self, key: str) -> list[int]:
        exact = self._whole.get(key) or self._tails.get(key)
        return exact or self._first(tail for tail in _tails(key) if f"/{key}".endswith(f"/{self._root_name}/{tail}"))

    def _within_any_folder(self, key: str) -> list[int]:
        return self._first(_tails(key))

    def _by_name(self, key: str) -> list[int]:
        return next((self._tails[tail] for tail in _tails(key) if tail in self._tails), [])

    def _first(self, keys: Iterable[str]) -> list[int]:
        return next((self._whole[key] for key in keys if key in self._whole), [])

    def _best(self, cell: str, files: list[int]) -> list[int]:
        """Of a few files whose names differ only in case, the one that is spelt as in the cell."""
        if not 1 < len(files) < 10:
            return files
        name = tidy(cell).replace("\\", "/").rpartition("/")[2]
        spelt = [file for file in files if tidy(self.paths[file]).rpartition("/")[2] == name]
        one_path = len({path_key(self.paths[file]) for file in files}) == 1
        return spelt if spelt and one_path else files


def _stem(key: str) -> str:
    """Only an image's extension is cut, as a DICOM file's whole name is often numbers and dots."""
    return key.rpartition(".")[0] if is_named_as_image(key) else key


def _tails(key: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    names = key.split("/")
    return ["/".join(names[start:]) for start in range(len(names))]

"""The images that `predict` and `similar` are given: files of any source, or bytes, PIL images and arrays."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from io import BufferedIOBase, IOBase
from typing import Any, TypeAlias, cast

import numpy as np
from PIL import Image

from featurestore.arrays import Array, Indices
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.pictures import read_picture
from featurestore.datasets.scanning import note_left_out, scan, scan_images
from featurestore.datasets.selection import Selection, select_images
from featurestore.errors import UnreadableImageError, UsageError
from featurestore.feedback import note
from featurestore.images.decoding import decode, picture_of
from featurestore.images.picture import Picture
from featurestore.requests import Images, Labelling, each_of
from featurestore.sources.image_source import ImageSource, SourceFile

Loose: TypeAlias = bytes | Image.Image | Array
"""An image that is in no file."""
NewImages: TypeAlias = Images | Loose | Iterable[str | os.PathLike[str] | Loose]
Opener: TypeAlias = Callable[[], Picture]

_LOOSE = bytes, bytearray, memoryview, Image.Image, np.ndarray
_MOST_CHANNELS = 4
_UNSAID = Labelling()


@dataclass(frozen=True, eq=False)
class Newcomers:
    """A row for each image. Pixels that are in no file have their place in the list as their path."""

    rows: Dataset
    openers: Mapping[str, Opener]
    """By hash. Each raises an UnreadableImageError with the reason, if it has no picture to give."""
    places: Indices
    """Each row's place among the `given` images."""
    given: int
    source: ImageSource | None
    """That of the files, if there are any."""

    @classmethod
    def of(cls, images: NewImages, how: Labelling = _UNSAID, wanted: Sequence[str] = ()) -> "Newcomers":
        """A list or a table keeps its order and its repeats; all else is in the order of its paths.

        Only if some columns are `wanted` are the files described, as `add` would do it.
        """
        if isinstance(images, str | os.PathLike) or hasattr(images, "columns"):
            selection = select_images(cast("Images", images), how.path_column)
            rows, openers = _files(selection, how, wanted)
            if not selection.table:
                return cls(rows, openers, np.arange(len(rows)), len(rows), selection.source)
            places, found = _places(selection, rows)
            return cls(rows.take(found), openers, places, len(selection.paths or ()), selection.source)
        if not (items := _items(images)):
            raise UsageError("The list of images is empty. Give at least one.")
        paths = {place: item for place, item in enumerate(items) if not isinstance(item, _LOOSE)}
        records: dict[int, dict[str, str]] = {}
        rows, openers, source = Dataset("", {}), {}, None
        if paths:
            selection = select_images(list(paths.values()))
            (rows, openers), source = _files(selection, how, wanted), selection.source
            listed, found = _places(selection, rows)
            for place, row in zip(np.array(list(paths))[listed].tolist(), found, strict=True):
                records[place] = {name: values[row] for name, values in rows.columns.items()}
        for place, item in enumerate(items):
            if place not in paths:
                key, openers[key] = _loose(item)
                records[place] = {"hash": key, "path": str(place)}
        if any(isinstance(item, np.ndarray) and item.itemsize > 2 for item in items):
            note("Arrays of floats or wide integers are stretched, as deep files are. For 8-bit pixels, give uint8.")
        order, names = sorted(records), dict.fromkeys([*CORE_COLUMNS, *rows.columns])
        columns = {name: np.array([records[place].get(name, "") for place in order], object) for name in names}
        return cls(replace(rows, columns=columns), openers, np.array(order), len(items), source)

    def pictures(self, hashes: Sequence[str], unreadable: dict[str, str]) -> Iterator[tuple[str, Picture]]:
        """Those that can be read. `unreadable` gains the reason for each of the others."""

        def attempt(image: str) -> Picture | None:
            try:
                return self.openers[image]()
            except UnreadableImageError as error:
                unreadable[image] = str(error)
                return None

        opened = zip(hashes, (self.source.map if self.source else map)(attempt, hashes), strict=True)
        return ((image, picture) for image, picture in opened if picture)

    def with_columns(self, columns: Mapping[str, Any]) -> "Newcomers":
        """Each is one value for all the images that were given, or a value for each."""
        added = {}
        for name, given in columns.items():
            values = np.asarray(given, object)
            if values.shape not in ((), (self.given,)):
                raise UsageError(f"{name} has {values.size:,} values for {self.given:,} images. Give one for each.")
            cells = np.broadcast_to(values, self.given)[self.places]
            added[name] = np.array([_text(cell) for cell in cells], object)
        return replace(self, rows=replace(self.rows, columns={**self.rows.columns, **added}))


def is_of_a_file(key: str) -> bool:
    """Whether a row's `hash` is the SHA-256 of a file's bytes, which bare pixels do not have."""
    return len(key) == 64


def _places(selection: Selection, rows: Dataset) -> tuple[Indices, Indices]:
    """The places among the listed paths of those that were found, and the row of each."""
    known = {path: row for row, path in enumerate(rows["path"])}
    found = np.array([known.get(path, -1) for path in selection.paths or ()])
    return np.flatnonzero(found >= 0), found[found >= 0]


def _text(cell: object) -> str:
    return "" if cell is None or str(cell) in ("nan", "<NA>") else str(cell)


def _items(images: Any) -> list[Any]:
    if isinstance(images, np.ndarray):
        is_several = images.dtype.kind in "OU" or images.ndim == 4 or (images.ndim == 3 and not _is_image(images))
        return list(images) if is_several and images.ndim else [images]
    is_one = isinstance(images, (*_LOOSE, IOBase)) or not isinstance(images, Iterable)
    return [each.read() if isinstance(each, BufferedIOBase) else each for each in ([images] if is_one else images)]


def _is_image(values: Array) -> bool:
    has_shape = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= _MOST_CHANNELS)
    return has_shape and values.size > 0 and values.dtype.kind in "biuf"


def _files(selection: Selection, how: Labelling, wanted: Sequence[str]) -> tuple[Dataset, dict[str, Opener]]:
    rows = _described(selection, how, wanted) if wanted else scan_images(selection)
    files = zip(rows["hash"], rows["path"], strict=True)
    return rows, {image: partial(_read, SourceFile(selection.source, path), image) for image, path in files}


def _described(selection: Selection, asked: Labelling, wanted: Sequence[str]) -> Dataset:
    from featurestore.adding.remembered import recall
    from featurestore.datasets.describing import check_options, describe

    check_options(how := recall(asked, selection, ()))
    if each_of(how.labels):
        named = (*CORE_COLUMNS, *re.compile(how.pattern or "").groupindex)
        how = replace(how, label_column="", keep_column=[name for name in wanted if name not in named])
    found = scan(selection)
    note_left_out(found.left_out)
    rows, notes = describe(found.dataset, found.patients, how, selection)
    for text in notes:
        note(text)
    return rows


def _read(file: SourceFile, image: str) -> Picture:
    if picture := read_picture(file, image):
        return picture
    raise UnreadableImageError("the file changed, went or cannot be opened")


def _loose(item: Loose) -> tuple[str, Opener]:
    if not isinstance(item, Image.Image | np.ndarray):
        return sha256(item).hexdigest(), lambda: decode(bytes(item))
    if isinstance(item, np.ndarray) and not _is_image(item):
        raise UsageError(
            f"An array of the shape {item.shape} and the type {item.dtype} is no image. "
            "Give numbers (height, width) or (height, width, channels), with the channels last."
        )
    return str(id(item)), partial(picture_of, item)

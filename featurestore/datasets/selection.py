"""What a user gives as the images: all of a source, one file, or the files that a list or a table names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from featurestore.datasets.dataset import Dataset
from featurestore.datasets.layout import name_after
from featurestore.datasets.path_tables import PathTable, is_named_as_table, read_path_table, table_of_frame
from featurestore.errors import DataError, UsageError
from featurestore.requests import Images
from featurestore.sources.image_source import ImageSource, SourceFile
from featurestore.sources.kinds import file_at, source_at
from featurestore.sources.locations import absolute, beneath, common_folder, seen_from

LISTING = "listing"
"""The option of a dataset whose files were listed: the place of their table, or an empty text if Python gave them."""
FRAME, IMPORTED_FILE = "<DataFrame>", "<imported file>"
"""Stand for the file names of label tables that cannot be read again."""
_PROBES = 20


@dataclass(frozen=True)
class Selection:
    source: ImageSource
    location: str
    """What `fstore add` takes for it; an empty text if it came from Python."""
    paths: list[str] | None = None
    """None for all that the source has. With a table, one for each of its rows."""
    table: PathTable | None = None
    is_listed: bool = False

    def __str__(self) -> str:
        return self.location or f"the paths that were given, under {self.source.root}"

    @property
    def name(self) -> str:
        return name_of_table(self.location) or name_after(self.source.place)

    @property
    def argument(self) -> str:
        """What to write after `fstore add`, in a message."""
        return quote(self.location or "IMAGES")

    @classmethod
    def of(cls, dataset: Dataset) -> "Selection":
        """What was added. The neighbours of one file, or of listed ones, were never asked for."""
        source, paths = source_at(dataset.root), dataset["path"].tolist()
        if (listing := dataset.options.get(LISTING)) is not None:
            return cls(source, beneath(dataset.root, str(listing)) if listing else "", paths, is_listed=True)
        if len(paths) == 1 and "/" not in paths[0]:
            return cls(source, beneath(dataset.root, paths[0]), paths)
        return cls(source, dataset.root)


def select_images(images: Images, path_column: str | None = None) -> Selection:
    if isinstance(images, str | os.PathLike):
        return _at(os.fspath(images), path_column)
    if hasattr(images, "columns"):
        table = table_of_frame(images, file_at(FRAME), path_column)
        return _listed(table.locations, "", table)
    here = absolute("")
    return _listed([beneath(here, os.path.expanduser(path)) for path in _texts(images)], "")  # noqa: PTH111


def name_of_table(images: Images) -> str:
    """What a table of paths calls its dataset, as several may share one folder. An empty text for all else."""
    if not (isinstance(images, str | Path) and is_named_as_table(str(images))):
        return ""
    place = file_at(images).place
    return name_after(place.parent / Path(place.name.removesuffix(".gz")).stem)


def _at(location: str, path_column: str | None) -> Selection:
    if (source := source_at(absolute(location))).exists():
        return Selection(source := source.unwrapped(), source.root)
    if not (file := file_at(location)).exists():
        raise DataError(f"There is no folder or file at {location}. Check the path.")
    if is_named_as_table(file.name):
        table = read_path_table(file, path_column)
        return _listed(table.locations, str(file), table)
    _refuse_an_archive(file)
    return Selection(file.source, str(file), [file.path])


def _refuse_an_archive(file: SourceFile) -> None:
    if file.name.lower().endswith(".zip"):
        raise DataError(f"No images can be read in {file}. A zip must lie on a disk, in no other zip, and hold files.")


def _texts(paths: Iterable[object]) -> list[str]:
    texts = []
    for path in paths if isinstance(paths, Iterable) else [paths]:
        if not (isinstance(path, str | os.PathLike) and isinstance(text := os.fspath(path), str)):
            raise UsageError(f"Images are given by their paths, not as {type(path).__name__}. Save them as files.")
        texts.append(text)
    return texts


def _listed(files: list[str], location: str, table: PathTable | None = None) -> Selection:
    """Paths are relative to the deepest folder that holds all the files. A blank row keeps its empty text."""
    if not any(files):
        raise DataError("The list of images is empty. Give at least one path.")
    folder = _folder_of(sorted(filter(None, files)))
    inside = f"{folder}/"
    paths = [file[len(inside) :] if file.startswith(inside) else file and seen_from(folder, file) for file in files]
    return Selection(source_at(absolute(folder)), location, paths, table, is_listed=True)


def _folder_of(files: list[str]) -> str:
    """From the first and last that exist, in order, so that a stray cell such as `Total` changes no other path."""
    widest, ends = common_folder(files), (files[:_PROBES], files[: -_PROBES - 1 : -1])
    source = source_at(absolute(widest))
    found = [next((file for file in end if SourceFile(source, seen_from(widest, file)).exists()), "") for end in ends]
    return common_folder(found) if all(found) else widest

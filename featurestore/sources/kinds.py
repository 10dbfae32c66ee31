"""Every kind of image source, and which of them a location is."""

from pathlib import Path

from featurestore.sources.archive import ZipArchive
from featurestore.sources.image_source import ImageSource, SourceFile
from featurestore.sources.local import LocalFolder
from featurestore.sources.locations import absolute, folder_and_name
from featurestore.sources.prefix import S3Prefix

KINDS: tuple[type[ImageSource], ...] = (S3Prefix, ZipArchive, LocalFolder)
"""The first that claims a location has it."""


def source_at(root: str) -> ImageSource:
    """The source with this root, such as a dataset's. It need not exist."""
    return next(kind for kind in KINDS if kind.claims(root))(root)


def file_at(location: str | Path) -> SourceFile:
    """The file at a location, in the source of its folder. If it is a link, it keeps its own name."""
    folder, name = folder_and_name(str(location))
    return SourceFile(source_at(absolute(folder)), name)

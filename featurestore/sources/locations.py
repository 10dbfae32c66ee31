"""Locations as text: a path of this machine, which may lead on into a zip, or `s3://bucket/key`."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

from featurestore.errors import DataError

S3 = "s3://"


def absolute(location: str | Path) -> str:
    """The one spelling of a location, with links followed."""
    if str(location).startswith(S3):
        return beneath(str(location), "")
    return os.path.realpath(Path(location).expanduser())


def beneath(folder: str, path: str) -> str:
    """Where a path leads from a folder. One that is whole already stays as it is."""
    if path.startswith(S3):
        folder, path = path, ""
    if folder.startswith(S3) and not os.path.isabs(path):  # noqa: PTH117
        return S3 + posixpath.normpath(f"/{folder.removeprefix(S3)}/{path}").lstrip("/")
    return os.path.normpath(os.path.join(folder, path))  # noqa: PTH118


def seen_from(folder: str, location: str) -> str:
    """What `beneath` takes to come back to the location: a relative path, wherever one leads there."""
    if folder.startswith(S3) != location.startswith(S3):
        return location
    return os.path.relpath(location.replace(S3, "/", 1), folder.replace(S3, "/", 1)).replace(os.sep, "/")


def folder_and_name(location: str) -> tuple[str, str]:
    if location.startswith(S3):
        return beneath(location, ".."), posixpath.basename(absolute(location))
    return os.path.split(location)


def common_folder(files: Sequence[str]) -> str:
    """The deepest folder that holds all the files."""
    ends = min(files), max(files)
    if len({tuple(file.split("/")[:3]) if file.startswith(S3) else () for file in ends}) > 1:
        raise DataError(f"{ends[0]} and {ends[1]} are not in one bucket. Add each bucket or disk as its own dataset.")
    folders = [folder_and_name(file)[0].removeprefix(S3) for file in ends]
    return S3 + posixpath.commonpath(folders) if ends[0].startswith(S3) else os.path.commonpath(folders)

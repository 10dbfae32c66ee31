"""A folder or one image file to a dataset that is not saved yet."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from featurestore.arrays import Texts
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.hashing import FileState, Inspection, inspect_files
from featurestore.datasets.layout import name_after
from featurestore.datasets.walking import Walk, walk_folder
from featurestore.errors import DataError
from featurestore.requests import Several, listed
from featurestore.wording import examples

_LEFT_OUT = {FileState.UNREAD: "cannot be opened", FileState.PASSED_OVER: "not an image"}
_DAMAGED = {
    FileState.EMPTY: "empty",
    FileState.OTHER: "content is not a supported image",
    FileState.CUT_SHORT: "seems cut short",
}


@dataclass(frozen=True)
class Scan:
    dataset: Dataset
    left_out: dict[str, list[str]]
    """Paths that have no row, by the reason."""
    damaged: dict[str, list[str]]
    """Paths that have a row but are unlikely to give a picture, by the reason."""
    patients: Texts
    """For each row, the token of its DICOM patient id."""


def scan_images(images: str | Path) -> Dataset:
    """The rows of a folder, or the one row of a file. No label is read, so no layout is refused."""
    files = scan(images, ()).dataset
    return replace(files, columns={name: np.full(len(files), "", object) for name in CORE_COLUMNS} | {**files.columns})


def root_of(images: str | Path) -> Path:
    """The folder itself, or the one that a single file lies in."""
    path = Path(images).expanduser()
    if not (path.is_dir() or path.is_file()):
        raise DataError(f"There is no folder or file at {images}. Check the path.")
    return (path if path.is_dir() else path.parent).resolve()


def scan(images: str | Path, exclude: Several) -> Scan:
    """The image files, as a dataset that has only the columns `hash` and `path`."""
    root, path = root_of(images), Path(images).expanduser()
    walk = walk_folder(root, listed(exclude)) if path.is_dir() else Walk([path.name])
    prefix = os.path.join(root, "")  # noqa: PTH118
    inspection = inspect_files([prefix + path for path in walk.paths], images_only=True)
    damaged = _paths_by_reason(walk.paths, inspection, _DAMAGED)
    for reason, paths in _paths_by_reason(walk.paths, inspection, _LEFT_OUT).items():
        walk.drop(paths, reason)
    left_out = {reason: paths for reason, paths in walk.left_out.items() if paths}
    if not walk.paths:
        raise _no_images(images, left_out)
    kept = ~np.isin(inspection.verdicts, list(_LEFT_OUT))
    columns = {"hash": inspection.hashes[kept], "path": np.array(walk.paths, object)}
    return Scan(Dataset(name_after(root), columns, str(root)), left_out, damaged, inspection.patients[kept])


def _paths_by_reason(paths: list[str], inspection: Inspection, reasons: dict[FileState, str]) -> dict[str, list[str]]:
    rows = {reason: np.flatnonzero(inspection.verdicts == verdict) for verdict, reason in reasons.items()}
    return {reason: [paths[row] for row in own] for reason, own in rows.items() if len(own)}


def _no_images(images: str | Path, left_out: dict[str, list[str]]) -> DataError:
    reasons = "".join(f"\n{reason}: {examples(paths)}" for reason, paths in left_out.items())
    return DataError(f"No images were found at {images}. Pass the folder that holds them, unpacked.{reasons}")

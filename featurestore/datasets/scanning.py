"""The images that a user gave to a dataset that is not saved yet."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Texts
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.hashing import FileState, Inspection, inspect_files
from featurestore.datasets.selection import Selection, select_images
from featurestore.datasets.walking import walk_selection
from featurestore.errors import DataError
from featurestore.feedback import note
from featurestore.requests import Images, Several, listed
from featurestore.wording import counted, examples

_NO_IMAGE = "not an image"
_LEFT_OUT = {FileState.UNREAD: "cannot be opened", FileState.PASSED_OVER: _NO_IMAGE}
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


def scan_images(images: Images | Selection) -> Dataset:
    """The rows of images that are no dataset. No label is read, so no layout is refused."""
    found = scan(images)
    note_left_out({reason: paths for reason, paths in found.left_out.items() if reason != _NO_IMAGE})
    blank = {name: np.full(len(found.dataset), "", object) for name in CORE_COLUMNS}
    return replace(found.dataset, columns=blank | {**found.dataset.columns})


def note_left_out(left_out: dict[str, list[str]]) -> None:
    for reason, paths in left_out.items():
        note(f"Left out {counted(len(paths), 'file')} ({reason}): {examples(paths)}.")


def scan(images: Images | Selection, exclude: Several = ()) -> Scan:
    """The image files, as a dataset that has only the columns `hash` and `path`."""
    selection = images if isinstance(images, Selection) else select_images(images)
    walk = walk_selection(selection, listed(exclude))
    inspection = inspect_files(selection.source, walk.paths, images_only=True)
    damaged = _paths_by_reason(walk.paths, inspection, _DAMAGED)
    dropped = defaultdict(list)
    for reason, paths in _paths_by_reason(walk.paths, inspection, _LEFT_OUT).items():
        for path in paths:
            dropped[inspection.troubles.get(path, reason)].append(path)
    for reason, paths in dropped.items():
        walk.drop(paths, reason)
    left_out = {reason: paths for reason, paths in walk.left_out.items() if paths}
    if not walk.paths:
        raise _no_images(selection, left_out)
    kept = ~np.isin(inspection.verdicts, list(_LEFT_OUT))
    columns = {"hash": inspection.hashes[kept], "path": np.array(walk.paths, object)}
    return Scan(Dataset(selection.name, columns, selection.source.root), left_out, damaged, inspection.patients[kept])


def _paths_by_reason(paths: list[str], inspection: Inspection, reasons: dict[FileState, str]) -> dict[str, list[str]]:
    rows = {reason: np.flatnonzero(inspection.verdicts == verdict) for verdict, reason in reasons.items()}
    return {reason: [paths[row] for row in own] for reason, own in rows.items() if len(own)}


def _no_images(selection: Selection, left_out: dict[str, list[str]]) -> DataError:
    reasons = "".join(f"\n{reason}: {examples(paths)}" for reason, paths in left_out.items())
    return DataError(f"No images were found at {selection}. Pass the folder or zip that holds them.{reasons}")

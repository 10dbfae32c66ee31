"""Whether a dataset's folder still holds what `add` found there."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

from featurestore.datasets.changes import changes_between
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.scanning import scan
from featurestore.datasets.spelling import counted, examples
from featurestore.errors import DataError
from featurestore.feedback import note


def check_folder(dataset: Dataset) -> None:
    """Refuse an edited file, as its path would keep the old vector, and mention other changes."""
    try:
        found = scan(_source(dataset), dataset.options.get("exclude", ())).dataset
    except DataError:  # a teammate needs no images while nothing is missing
        return
    changes = changes_between(replace(dataset, columns={name: dataset[name] for name in found.columns}), found)
    kinds = "; ".join(f"{len(paths):,} {kind} ({examples(paths)})" for kind, paths in changes.items())
    message = f"The files of {dataset.name!r} have changed since they were added: {kinds}.\n{_cure(dataset)}"
    if "edited" in changes:
        raise DataError(message)
    if changes:
        note(message)


def require_folder(dataset: Dataset) -> None:
    if not Path(dataset.root).is_dir():
        raise DataError(
            f"The images of {dataset.name!r} are not at {dataset.root}.\n"
            f"Say where they are, then run this again: fstore add IMAGES --dataset {quote(dataset.name)}"
        )


def lost_files(dataset: Dataset, hashes: set[str]) -> DataError:
    paths = [path for image, path in zip(dataset["hash"], dataset["path"], strict=True) if image in hashes]
    return DataError(
        f"{counted(len(paths), 'file')} changed, went or cannot be opened: {examples(paths)}.\n{_cure(dataset)}"
    )


def _source(dataset: Dataset) -> str:
    """What was added: the folder, or one file whose neighbours were never asked for."""
    is_one_file = len(dataset) == 1 and "/" not in dataset["path"][0]
    return str(Path(dataset.root, dataset["path"][0])) if is_one_file else dataset.root


def _cure(dataset: Dataset) -> str:
    command = f"fstore add {quote(_source(dataset))} --dataset {quote(dataset.name)}"
    return f"Take the folder as it is now, then run this again: {command}"

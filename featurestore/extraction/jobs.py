"""The work of an extraction: which images lack which feature sets, and what became of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby

import numpy as np

from featurestore.cohorts.outdated import Doubts
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.pictures import read_picture
from featurestore.errors import UnreadableImageError
from featurestore.images.picture import Picture
from featurestore.sources.image_source import ImageSource, SourceFile
from featurestore.sources.kinds import source_at
from featurestore.specs import Spec
from featurestore.storage.store import Store

_LOT_IMAGES = 128


@dataclass(frozen=True)
class Job:
    """One image, every file that should hold it, and the feature sets that lack it."""

    hash: str
    source: ImageSource
    paths: Sequence[str]
    specs: Sequence[Spec]
    outdated: Sequence[Spec] = ()
    """Those of the sets that do have a row, but from an older decoder."""


@dataclass(frozen=True)
class Lot:
    """The jobs whose hashes start alike. All who run the same extraction cut it into the same lots."""

    key: str
    jobs: Sequence[Job]


@dataclass
class Harvest:
    computed: Counter[Spec] = field(default_factory=Counter)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The reason for each hash."""
    lost: set[str] = field(default_factory=set)
    """The hashes that none of their files has any more."""
    flat: set[str] = field(default_factory=set)
    """The hashes of pictures that came out in one colour, though their files hold several."""

    def update(self, other: "Harvest") -> None:
        self.computed.update(other.computed)
        self.unreadable.update(other.unreadable)
        self.lost.update(other.lost)
        self.flat.update(other.flat)

    def open(self, job: Job) -> Picture | None:
        """The picture in the first of the job's files that still has it; else None, and the cause is kept here."""
        for path in job.paths:
            try:
                if picture := read_picture(SourceFile(job.source, path), job.hash):
                    return picture
            except UnreadableImageError as error:
                self.unreadable[job.hash] = str(error)
                return None
        self.lost.add(job.hash)
        return None


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


def skipped_files(dataset: Dataset, unreadable: Mapping[str, str]) -> list[Skipped]:
    files = zip(dataset["hash"], dataset["path"], strict=True)
    return [Skipped(path, unreadable[image]) for image, path in files if image in unreadable]


def missing_jobs(store: Store, dataset: Dataset, specs: Sequence[Spec]) -> list[Job]:
    """In the order of their hashes. A damaged row counts as missing, which is how it is healed.

    So does an outdated row, where the image is at hand.
    """
    paths: dict[str, list[str]] = {}
    for image, path in zip(dataset["hash"], dataset["path"], strict=True):
        paths.setdefault(image, []).append(path)
    hashes = sorted(paths)
    held = np.column_stack([store.features[spec].holds(hashes) for spec in specs])
    doubts = Doubts.of(store, hashes)
    outdated = held & np.column_stack([doubts.outdated(spec) for spec in specs])
    source = source_at(dataset.root)
    if len(old := np.flatnonzero(outdated.any(axis=1))):
        there = source.present([path for row in old for path in paths[hashes[row]]])
        outdated[old] &= np.array([[not there.isdisjoint(paths[hashes[row]])] for row in old])
    lacks = ~held | outdated

    def job(row: int) -> Job:
        missing, old = list(compress(specs, lacks[row])), list(compress(specs, outdated[row]))
        return Job(hashes[row], source, paths[hashes[row]], missing, old)

    return [job(row) for row in np.flatnonzero(lacks.any(axis=1)).tolist()]


def cut_into_lots(jobs: Sequence[Job], specs: Sequence[Spec], files: int) -> list[Lot]:
    """The cuts depend on the size of the dataset and not on what is missing, which changes as others work."""
    bits = (files // _LOT_IMAGES).bit_length()
    task = "+".join(sorted(spec.digest for spec in specs))
    runs = groupby(jobs, lambda job: int(job.hash[:8], 16) >> (32 - bits))
    return [Lot(f"{task}/{bits}/{start}", list(run)) for start, run in runs]


def count_images(lots: Sequence[Lot]) -> int:
    return sum(len(lot.jobs) for lot in lots)

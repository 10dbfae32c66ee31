"""The work of an extraction: which images lack which feature sets, and what became of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import compress, groupby
from pathlib import Path

import numpy as np

from featurestore.arrays import Mask
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.hashing import hash_files
from featurestore.errors import UnreadableImageError
from featurestore.images.decoding import decode
from featurestore.images.limits import MAX_BYTES, check_length
from featurestore.images.picture import Picture
from featurestore.specs import Spec
from featurestore.storage.store import Store

_BLOCK_IMAGES = 128


@dataclass(frozen=True)
class Job:
    """One image, every file that should hold it, and the feature sets that lack it."""

    hash: str
    root: str
    paths: Sequence[str]
    specs: Sequence[Spec]


@dataclass(frozen=True)
class Block:
    """The jobs whose hashes start alike. All who run the same extraction cut it into the same blocks."""

    key: str
    jobs: Sequence[Job]

    def without(self, held: Mapping[Spec, Mask]) -> "Block":
        """What is left, given which of the jobs each set holds."""
        lacks = ([spec for spec in job.specs if not held[spec][row]] for row, job in enumerate(self.jobs))
        jobs = [replace(job, specs=specs) for job, specs in zip(self.jobs, lacks, strict=True) if specs]
        return Block(self.key, jobs)


@dataclass
class Outcome:
    computed: Counter[Spec] = field(default_factory=Counter)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The reason for each hash."""
    lost: set[str] = field(default_factory=set)
    """The hashes that none of their files has any more."""

    def update(self, other: "Outcome") -> None:
        self.computed.update(other.computed)
        self.unreadable.update(other.unreadable)
        self.lost.update(other.lost)

    def open(self, job: Job) -> Picture | None:
        """The picture in the very bytes that have the job's hash; else None, and the cause is kept here."""
        for path in job.paths:
            try:
                if (data := _read(Path(job.root, path), job.hash)) is not None:
                    return decode(data)
            except UnreadableImageError as error:
                self.unreadable[job.hash] = str(error)
                return None
            except OSError:
                continue
        self.lost.add(job.hash)
        return None


def _read(file: Path, image: str) -> bytes | None:
    """The file's bytes, if they have that hash. One that is past the limit is never held in memory."""
    if (length := file.stat().st_size) > MAX_BYTES:
        if hash_files([str(file)]) == [image]:
            check_length(length)
        return None
    data = file.read_bytes()
    return data if sha256(data).hexdigest() == image else None


def missing_jobs(store: Store, dataset: Dataset, specs: Sequence[Spec]) -> list[Job]:
    """In the order of their hashes. A damaged row counts as missing, which is how it is healed."""
    paths: dict[str, list[str]] = {}
    for image, path in zip(dataset["hash"], dataset["path"], strict=True):
        paths.setdefault(image, []).append(path)
    hashes = sorted(paths)
    lacks = ~np.column_stack([store.features[spec].holds(hashes) for spec in specs])
    return [
        Job(hashes[row], dataset.root, paths[hashes[row]], list(compress(specs, lacks[row])))
        for row in np.flatnonzero(lacks.any(axis=1))
    ]


def cut_into_blocks(jobs: Sequence[Job], specs: Sequence[Spec], files: int) -> list[Block]:
    """The cuts depend on the size of the dataset and not on what is missing, which changes as others work."""
    bits = (files // _BLOCK_IMAGES).bit_length()
    task = "+".join(sorted(spec.digest for spec in specs))
    runs = groupby(jobs, lambda job: int(job.hash[:8], 16) >> (32 - bits))
    return [Block(f"{task}/{bits}/{start}", list(run)) for start, run in runs]


def count_images(blocks: Sequence[Block]) -> int:
    return sum(len(block.jobs) for block in blocks)

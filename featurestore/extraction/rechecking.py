"""Which of the images that the first decoder read have kept their pixels. The survey is told, so it is asked once."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

import numpy as np

from featurestore.arrays import Array, Indices, Mask
from featurestore.cohorts.outdated import Doubts
from featurestore.datasets.dataset import Dataset
from featurestore.errors import AccessError, MissingFeaturesError
from featurestore.extraction.jobs import Harvest, Job
from featurestore.extractors.survey import SURVEYORS
from featurestore.feedback import progress
from featurestore.images.picture import Picture
from featurestore.images.pillow_formats import is_plain_png
from featurestore.images.preparing import NORMALISATIONS, normalised
from featurestore.images.revisions import REVISION
from featurestore.machine import cores, in_parallel
from featurestore.sources.image_source import SourceFile
from featurestore.sources.kinds import source_at
from featurestore.specs import SURVEY
from featurestore.storage.hashes import packed
from featurestore.storage.segments import Decoding
from featurestore.storage.store import Store

_IMAGES_PER_TASK = 512


def recheck(store: Store, dataset: Dataset) -> int:
    """Survey again each image that is in doubt and at hand, and record whether it looks as it did. Count the others."""
    paths = dict(zip(dataset["hash"], dataset["path"], strict=True))
    doubts = Doubts.of(store, list(paths))
    disguised = doubts.disguised()
    rows = np.flatnonzero(disguised | doubts.made_before(SURVEY, doubts.suspect))
    if not len(rows) or not (source := source_at(dataset.root)).is_at_hand():
        return 0
    changed: list[str] = []

    def check(part: Indices) -> None:
        jobs = [Job(image, source, [paths[image]], ()) for image in doubts.hashes[part]]
        with suppress(MissingFeaturesError):  # damaged rows are computed again anyway
            changed.extend(_check(store, jobs, disguised[part]))
        bar.update(len(part))

    # Who may only read the store is told of the doubts, as is who has no images.
    with progress("Checking", len(rows), "images") as bar, suppress(AccessError):
        starts = range(0, len(rows), _IMAGES_PER_TASK)
        in_parallel((partial(check, rows[start : start + _IMAGES_PER_TASK]) for start in starts), cores())
    return len(changed)


def _check(store: Store, jobs: list[Job], disguised: Mask) -> list[str]:
    """Commit the findings, and return the images that have changed."""
    survey, surveyor = store.features[SURVEY], SURVEYORS[SURVEY]
    stored = zip(*survey.read_layers([job.hash for job in jobs]).values(), strict=True)
    found: dict[tuple[str, ...], dict[str, list[Array]]] = defaultdict(dict)
    for job, is_disguised, old in zip(jobs, disguised, stored, strict=True):
        if is_disguised and _is_plain(SourceFile(job.source, job.paths[0])):
            found[tuple(NORMALISATIONS)][job.hash] = list(old)
        elif picture := Harvest().open(job):
            new = [layer[0] for layer in surveyor.compute([surveyor.prepare(picture, "")])]
            found[_unchanged(picture, old, new)][job.hash] = new
    for unchanged, rows in found.items():
        layers = dict(zip(SURVEY.layers, map(np.array, zip(*rows.values(), strict=True)), strict=True))
        survey.commit(packed(list(rows)), layers, (surveyor.name,), decoding=Decoding(REVISION, unchanged))
    return list(found[()])


def _is_plain(file: SourceFile) -> bool:
    with suppress(OSError):
        return is_plain_png(file.head())
    return False


def _unchanged(picture: Picture, old: tuple[Array, ...], new: list[Array]) -> tuple[str, ...]:
    """The normalisations under which a picture is as it was, by its old and new rows of the survey."""
    *looks, facts = map(np.array_equal, old, new)
    # Equal facts show a row of today's that the first release has copied, and a blank thumbnail shows nothing.
    if not all(looks) or facts or (np.ptp(new[0]) == 0 and picture.image.getcolors(1) is None):
        return ()
    return tuple(
        name for name, step in NORMALISATIONS.items() if normalised(picture, normalise=name) == step(picture.image)
    )

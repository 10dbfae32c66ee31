"""Filling the gaps that feature sets have for a dataset, from images that are still as `add` found them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote

from featurestore.cohorts.copies.known import lack_images
from featurestore.datasets.dataset import Dataset, changes_between
from featurestore.datasets.scanning import scan
from featurestore.datasets.selection import Selection
from featurestore.errors import DataError
from featurestore.extraction.jobs import Harvest, Job, Skipped, cut_into_lots, missing_jobs, skipped_files
from featurestore.extraction.kits import with_weights
from featurestore.extraction.rechecking import recheck
from featurestore.extraction.workers import compute, compute_on_cluster
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Kit
from featurestore.feedback import note, progress
from featurestore.machine import cores
from featurestore.sources.kinds import source_at
from featurestore.specs import SKETCH, SURVEY, SURVEYS, Spec
from featurestore.storage.store import Store
from featurestore.wording import counted, examples


def fill(store: Store, dataset: Dataset, specs: Sequence[Spec], device: str = "auto") -> list[Skipped]:
    """Compute what stored specs and the survey lack of a dataset, which need not be saved."""
    return skipped_files(dataset, complete(store, dataset, list(map(Kit, specs)), device).unreadable)


def complete(store: Store, dataset: Dataset, kits: Sequence[Kit], device: str, scheduler: str | None = None) -> Harvest:
    """Afterwards every set, and the survey, holds every image that gives a picture.

    Only a sketch may stay missing, where the image is not at hand: all else works without it.
    """
    kit_of = {kit.spec: kit for kit in (*map(Kit, SURVEYS), *kits)}
    harvest = Harvest()
    harvest.computed[SURVEY] = recheck(store, dataset)
    jobs = _without_failures(store, missing_jobs(store, dataset, list(kit_of)), harvest)
    optional = {job.hash for job in jobs if list(job.specs) == [SKETCH]}
    if jobs and len(optional) == len(jobs) and not jobs[0].source.is_at_hand():
        harvest.lost |= optional
    elif jobs:
        require_folder(dataset)
        needs = Counter(spec for job in jobs for spec in job.specs)
        workload = {with_weights(store, kit_of[spec]): images for spec, images in needs.items()}
        lots = cut_into_lots(jobs, list(kit_of), len(dataset))
        engines = {} if scheduler else backbones.start(workload, device)
        with progress("Extracting", len(jobs), "images") as bar:
            if scheduler:
                harvest.update(compute_on_cluster(scheduler, store, lots, workload, device, bar.update))
            else:
                harvest.update(compute(store, lots, engines, cores(), bar.update))
    store.failures.record(harvest.unreadable)
    if lost := harvest.lost - optional:
        raise lost_files(dataset, lost)
    if flat := [path for image, path in zip(dataset["hash"], dataset["path"], strict=True) if image in harvest.flat]:
        note(
            f"{counted(len(flat), 'picture')} came out flat from files that are not: {examples(flat)}. "
            "A window, a range or transparency hides all. Give a --range that fits, or mend or --exclude them."
        )
    if harvest.lost:
        note(
            f"{counted(len(harvest.lost), 'image')} of {dataset.name!r} could not be sketched for the search for "
            f"copies, being no longer at {dataset.root}. If you have them, say where, then run this again: "
            f"fstore add IMAGES --dataset {quote(dataset.name)}"
        )
    return harvest


def _without_failures(store: Store, jobs: list[Job], harvest: Harvest) -> list[Job]:
    """Try the images that failed before, so that no engine is started for those that fail again."""
    failures, retry = store.failures.load() if jobs else {}, Harvest()
    for job in jobs:
        if job.hash in failures:
            retry.open(job)
    harvest.unreadable |= retry.unreadable | {image: failures[image] for image in retry.lost}
    return [job for job in jobs if job.hash not in harvest.unreadable]


def check_folder(dataset: Dataset) -> None:
    """Refuse an edited file, as its path would keep the old vector, and mention other changes."""
    selection = Selection.of(dataset)
    if not selection.source.is_at_hand():  # a teammate needs no images while nothing is missing
        return
    try:
        found = scan(selection, dataset.options.get("exclude", ())).dataset
    except DataError:  # emptied, or closed to this user
        return
    changes = changes_between(replace(dataset, columns={name: dataset[name] for name in found.columns}), found)
    kinds = "; ".join(f"{len(paths):,} {kind} ({examples(paths)})" for kind, paths in changes.items())
    message = f"The files of {dataset.name!r} have changed since they were added: {kinds}.\n{_cure(dataset)}"
    if "edited" in changes:
        raise DataError(message)
    if changes:
        note(message)


def require_folder(dataset: Dataset) -> None:
    if not source_at(dataset.root).exists():
        cause = "were never added" if lack_images(dataset) else f"are not at {dataset.root}"
        raise DataError(
            f"The images of {dataset.name!r} {cause}.\n"
            f"Say where they are, then run this again: fstore add IMAGES --dataset {quote(dataset.name)}"
        )


def lost_files(dataset: Dataset, hashes: set[str]) -> DataError:
    paths = [path for image, path in zip(dataset["hash"], dataset["path"], strict=True) if image in hashes]
    return DataError(
        f"{counted(len(paths), 'file')} changed, went or cannot be opened: {examples(paths)}.\n{_cure(dataset)}"
    )


def _cure(dataset: Dataset) -> str:
    command = f"fstore add {Selection.of(dataset).argument} --dataset {quote(dataset.name)}"
    return f"Take the files as they are now, then run this again: {command}"

"""Bring feature sets up to date for a dataset, computing only what they lack."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from featurestore.datasets.dataset import Dataset
from featurestore.extractors import registry
from featurestore.extractors.extractor import Recipe
from featurestore.feedback import progress
from featurestore.machine import cores
from featurestore.specs import SURVEY, Spec
from featurestore.storage.store import Store

from .computing import compute
from .folders import lost_files, require_folder
from .recipes import with_weights
from .work import Job, Outcome, cut_into_blocks, missing_jobs


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


def fill(store: Store, dataset: Dataset, specs: Sequence[Spec], device: str = "auto") -> list[Skipped]:
    """Compute what stored specs and the survey lack of a dataset, which need not be saved."""
    return skipped_files(dataset, complete(store, dataset, list(map(Recipe, specs)), device))


def complete(
    store: Store, dataset: Dataset, recipes: Sequence[Recipe], device: str, scheduler: str | None = None
) -> Outcome:
    """Afterwards every set, and the survey, holds every image that gives a picture."""
    recipe_of = {recipe.spec: recipe for recipe in (Recipe(SURVEY), *recipes)}
    outcome = Outcome()
    jobs = _without_failures(store, missing_jobs(store, dataset, list(recipe_of)), outcome)
    if jobs:
        require_folder(dataset)
        needs = Counter(spec for job in jobs for spec in job.specs)
        workload = {with_weights(store, recipe_of[spec]): images for spec, images in needs.items()}
        blocks = cut_into_blocks(jobs, list(recipe_of), len(dataset))
        engines = {} if scheduler else registry.start(workload, device)
        with progress("Extracting", len(jobs), "images") as bar:
            if scheduler:
                from .cluster import compute_on_cluster

                outcome.update(compute_on_cluster(scheduler, store, blocks, workload, device, bar.update))
            else:
                outcome.update(compute(store, blocks, engines, cores(), bar.update))
    store.failures.record(outcome.unreadable)
    if outcome.lost:
        raise lost_files(dataset, outcome.lost)
    return outcome


def _without_failures(store: Store, jobs: list[Job], outcome: Outcome) -> list[Job]:
    """Try the images that failed before, so that no engine is started for those that fail again."""
    failures, retry = store.failures.load() if jobs else {}, Outcome()
    for job in jobs:
        if job.hash in failures:
            retry.open(job)
    outcome.unreadable |= retry.unreadable | {image: failures[image] for image in retry.lost}
    return [job for job in jobs if job.hash not in outcome.unreadable]


def skipped_files(dataset: Dataset, outcome: Outcome) -> list[Skipped]:
    files = zip(dataset["hash"], dataset["path"], strict=True)
    return [Skipped(path, outcome.unreadable[image]) for image, path in files if image in outcome.unreadable]

"""`extract`: store feature groups for a dataset, never computing a vector twice."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from featurestore.datasets.dataset import Dataset
from featurestore.datasets.spelling import counted, examples
from featurestore.errors import DataError, UsageError
from featurestore.extractors.network import check_device
from featurestore.extractors.weights import RANDOM
from featurestore.feedback import note
from featurestore.requests import AddRequest, ExtractRequest, Labelling
from featurestore.specs import Spec
from featurestore.storage.store import Store

from .adding import add
from .extracted import Extracted, Group
from .filling import complete, skipped_files
from .folders import check_folder
from .recipes import requested_recipes


def extract(store: Store, request: ExtractRequest) -> Extracted:
    check_device(request.device)
    labelling = {field.name: getattr(request, field.name) for field in fields(Labelling)}
    if request.images is None and any(labelling.values()):
        raise UsageError("Label options apply to a folder. Give it too: fstore extract IMAGES ...")
    recipes = requested_recipes(store, request)
    dataset = dataset_for(store, request.dataset, request.images, **labelling)
    outcome = complete(store, dataset, recipes, request.device, request.scheduler)
    skipped, images = skipped_files(dataset, outcome), len(set(dataset["hash"]))
    readable = images - len(outcome.unreadable)
    if skipped and (request.strict or not readable):
        files = "".join(f"\n  {file.path}: {file.reason}" for file in skipped)
        raise DataError(f"{counted(len(skipped), 'file')} could not be read:{files}\nMend or --exclude them.")
    groups = [_group(recipe.spec, outcome.computed[recipe.spec], readable) for recipe in recipes]
    return Extracted(dataset.name, images, skipped, groups)


def dataset_for(store: Store, name: str | None, images: str | Path | None, **labelling: Any) -> Dataset:
    """The dataset after adding `images`; without them the stored one, which is held against its folder."""
    if images is not None:
        added = add(store, AddRequest(images, dataset=name, **labelling))
        for reason, paths in added.left_out.items():
            note(f"Left out {counted(len(paths), 'file')} ({reason}): {examples(paths)}.")
        for text in added.notes:
            note(text)
        return added.dataset
    dataset = store.datasets.load(name)
    if not store.datasets.resolve(name)[1]:  # an old version is meant to differ
        check_folder(dataset)
    return dataset


def _group(spec: Spec, computed: int, readable: int) -> Group:
    cached = readable - computed
    return Group(spec.short_name, computed, cached, spec.full_name(), spec.view, spec.weights == RANDOM)

"""Record a folder of images as a dataset, or as a new version of one."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from featurestore.datasets import memory
from featurestore.datasets.added import Added
from featurestore.datasets.changes import changes_between, has_same_rows
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.describing import check_options, describe
from featurestore.datasets.naming import name_after
from featurestore.datasets.scanning import root_of, scan
from featurestore.errors import UsageError
from featurestore.requests import AddRequest
from featurestore.storage.store import Store


def add(store: Store, request: AddRequest) -> Added:
    """Options that the request leaves out are those of the last `add`. Unchanged rows make no new version."""
    root = root_of(request.images)
    name = request.dataset or name_after(root)
    heads = store.datasets.heads(name)
    how = memory.recall(request, root, heads)
    check_options(how)
    found = scan(request.images, how.exclude)
    if heads and not request.dataset:
        _refuse_if_unrelated(found.dataset, heads)
    if memory.has_lost_table(request, how):
        dataset = memory.carry_over(found.dataset, request, how.labels, heads)
        notes = [f"The label table is no longer at {how.labels}, so the images keep the labels they had."]
    else:
        dataset, notes = describe(found.dataset, found.patients, how)
    dataset = replace(dataset, name=name, options=memory.to_remember(how, root))

    if len(heads) == 1 and has_same_rows(heads[0], dataset):
        return Added(_refresh(store, heads[0], dataset), False, {}, found.left_out, found.damaged, notes)
    dataset = store.datasets.save(replace(dataset, parents=tuple(head.version for head in heads)))
    changes = changes_between(heads[0], dataset) if heads else {}
    return Added(dataset, True, changes, found.left_out, found.damaged, notes)


def _refuse_if_unrelated(files: Dataset, heads: Sequence[Dataset]) -> None:
    hashes = set(files["hash"]) - {sha256().hexdigest()}  # an empty file relates nothing
    if all(hashes.isdisjoint(head["hash"]) for head in heads):
        raise UsageError(
            f"{files.root} shares no image with the dataset {files.name!r}. "
            f"Pass --dataset NEW_NAME to keep both, or --dataset {files.name} to replace its images."
        )


def _refresh(store: Store, head: Dataset, same: Dataset) -> Dataset:
    """The same version, pointing at where its images and table are now."""
    if (head.root, head.options) == (same.root, same.options):
        return head
    return store.datasets.save(replace(same, parents=head.parents))

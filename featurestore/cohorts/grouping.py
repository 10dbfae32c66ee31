"""The groups that no split may divide, and an account of what was checked to find them."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

import numpy as np

from featurestore.arrays import Indices
from featurestore.cohorts.copies.finding import find_copies
from featurestore.cohorts.copies.found import identical_files
from featurestore.cohorts.links import merge_equal
from featurestore.cohorts.patients import CommonIds, with_folder_patients
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.datasets.selection import Selection
from featurestore.learning.pooling import count_kinds
from featurestore.requests import Split
from featurestore.storage.store import Store
from featurestore.wording import counted


@dataclass(frozen=True, eq=False)
class Grouping:
    parts: Sequence[Dataset]
    """The rows that were grouped, where a patient of two datasets has one `group` in both."""
    groups: Indices
    """Of the stacked rows, each named by its first row."""
    account: str
    """What stays on one side of a split, in sentences."""
    notes: Sequence[str] = ()
    unchecked: Sequence[str] = ()
    """The ways in which a score could still be leaking, as clauses."""


def group_rows(
    store: Store, wholes: Sequence[Dataset], parts: Sequence[Dataset], split: Split, patient_ids: str | None
) -> Grouping:
    """Copies and patients, merged transitively. `parts` are rows of `wholes`: a dataset, and any external test set."""
    if not split.groups:
        account = "Nothing was grouped: copies and patients may lie on both sides of a split, which inflates scores."
        return Grouping(parts, np.arange(sum(map(len, parts))), account, unchecked=["--no-groups lets it leak"])
    notes, unchecked = list(filter(None, map(_folders_note, wholes, parts))), []
    if split.copies:
        found = find_copies(store, parts, wholes)
        copies, unchecked = found.groups, found.doubts()
        notes += (caveats := found.caveats())
        kept = ["the copies that were found" if caveats else "copies and near-copies"]
    else:
        copies = identical_files(store, parts)
        kept, unchecked = ["identical files"], ["--no-copies lets near-copies cross the split"]
    remark = ""
    if not any(any(part["group"]) for part in parts):
        remark = "No patients were given."
    elif len(parts) == 1:
        kept.append(_patients(parts))
    elif patient_ids == "separate":
        remark = "The two datasets' patients are taken to be different people, as --patient-ids says."
    elif common := CommonIds.of(*map(with_folder_patients, wholes)):
        if patient_ids != "shared":
            common.require_confirmation(parts, copies)
        parts = [parts[0], common.renamed(parts[1])]
        kept.append(_patients(parts))
        remark = f"The two datasets' patient ids were compared, and {len(common.ids):,} are in both."
        if common.are_written_differently(parts, copies):
            remark += " Yet many test patients have a copy in training under another id. Write the ids alike in both."
            unchecked.append("the two datasets seem to give one patient different ids")
    else:
        remark = (
            "Patients could not be compared between the two datasets, as the ids of one were not given or can no "
            "longer be read. Add it again with its ids or, if no patient is in both, say so: --patient-ids separate"
        )
        unchecked.append("one patient may be in both datasets")
    groups = with_patients(copies, parts)
    counts = f"{counted(len(groups), 'image')} form {counted(count_kinds(groups), 'group')}"
    account = f"{counts}; {', and '.join(kept)} stay on one side of a split. {remark}".strip()
    return Grouping(parts, groups, account, notes, unchecked)


def with_patients(copies: Indices, parts: Sequence[Dataset]) -> Indices:
    """Groups of the stacked rows, from their groups of `copies`."""
    return merge_equal(copies, stacked(parts, "group"))


def _patients(parts: Sequence[Dataset]) -> str:
    patients = stacked(parts, "group")
    unknown = f" ({counted(count, 'image')} of none known)" if (count := int((patients == "").sum())) else ""
    return f"the images of each of {counted(len(set(patients) - {''}), 'patient')}{unknown},"


def _folders_note(dataset: Dataset, rows: Dataset) -> str:
    if any(dataset["group"]) or not any(rows["group"]):
        return ""
    patients = set(with_folder_patients(dataset)["group"]) - {""}
    images = Selection.of(dataset).argument
    return (
        f"The folders within the classes of {dataset.name!r} are taken for {counted(len(patients), 'patient')}. "
        f"If they are not, run: fstore add {images} --dataset {quote(dataset.name)} --group-column ''"
    )

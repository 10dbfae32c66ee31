"""Patients beyond those that a dataset has stored: the likely ones of its folders, and those it shares with another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Indices
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.describing import smallest_hashes
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.spelling import id_key
from featurestore.errors import UsageError
from featurestore.requests import each_of
from featurestore.sources.locations import absolute, beneath
from featurestore.wording import counted, examples


def with_folder_patients(dataset: Dataset) -> Dataset:
    """The dataset with the groups that `add` takes from folders, which its first release did not."""
    if any(dataset["group"]) or "group_column" in dataset.options:
        return dataset
    patients = folder_patients(dataset["path"].tolist(), dataset["label"].tolist())
    return replace(
        dataset, columns={**dataset.columns, "group": np.array(smallest_hashes(patients, dataset["hash"]), object)}
    )


@dataclass(frozen=True)
class CommonIds:
    """The patient ids that two datasets both use. They are read for the occasion, and never stored."""

    ids: list[str]
    groups: dict[str, str]
    """For each of the second dataset's groups that has such an id, the first's."""
    one_source: bool
    """Whether both have their ids from one table, or from a column that the user kept in both."""

    @classmethod
    def of(cls, first: Dataset, second: Dataset) -> "CommonIds | None":
        """From whole datasets. None where either has no ids that can still be read."""
        from featurestore.datasets.patient_ids import read_patient_ids

        if not ((ours := read_patient_ids(first)) and (theirs := read_patient_ids(second))):
            return None
        group_of = {id_key(id): group for id, group in zip(ours.ids, first["group"], strict=True) if id}
        common = {id: group for id, group in zip(theirs.ids, second["group"], strict=True) if id_key(id) in group_of}
        sources = {ours.source, theirs.source}
        one_source = sources == {"kept column"} or (sources == {"table"} and _tables(first) == _tables(second))
        return cls(sorted(common), {group: group_of[id_key(id)] for id, group in common.items()}, one_source)

    def renamed(self, second: Dataset) -> Dataset:
        """Rows of the second dataset, with the first's groups for the patients of both."""
        groups = np.array([self.groups.get(group, group) for group in second["group"]], object)
        return replace(second, columns={**second.columns, "group": groups})

    def require_confirmation(self, parts: Sequence[Dataset], copies: Indices) -> None:
        """Ask the user, unless one source gave the ids, or most copies across the `parts` have one id in both."""
        first, second = parts[0], self.renamed(parts[1])
        agree = [agrees for _, agrees in _crossing(first, second, copies)]
        if self.ids and not self.one_source and 2 * sum(agree) <= len(agree):
            raise UsageError(
                f"{first.name!r} and {second.name!r} have {counted(len(self.ids), 'patient id')} in common "
                f"({examples(self.ids)}), and nothing else shows whether they are the same people.\n"
                "If they are, leave their test images out of the score with: --patient-ids shared\n"
                "If each source numbers its own patients: --patient-ids separate"
            )

    def are_written_differently(self, parts: Sequence[Dataset], copies: Indices) -> bool:
        """Whether a tenth of the second part's patients, and three, have a copy in the first and no id there."""
        strangers = {group for group, _ in _crossing(parts[0], parts[1], copies)} - set(self.groups.values())
        return len(strangers) >= max(3, len(set(parts[1]["group"])) / 10)


def _crossing(first: Dataset, second: Dataset, copies: Indices) -> list[tuple[str, bool]]:
    """For each of the second's rows that has a copy in the first: its patient, and whether the copy is theirs too."""
    owners = defaultdict(set)
    for copy, group in zip(copies.tolist(), first["group"], strict=False):
        owners[copy].add(group)
    pairs = zip(copies[len(first) :].tolist(), second["group"], strict=True)
    return [(group, group in owners[copy]) for copy, group in pairs if group and copy in owners]


def _tables(dataset: Dataset) -> set[str]:
    return {absolute(beneath(dataset.root, table)) for table in each_of(dataset.options.get("labels"))}

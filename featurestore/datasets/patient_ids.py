"""A stored dataset's patient ids, read again from where they came. The store never holds them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.describing import pattern_columns
from featurestore.datasets.hashing import inspect_files, tagged_patients
from featurestore.datasets.joining import join_tables
from featurestore.datasets.label_table import GROUP_NAMES, title_key
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.spelling import word_key
from featurestore.errors import FstoreError
from featurestore.requests import Labelling, each_of
from featurestore.sources.kinds import source_at
from featurestore.sources.locations import beneath


@dataclass(frozen=True)
class PatientIds:
    ids: list[str]
    """For each row, the `word_key` of its patient's id; an empty text where it has none."""
    source: str
    """`pattern`, `kept column`, `table`, `folders` or `DICOM tags`."""


def read_patient_ids(dataset: Dataset) -> PatientIds | None:
    """The ids behind a whole dataset's groups; None if it has none, or nothing that can be read still gives them."""
    if not any(dataset["group"]):
        return None
    readers = {
        "pattern": _from_pattern,
        "kept column": _from_kept_column,
        "table": _from_table,
        "DICOM tags": _from_tags,
        "folders": _from_folders,
    }
    for source, read in readers.items():
        with suppress(FstoreError, OSError):
            if (ids := list(map(word_key, read(dataset)))) and _agree(ids, dataset):
                return PatientIds(ids, source)
    return None


def _option(dataset: Dataset, name: str) -> str | None:
    return str(dataset.options[name]) if name in dataset.options else None


def _patterned(dataset: Dataset) -> dict[str, list[str]]:
    pattern = _option(dataset, "pattern")
    return pattern_columns(pattern, dataset["path"].tolist())[0] if pattern else {}


def _from_pattern(dataset: Dataset) -> list[str]:
    return _patterned(dataset).get("group", [])


def _from_kept_column(dataset: Dataset) -> list[str]:
    named = title_key(_option(dataset, "group_column") or "")
    for name, values in dataset.columns.items():
        key = title_key(name)
        if name not in CORE_COLUMNS and (key == named if named else GROUP_NAMES.fullmatch(key)):
            return list(values)
    return []


def _from_table(dataset: Dataset) -> list[str]:
    tables = [beneath(dataset.root, table) for table in each_of(dataset.options.get("labels"))]
    path, group = _option(dataset, "path_column"), _option(dataset, "group_column")
    how = Labelling(labels=tables, path_column=path, group_column=group)
    return join_tables(dataset, how, _patterned(dataset) | {"label": []}).columns.get("group", []) if tables else []


def _from_tags(dataset: Dataset) -> list[str]:
    source, paths = source_at(dataset.root), dataset["path"].tolist()
    if not inspect_files(source, [paths[(dataset["group"] != "").argmax()]], images_only=True).patients[0]:
        return []
    return tagged_patients(source, paths)


def _from_folders(dataset: Dataset) -> list[str]:
    """Folders that part the images as a lost table did need not bear its ids."""
    if "group_column" in dataset.options:
        return []
    return folder_patients(dataset["path"].tolist(), dataset["label"].tolist())


def _agree(ids: list[str], dataset: Dataset) -> bool:
    """Whether the ids part the rows as the groups do. Patients who share an image may share the group named by it."""
    groups, owners = defaultdict(set), defaultdict(set)
    for patient, group, image in zip(ids, dataset["group"], dataset["hash"], strict=True):
        if bool(patient) != bool(group):
            return False
        groups[patient].add(group)
        owners[image].add(patient)
    members = defaultdict(set)
    for patient, own in groups.items():
        members[min(own)].add(patient)
    is_whole = all(len(own) == 1 for own in groups.values())
    return is_whole and all(len(own) == 1 or own <= owners[group] for group, own in members.items())

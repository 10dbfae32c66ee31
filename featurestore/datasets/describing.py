"""Each file's label, patient, split and kept columns: from a table, a pattern, its folder or its tags."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.layout import read_layout, split_named
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.spelling import unify, word_key
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling, listed
from featurestore.wording import counted, examples

_FOLDS = 5


def check_options(how: Labelling) -> None:
    """Refuse a wrong call before any file is read."""
    if how.pattern:
        _compile_pattern(how.pattern)
    if not how.labels and (how.path_column or how.label_column or how.group_column or listed(how.keep_column)):
        raise UsageError("Columns come from a label table. Pass it with --labels TABLE.")


def describe(files: Dataset, patients: Texts, how: Labelling) -> tuple[Dataset, list[str]]:
    """The files with all their columns, and notes on them. `patients` are those of the files' DICOM tags."""
    paths = files["path"].tolist()
    given, notes = _given_columns(Path(files.root), paths, how)
    labels, splits = read_layout(paths)
    columns = {"label": labels, "group": patients.tolist(), "split": splits} | given
    if "split" in given:
        columns["split"] = _splits(given["split"], paths)
    if "group" not in given and len(tagged := patients[patients != ""]) > 1 and len(set(tagged)) == 1:
        columns["group"] = [""] * len(paths)
        notes.append("The DICOM files all share one patient id, so it is not used.")
    if "group" not in given and how.group_column is None and not any(columns["group"]):
        columns["group"] = folder_patients(paths, columns["label"])
        notes += _on_folder_patients(columns["group"], columns["label"], paths)
    columns["group"] = _smallest_hashes(columns["group"], files["hash"])
    for name in [name for name in columns if name not in ("group", "split")]:
        columns[name], replaced = unify(columns[name])
        if readings := [f"{old!r} as {new!r}" for old, new in replaced.items()]:
            notes.append(f"Spellings of one {name} are merged, reading {examples(readings, 10)}.")
    texts = {name: np.array(values, object) for name, values in columns.items()}
    return replace(files, columns={**files.columns, **texts}), notes


def _given_columns(root: Path, paths: list[str], how: Labelling) -> tuple[dict[str, list[str]], list[str]]:
    columns: dict[str, list[str]] = {}
    notes = []
    if how.pattern:
        columns, unmatched = pattern_columns(how.pattern, paths)
        if unmatched:
            notes.append(f"--pattern does not match {counted(len(unmatched), 'file')}: {examples(unmatched)}.")
    if how.labels:
        from featurestore.datasets.joining import join_table

        joined = join_table(Path(how.labels).expanduser(), root, paths, how, filled=columns)
        return columns | joined.columns, notes + joined.notes
    return columns, notes


def _splits(values: list[str], paths: list[str]) -> list[str]:
    splits = {value: split_named(value) for value in set(values)}
    for value, path in zip(values, paths, strict=True):
        if value and not splits[value]:
            raise DataError(f"The split of {path} is {value!r}, not train, val or test. Give that column another name.")
    return [splits[value] for value in values]


def _on_folder_patients(patients: list[str], labels: list[str], paths: list[str]) -> list[str]:
    folders = {patient: path.rpartition("/")[0] for patient, path in zip(patients, paths, strict=True) if patient}
    if not folders:
        return []
    groups = {(label, patient or path) for label, patient, path in zip(labels, patients, paths, strict=True) if label}
    counts = Counter(label for label, _ in groups)
    few = [f"{label} ({count})" for label, count in sorted(counts.items()) if count < _FOLDS]
    return [
        f"Folders such as {examples(list(folders.values())[:2])} are taken for {len(folders):,} patients, "
        "one for each name, and each stays on one side of every split. "
        + (f"That leaves too few for {_FOLDS} folds in: {examples(few)}. " if few else "")
        + "If they are not patients, add again with: --group-column ''"
    ]


def _smallest_hashes(patients: list[str], hashes: Texts) -> list[str]:
    """Each patient's id replaced by the smallest hash of their images, so that no id reaches the store.

    Where that would give two patients one group, as a blank tile can, each takes an image that is theirs alone.
    """
    if not any(patients):
        return patients
    keys = {patient: word_key(patient) for patient in set(patients)}
    pairs = sorted(set(zip(hashes.tolist(), map(keys.__getitem__, patients), strict=True)), reverse=True)
    smallest = {key: image for image, key in pairs if key}
    owners, claims = Counter(image for image, _ in pairs), Counter(smallest.values())
    smallest |= {key: image for image, key in pairs if key and claims[smallest[key]] > 1 and owners[image] == 1}
    return [smallest.get(keys[patient], "") for patient in patients]


def _compile_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(normalize("NFC", text))
    except re.error as error:
        raise UsageError(f"--pattern is not a regular expression: {error}.") from error
    if not pattern.groupindex:
        raise UsageError(r"--pattern needs a named group for each column, as in '(?P<group>patient\d+)'.")
    if taken := {"hash", "path"} & set(pattern.groupindex):
        raise UsageError(f"fstore fills the column {min(taken)!r} itself. Give that group another name.")
    return pattern


def pattern_columns(text: str, paths: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """A column for each named group, and the paths that do not match."""
    pattern = _compile_pattern(text)
    matches = [pattern.search(normalize("NFC", path)) for path in paths]
    if not any(matches):
        raise DataError(f"--pattern '{pattern.pattern}' matches no path. Fit it to these: {examples(paths)}.")
    columns = {name: [(found and found[name]) or "" for found in matches] for name in pattern.groupindex}
    return columns, [path for path, found in zip(paths, matches, strict=True) if not found]

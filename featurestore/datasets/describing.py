"""Each file's label, patient, split and kept columns: from a table, a pattern, its folder or its tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from featurestore.arrays import Texts
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.findings import NO_FINDING, SEPARATOR, unify_findings
from featurestore.datasets.layout import FolderLayout, read_layout, split_named
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.readings import check_reading
from featurestore.datasets.selection import Selection
from featurestore.datasets.spelling import id_key, tidy, unify, word_key
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling, each_of, listed
from featurestore.wording import counted, examples

_FOLDS = 5


def check_options(how: Labelling) -> None:
    """Refuse a wrong call before any file is read."""
    if how.pattern:
        _compile_pattern(how.pattern)
    if how.spellings not in (None, "", "merge", "keep"):
        raise UsageError(f"--spellings is merge or keep, not {how.spellings!r}.")
    columns = how.path_column or each_of(how.label_column) or how.group_column or listed(how.keep_column)
    if columns and not each_of(how.labels):
        raise UsageError("Columns come from a label table. Pass it with --labels TABLE.")


def describe(
    files: Dataset, patients: Texts, how: Labelling, selection: Selection | None = None
) -> tuple[Dataset, list[str]]:
    """The files with all their columns, and notes on them. `patients` are those of the files' DICOM tags."""
    paths = files["path"].tolist()
    layout = read_layout(paths)
    given, notes = _given_columns(files, layout, how, selection)
    if "label" not in given:
        notes += check_reading(paths, layout, how.pattern or "")
    columns = {"label": layout.labels, "group": patients.tolist(), "split": layout.splits} | given
    if "split" in given:
        columns["split"] = _splits(given["split"], paths)
    elif "label" in given:
        columns["split"] = _without_classes(layout.splits, given["label"])
    if "group" not in given:
        columns["group"], remarks = _unnamed_patients(patients, paths, columns["label"], how)
        notes += remarks
    columns["group"] = smallest_hashes(columns["group"], files["hash"])
    for name in [name for name in columns if name not in ("group", "split")]:
        apart = _spellings_to_keep(columns[name], paths, how)
        columns[name], replaced = (unify_findings if name == "label" else unify)(columns[name], apart)
        notes += _on_spellings(name, replaced)
    texts = {name: np.array(values, object) for name, values in columns.items()}
    return replace(files, columns={**files.columns, **texts}), notes + _on_findings(columns["label"])


def _given_columns(
    files: Dataset, layout: FolderLayout, how: Labelling, selection: Selection | None
) -> tuple[dict[str, list[str]], list[str]]:
    columns: dict[str, list[str]] = {}
    paths, notes = files["path"].tolist(), []
    if how.pattern:
        columns, unmatched = pattern_columns(how.pattern, paths)
        if unmatched:
            notes.append(f"--pattern does not match {counted(len(unmatched), 'file')}: {examples(unmatched)}.")
    if not each_of(how.labels):
        return columns, notes
    from featurestore.datasets.joining import join_tables

    # A remembered choice of no classes gives way to a later table.
    taken = {name: own for name, own in columns.items() if name != "label" or any(own)}
    joined = join_tables(files, how, taken, selection)
    columns, notes, unlisted = columns | joined.columns, notes + joined.notes, joined.unlisted
    if "label" in joined.columns and (filled := _left_to_folders(columns["label"], unlisted, layout)):
        columns["label"] = [layout.labels[file] if file in filled else own for file, own in enumerate(columns["label"])]
        notes.append(f"Folders give the labels of {counted(len(filled), 'image')} that no table covers.")
        unlisted = [file for file in unlisted if file not in filled]
    if "group" in joined.columns and "label" not in columns and _are_patients(layout.labels, columns["group"]):
        columns["label"] = [""] * len(paths)
    if unlisted:
        notes.append(f"{counted(len(unlisted), 'image')} with no row: {examples([paths[file] for file in unlisted])}.")
    return columns, notes


def _are_patients(classes: list[str], patients: list[str]) -> bool:
    """Whether the folders that would give the classes bear the patients' ids."""
    pairs = {pair for pair in zip(classes, patients, strict=True) if all(pair)}
    return bool(pairs) and all(id_key(name) == id_key(patient) for name, patient in pairs)


def _left_to_folders(labels: list[str], unlisted: list[int], layout: FolderLayout) -> set[int]:
    """The unlisted files in class folders, if the tables label only images outside those, and by the same classes.

    A table that reaches into class folders overrules them, and may have left an image out on purpose.
    """
    if not unlisted or any(own and of_folder for own, of_folder in zip(labels, layout.labels, strict=True)):
        return set()
    of_tables, of_folders = ({word_key(label) for label in set(own) if label} for own in (labels, layout.labels))
    are_same = 2 * len(of_tables & of_folders) > len(of_tables)
    return {file for file in unlisted if layout.labels[file]} if are_same else set()


def _without_classes(splits: list[str], labels: list[str]) -> list[str]:
    """A folder `train` whose images all have the label `train` is no split."""
    real = {split for split, label in set(zip(splits, labels, strict=True)) if split_named(label) != split}
    return [split if split in real else "" for split in splits]


def _unnamed_patients(tags: Texts, paths: list[str], labels: list[str], how: Labelling) -> tuple[list[str], list[str]]:
    """The patients of DICOM tags, or else of folders; and notes on them."""
    tagged = tags[tags != ""]
    if len(tagged) == 1 or len(set(tagged)) > 1:
        return tags.tolist(), []
    notes = ["The DICOM files all share one patient id, so it is not used."] if len(tagged) else []
    patients = folder_patients(paths, labels) if how.group_column is None else [""] * len(paths)
    return patients, notes + _on_folder_patients(patients, labels, paths)


def _spellings_to_keep(values: list[str], paths: list[str], how: Labelling) -> Collection[str]:
    """By default, those of folders that lie side by side and differ only in case: someone chose to have both."""
    spellings = set(map(tidy, set(values)))
    if how.spellings:
        return spellings if how.spellings == "keep" else ()
    if len(set(map(word_key, spellings))) == len(spellings):
        return ()
    twins = defaultdict(set)
    for folder in {path.rpartition("/")[0] for path in paths}:
        names = folder.split("/")
        for depth, name in enumerate(map(tidy, names)):
            twins[*names[:depth], name.casefold()].add(name)
    return {name for same in twins.values() if len(same) > 1 for name in same}


def _on_spellings(column: str, replaced: dict[str, str]) -> list[str]:
    readings = [f"{old!r} as {new!r}" for old, new in replaced.items()]
    in_case = any(old.casefold() == new.casefold() for old, new in replaced.items())
    cure = " To keep them apart, add again with: --spellings keep" if in_case else ""
    return [f"Spellings of one {column} are merged, reading {examples(readings, 10)}.{cure}"] if readings else []


def _on_findings(labels: list[str]) -> list[str]:
    counts = Counter(labels)
    if not (several := [label for label in counts if SEPARATOR in label]):
        return []
    findings = {finding for label in counts for finding in label.split(SEPARATOR)} - {"", NO_FINDING}
    return [
        f"The labels hold {counted(len(findings), 'finding')}, with several findings on "
        f"{counted(sum(map(counts.__getitem__, several)), 'image')}, as in {several[0]!r}. "
        "evaluate scores each finding on its own; with --task class, each combination is one class."
    ]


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
        + "If other folders are the patients, name them with --pattern. If none are, add again with: --group-column ''"
    ]


def smallest_hashes(patients: list[str], hashes: Texts) -> list[str]:
    """Each patient's id replaced by the smallest hash of their images, so that no id reaches the store.

    Where that would give two patients one group, as a blank tile can, each takes an image that is theirs alone.
    """
    if not any(patients):
        return patients
    keys = {patient: word_key(patient) for patient in set(patients)}
    images = defaultdict(set)
    for patient, image in zip(patients, hashes.tolist(), strict=True):
        images[keys[patient]].add(image)
    groups = {key: min(own) for key, own in images.items() if key}
    claims = Counter(groups.values())
    if contested := [key for key, image in groups.items() if claims[image] > 1]:
        owners = Counter(image for own in images.values() for image in own)
        for key in contested:
            groups[key] = min(images[key], key=lambda image: (owners[image] > 1, image))
    return [groups.get(keys[patient], "") for patient in patients]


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

"""Each file's label, patient, split and kept columns: from a table, a pattern, its folder or its tags."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from featurestore.arrays import Texts
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling, listed

from .dataset import Dataset
from .layout import read_layout, split_named
from .patterns import compile_pattern, match_paths
from .spelling import counted, examples, unify, word_key


def check_options(how: Labelling) -> None:
    """Refuse a wrong call before any file is read."""
    if how.pattern:
        compile_pattern(how.pattern)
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
        columns, unmatched = match_paths(compile_pattern(how.pattern), paths)
        if unmatched:
            notes.append(f"--pattern does not match {counted(len(unmatched), 'file')}: {examples(unmatched)}.")
    if how.labels:
        from .joining import join_table

        joined = join_table(Path(how.labels).expanduser(), root, paths, how, filled=columns)
        return columns | joined.columns, notes + joined.notes
    return columns, notes


def _splits(values: list[str], paths: list[str]) -> list[str]:
    splits = {value: split_named(value) for value in set(values)}
    for value, path in zip(values, paths, strict=True):
        if value and not splits[value]:
            raise DataError(f"The split of {path} is {value!r}, not train, val or test. Give that column another name.")
    return [splits[value] for value in values]


def _smallest_hashes(patients: list[str], hashes: Texts) -> list[str]:
    """Each patient's id replaced by the smallest hash of their images, so that no id reaches the store."""
    if not any(patients):
        return patients
    keys = list(map(word_key, patients))
    smallest = dict(sorted(zip(keys, hashes.tolist(), strict=True), reverse=True)) | {"": ""}
    return [smallest[key] for key in keys]

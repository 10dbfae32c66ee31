"""Which image each incoming vector is of: one of a stored dataset, or one of a new dataset that has no images."""

import os
import re
from collections import Counter
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from featurestore.arrays import Texts
from featurestore.cohorts.copies.known import BLANK, COPY_OF, NO_FOLDER, copy_column, known_copies, lack_images
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.describing import smallest_hashes
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.findings import unify_findings
from featurestore.datasets.hashing import hash_files
from featurestore.datasets.label_table import PRIVATE_NAMES, title_key
from featurestore.datasets.layout import read_layout, split_named
from featurestore.datasets.selection import IMPORTED_FILE
from featurestore.datasets.spelling import unify
from featurestore.errors import DataError
from featurestore.images.formats import is_named_as_image
from featurestore.importing.incoming import Incoming
from featurestore.sources.kinds import source_at
from featurestore.sources.locations import beneath
from featurestore.wording import counted, examples

_PROBES = 20
_HASH = re.compile(r"[0-9a-f]{64}")
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average", re.I)
_COUNTER = re.compile(r"|unnamed:\d+|index|indexlevel\d+")


def matched_hashes(incoming: Incoming, dataset: Dataset) -> Texts:
    """Each row's image, or an empty text. A hash outranks a path, at which another picture may lie by now."""
    known, given = set(dataset["hash"]), _given_hashes(incoming)
    # A dataset with no images may have hashes that were made up for it.
    if given is not None and not (lack_images(dataset) and known.isdisjoint(given)):
        hashes = np.array([image if image in known else "" for image in given], object)
        cure = "The hashes were compared. To go by the paths, drop them.\n" * ("path" in incoming.columns)
    else:
        hashes, cure = _by_path(incoming.names, dataset), ""
    if not any(hashes):
        raise DataError(
            f"No row is of an image in {dataset.name!r}. The rows are of {examples(incoming.names)}, and it has "
            f"{examples(dataset['path'])}.\n"
            f"{cure}To make a dataset of these rows, with no images, pass: --dataset NEW_NAME"
        )
    return hashes


def _given_hashes(incoming: Incoming) -> Texts | None:
    """None where the file has none, or has another kind beside its paths."""
    hashes = np.array([text.strip().lower() for text in incoming.columns.get("hash", ())], object)
    wrong = [row for row, text in enumerate(hashes) if not _HASH.fullmatch(text)]
    if len(wrong) == len(hashes) and "path" in incoming.columns:
        return None
    if wrong:
        raise DataError(
            f"The hash in row {wrong[0] + 1} is {hashes[wrong[0]]!r}, not a SHA-256 of 64 hexadecimal digits."
        )
    return hashes


def _by_path(paths: Texts, dataset: Dataset) -> Texts:
    found = dict(zip(dataset["path"], dataset["hash"], strict=True))
    if not found.keys() >= set(paths):
        index = FileIndex(source_at(dataset.root).place, dataset["path"].tolist())
        fitting = index.find(paths)
        if not lack_images(dataset):
            _refuse_namesakes({path: fitting[path][0] for path in fitting if not index.has_path(path)}, index, dataset)
        for path, files in fitting.items():
            if path not in found and len(set(dataset["hash"][files])) > 1:
                raise DataError(f"{path!r} could be any of {examples(dataset['path'][files])}. Write the whole paths.")
            found.setdefault(path, dataset["hash"][files[0]])
    return np.array([found.get(path, "") for path in paths], object)


def _refuse_namesakes(files: dict[str, int], index: FileIndex, dataset: Dataset) -> None:
    """Paths that fit these files only by their ends must not lead to other images, going by a sample."""
    for path in sorted(files)[:: len(files) // _PROBES + 1]:
        named = (Path(home, path.replace("\\", "/")) for home in (Path(), index.root.parent))
        others = [str(file) for file in named if is_named_as_image(path) and os.path.isfile(file)]  # noqa: PTH113
        if (hashes := set(hash_files(others)) - {""}) and dataset["hash"][files[path]] not in hashes:
            own = dataset["path"][files[path]]
            raise DataError(
                f"A row is of {path}, which is another file than {beneath(dataset.root, own)}. Add its folder as "
                f"another dataset, or if these are the same images, write the paths as in {own!r}."
            )


def new_dataset(name: str, incoming: Incoming, digests: Texts, notes: list[str]) -> tuple[Dataset, Texts]:
    """A dataset of the rows, and the hash of each as it came. Folders give what the file lacks, as they do in `add`."""
    given, paths = incoming.columns, np.array([path.strip() for path in incoming.names], object)
    if not all(paths):
        raise DataError(f"Row {paths.tolist().index('') + 1} has no path. Fill it in, or drop the row.")
    if repeated := [path for path, count in Counter(paths).items() if count > 1 and "path" in given]:
        raise DataError(f"Several rows are of {examples(repeated)}. Give each row a path of its own.")
    if len(paths) > 1 and _SUMMARY.fullmatch(paths[-1]) and is_named_as_image(paths[0]):
        raise DataError(f"The last row is called {paths[-1]!r}, and seems to sum up the others. Drop it.")
    order = np.argsort(paths, kind="stable")
    if (hashes := _given_hashes(incoming)) is None:
        hashes = np.empty(len(paths), object)
        hashes[order] = _made_up_hashes(digests[order])
    layout = read_layout([path.replace("\\", "/") for path in paths])
    columns = {
        "hash": hashes,
        "path": paths,
        "label": layout.labels,
        "group": [""] * len(paths),
        "split": layout.splits,
    }
    if "label" not in given and layout.rival_depths:
        raise DataError(f"The classes could be at several levels of paths such as {paths[0]}. Add a `label` column.")
    described = _described(incoming, hashes, notes)
    ordered = {key: np.array(cells, object)[order] for key, cells in (columns | described).items()}
    # The file counts as a label table, so that adding the images later drops no label or patient unasked.
    dataset = Dataset(name, ordered, NO_FOLDER, {"labels": IMPORTED_FILE} if described else {})
    if "group" in given:  # as `add --group-column ''` does, where the folders would otherwise be taken for patients
        is_overruled = any(with_folder_patients(dataset)["group"]) and not any(dataset["group"])
        return replace(dataset, options={**dataset.options, "group_column": ""}) if is_overruled else dataset, hashes
    dataset = with_folder_patients(dataset)
    if patients := set(dataset["group"]) - {""}:
        notes.append(f"Folders are taken for {counted(len(patients), 'patient')}. A `group` column overrules them.")
    return replace(
        dataset,
        columns={
            **dataset.columns,
            "group": np.array(smallest_hashes(list(dataset["group"]), dataset["hash"]), object),
        },
    ), hashes


def _made_up_hashes(digests: Texts) -> list[str]:
    """Each vector's own digest, so that folds depend on no name. A repeated vector's is hashed again."""
    last: dict[str, str] = {}
    hashes = []
    for digest in digests:
        last[digest] = sha256(last[digest].encode()).hexdigest() if digest in last else digest
        hashes.append(last[digest])
    return hashes


def _described(incoming: Incoming, hashes: Texts, notes: list[str]) -> dict[str, Texts]:
    """The file's other columns. What `export` wrote stays as it is; what people wrote is tidied as in `add`."""
    columns = {key: cells for key, cells in incoming.columns.items() if key not in ("hash", "path")}
    is_exported = incoming.columns.keys() >= set(CORE_COLUMNS)
    if not is_exported:
        if private := [key for key in columns if PRIVATE_NAMES.fullmatch(title_key(key))]:
            notes.append(f"Not stored, as they may be private: {examples(private, 10)}.")
        columns = {
            key: np.array((unify_findings if key == "label" else unify)(cells.tolist(), ())[0], object)
            for key, cells in columns.items()
            if key not in private
        }
    if "group" in columns and not (is_exported and all(map(_HASH.fullmatch, filter(None, columns["group"])))):
        columns["group"] = np.array(smallest_hashes(list(columns["group"]), hashes), object)
    if "split" in columns:
        splits = {text: split_named(text) for text in set(columns["split"])}
        if odd := sorted(text for text, split in splits.items() if text and not split):
            raise DataError(f"A split is train, val or test, not {odd[0]!r}. Give that column another name.")
        columns["split"] = np.array([splits[text] for text in columns["split"]], object)
    if odd := [text for text in columns.get(COPY_OF, ()) if text not in ("", BLANK) and not _HASH.fullmatch(text)]:
        raise DataError(f"{COPY_OF} holds the hashes of images, not {odd[0]!r}. Give that column another name.")
    return {key: cells for key, cells in columns.items() if not _COUNTER.fullmatch(title_key(key))}


def with_equal_vectors(dataset: Dataset, hashes: Texts, digests: Texts) -> Dataset:
    """The dataset, in which images whose vectors have one digest are copies too."""
    told = dataset.columns.get(COPY_OF, np.full(len(dataset), "", object))
    passed_over, first = {"", *dataset["hash"][told == BLANK]}, dict[str, str]()
    pairs = [
        (image, twin)
        for image, digest in zip(hashes, digests, strict=True)
        if image not in passed_over and (twin := first.setdefault(digest, image)) != image
    ]
    if not pairs:
        return dataset
    equal = Dataset(dataset.name, dict(zip(("hash", COPY_OF), np.array(pairs, object).T, strict=True)))
    told_now = copy_column(known_copies([dataset, equal]), dataset["hash"], np.arange(len(dataset)))
    return replace(dataset, columns={**dataset.columns, **told_now})

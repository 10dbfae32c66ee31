"""`import`: store vectors that were made elsewhere. All is checked before anything is written."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.cohorts.cohort import readable
from featurestore.cohorts.copies.known import lack_images
from featurestore.datasets.dataset import Dataset, has_same_rows
from featurestore.datasets.findings import label_key
from featurestore.datasets.layout import name_after
from featurestore.errors import DataError, FstoreError, StoreError, UsageError
from featurestore.feedback import progress
from featurestore.importing.incoming import Incoming, receive
from featurestore.importing.placing import matched_hashes, new_dataset, with_equal_vectors
from featurestore.requests import ExtractRequest, Several, listed
from featurestore.specs import IMPORTED, SURVEY, SURVEYS, Spec
from featurestore.spool import scratch_folder
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.root import checked_name
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table
from featurestore.wording import counted, examples

_LAYER = "values"
_FEWEST_ROWS, _SAMPLE = 20, 500
_NOISE = 1e-2
"""How far two vectors of one image may differ, as a share of their length. Batches in half precision round apart."""


@dataclass(frozen=True, repr=False)
class Imported(Summarised):
    """What `import_features` did."""

    name: str
    dataset: str
    new_dataset: bool
    rows: int
    columns: int
    imported: int
    """How many distinct images got a vector."""
    cached: int
    """How many had the same one already."""
    unmatched: list[str]
    """The rows that are of no image in the dataset."""
    missing: list[str]
    """The dataset's readable images that still have no vector."""
    notes: list[str]

    def summary(self) -> list[Table | str]:
        lines = [
            f"{self.name}: {counted(self.imported, 'vector')} of {counted(self.columns, 'column')} imported for "
            f"{self.dataset!r}" + (f"; {self.cached:,} were stored already." if self.cached else ".")
        ]
        if self.new_dataset:
            lines.append(f"{self.dataset!r} is a new dataset with no images, so copies cannot be looked for in it.")
        if self.unmatched:
            lines.append(f"Left out {counted(len(self.unmatched), 'row')} with no image: {examples(self.unmatched)}.")
        if self.missing:
            lines.append(f"{counted(len(self.missing), 'image')} with no vector: {examples(self.missing)}.")
        return ["\n".join([*lines, *self.notes])]

    def __repr__(self) -> str:
        return f"<Imported {self.name}: {counted(self.imported, 'vector')}>"


def import_features(
    store: StoreLike, X: Any, paths: Any = None, *, name: str, dataset: str | None = None, vectors: Several = ()
) -> Imported:
    """Store vectors that were made elsewhere, as a feature group that is used like any other.

    Values that are not finite, or that differ from those stored under the name, are refused before anything is written.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`. The first write creates it.
    X
        A matrix or DataFrame with a row for each image, or a file: `.npz`, `.npy`, `.parquet`, `.csv`, `.h5` or `.mat`.
    paths
        Each row's image, where `X` does not say: a list, a file that lists them, or a table such as a DataFrame
        with the column `path` or `hash`. A new dataset takes `label`, `group`, `split` and other columns from it too.
    name
        What to call the features.
    dataset
        The dataset that the images are in, which is needed where the store has several. One that does not exist
        yet is made of the rows, and has no images.
    vectors
        The array that holds the vectors, or globs for a table's columns, where the file leaves that in doubt.

    Returns
    -------
    Imported
        How many vectors were `imported`, the rows that were `unmatched`, and the images that are still `missing`.

    Examples
    --------
    >>> import featurestore as fs
    >>> features = fs.export("store", "lbp")
    >>> fs.import_features("store", features.X**0.5, features.rows["path"], name="roots").imported
    40
    >>> run = fs.evaluate("store", "roots+hog")
    """
    store, notes = Store.of(store), list[str]()
    features = store.features[_spec(store, name)]
    stored = _stored_dataset(store, dataset)
    with scratch_folder() as folder:
        incoming = receive(X, paths, listed(vectors), Path(folder, "vectors"))
        digests = incoming.digests() if stored is None or lack_images(stored) else None
        if stored is None:
            default = name_after(Path("/", Path(X).stem)) if isinstance(X, str | os.PathLike) else name
            rows, hashes = new_dataset(dataset or default, incoming, np.asarray(digests), notes)
            notes += _on_titles(incoming)
        else:
            rows, hashes = stored, matched_hashes(incoming, stored)
            notes += _on_unused(incoming, hashes, stored)
        if others := [title for title in incoming.columns if title.strip() and title not in incoming.titles]:
            notes.append(f"Not taken for features: {examples(others, 10)}.")
        firsts = _first_rows(incoming, hashes)
        _refuse_label_column(incoming, hashes, firsts, rows)
        added = _add(store, features, incoming, hashes, firsts)
    if digests is not None:
        rows = with_equal_vectors(rows, hashes, digests)
    if stored is None or not has_same_rows(stored, rows):
        store.datasets.save(replace(rows, parents=(stored.version,) if stored else ()))
    notes += _survey(store, rows)
    rows = readable(store, rows, [])
    return Imported(
        name=name,
        dataset=rows.name,
        new_dataset=stored is None,
        rows=len(incoming),
        columns=incoming.vectors.width,
        imported=added,
        cached=len(firsts) - added,
        unmatched=incoming.names[hashes == ""].tolist(),
        missing=rows["path"][~features.holds(rows["hash"], check=False)].tolist(),
        notes=notes,
    )


def _spec(store: Store, name: str) -> Spec:
    if not re.fullmatch(r"\w[\w.\-]*", name):
        raise UsageError(f"{name!r} cannot name features. Use letters, digits, dots, hyphens and underscores.")
    if any(spec.name == name and spec.extractor != IMPORTED for spec in (*SURVEYS, *store.features.specs())):
        raise UsageError(f"{name} names features that fstore computes. Choose another --name.")
    return Spec(name=name, extractor=IMPORTED, size=0, layers=(_LAYER,))


def _stored_dataset(store: Store, name: str | None) -> Dataset | None:
    """None where one is to be made."""
    names = store.datasets.names()
    if name and checked_name("dataset", name) not in names and "@" not in name:
        return None
    return store.datasets.load(name) if name or names else None


def _first_rows(incoming: Incoming, hashes: Texts) -> Indices:
    """The first row of each image, with which any other must agree."""
    first_of: dict[str, int] = {}
    firsts = np.array([first_of.setdefault(image, row) if image else row for row, image in enumerate(hashes)])
    for rows in incoming.banded(np.flatnonzero(firsts != np.arange(len(firsts)))):
        ours, theirs = (incoming.vectors.read(each).astype(float) for each in (rows, firsts[rows]))
        for row in rows[np.linalg.norm(ours - theirs, axis=1) > _NOISE * np.linalg.norm(theirs, axis=1)]:
            both = " and ".join(f"{each + 1} ({incoming.names[each]})" for each in (firsts[row], row))
            raise DataError(f"Rows {both} are of the same image, but their vectors differ. Keep one.")
    return np.array(list(first_of.values()))


def _refuse_label_column(incoming: Incoming, hashes: Texts, rows: Indices, dataset: Dataset) -> None:
    """A column with one value for each class, and a class for each value, would give a perfect score."""
    label_of = dict(zip(dataset["hash"], dataset["label"], strict=True))
    rows = np.sort([row for row in rows[:: len(rows) // _SAMPLE + 1] if label_of[hashes[row]]]).astype(np.intp)
    _, firsts, labels = np.unique([label_of[each] for each in hashes[rows]], return_index=True, return_inverse=True)
    if len(firsts) > 1 and len(rows) >= max(_FEWEST_ROWS, 2 * len(firsts)):
        values = incoming.vectors.read(rows)
        for column in np.flatnonzero((values == values[firsts][labels]).all(axis=0)):
            if len(np.unique(values[firsts, column])) == len(firsts):
                raise DataError(f"Column {column + 1} of the vectors is the label in numbers. Drop it.")


def _add(store: Store, features: FeatureSet, incoming: Incoming, hashes: Texts, rows: Indices) -> int:
    """Commit those of the rows that the set lacks, and count them. The claim keeps two imports from mixing."""
    if not len(_lacking(features, incoming, hashes, rows)):
        return 0
    if not store.claims.take(features.key):
        raise StoreError(f"Someone else is importing {features.spec.name}. Run this again when they have finished.")
    try:
        new = _lacking(features, incoming, hashes, rows)
        with progress(features.spec.name, len(new), "vectors") as bar:
            for band in incoming.banded(new):
                store.claims.refresh(features.key)
                features.append(hashes[band], {_LAYER: incoming.vectors.read(band)}, IMPORTED)
                bar.update(len(band))
        return len(new)
    finally:
        store.claims.release(features.key)


def _lacking(features: FeatureSet, incoming: Incoming, hashes: Texts, rows: Indices) -> Indices:
    """The rows that have no sound vector in the set, after refusing any that contradict it."""
    name, width = features.spec.name, incoming.vectors.width
    cure = f"Choose another --name, or first run: fstore rm {quote(features.spec.full_name())}"
    if (layout := features.layout(_LAYER)) and layout.width != width:
        raise DataError(f"{name} has {counted(layout.width, 'column')}, and these vectors have {width:,}. {cure}")
    held = features.holds(hashes[rows])
    for band in incoming.banded(rows[held]):
        if (differs := (features.read(hashes[band], _LAYER) != incoming.vectors.read(band)).any(axis=1)).any():
            raise DataError(f"{name} holds other values for {examples(incoming.names[band[differs]])}. {cure}")
    return rows[~held]


def _on_titles(incoming: Incoming) -> Iterator[str]:
    sources = [f"{role} from {title!r}" for role, title in incoming.titles.items() if role != title]
    if sources := sources + ["any labels from the folders"] * ("label" not in incoming.titles):
        yield f"It takes {', '.join(sources)}."


def _on_unused(incoming: Incoming, hashes: Texts, dataset: Dataset) -> Iterator[str]:
    """An import changes no label or patient of a stored dataset, so it says where the file has others."""
    if "label" in incoming.columns:
        ours, theirs = (
            {(image, label_key(label)) for image, label in zip(images, labels, strict=True) if image and label}
            for images, labels in ((dataset["hash"], dataset["label"]), (hashes, incoming.columns["label"]))
        )
        if count := len(theirs - ours):
            yield f"The file gives {counted(count, 'image')} another label. The dataset keeps its own."
    if any(incoming.columns.get("group", ())) and not any(dataset["group"]):
        yield "The file has patients, but the dataset has none and does not take them. Give them to `fstore add`."


def _survey(store: Store, dataset: Dataset) -> list[str]:
    """`evaluate` looks for copies in the survey, which a dataset lacks until its first extraction."""
    if lack_images(dataset) or store.features[SURVEY].holds(readable(store, dataset, [])["hash"], check=False).all():
        return []
    from featurestore.extraction.extract import extract

    try:
        extract(store, ExtractRequest(SURVEY.name, dataset=f"{dataset.name}@{dataset.version}"))
    except FstoreError as error:
        return [f"The vectors are stored, but `evaluate` also needs a survey of the images. {error}"]
    return []

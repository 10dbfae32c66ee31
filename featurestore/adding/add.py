"""`add`: record images as a dataset, or as a new version of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from featurestore.adding import remembered
from featurestore.datasets.dataset import Dataset, changes_between, has_same_rows
from featurestore.datasets.describing import check_options, describe
from featurestore.datasets.scanning import scan
from featurestore.datasets.selection import LISTING, name_of_table, select_images
from featurestore.errors import UsageError
from featurestore.requests import AddRequest
from featurestore.storage.store import Store
from featurestore.tables import Cell, Summarised, Table
from featurestore.wording import counted, examples

_MOST_CLASSES = 40


@dataclass(frozen=True, repr=False)
class Added(Summarised):
    """What `add` did."""

    dataset: Dataset
    is_new_version: bool
    changes: dict[str, list[str]]
    """Paths by how they differ from the version before."""
    left_out: dict[str, list[str]]
    """Paths that have no row, by the reason."""
    damaged: dict[str, list[str]]
    """Paths that have a row but are unlikely to give a picture, by the reason."""
    notes: list[str]

    def summary(self) -> list[Table | str]:
        parts: list[Table | str | None] = [
            self._headline(),
            self._classes(),
            _paths_table("Changes", "change", self.changes),
            _paths_table("Left out", "why", self.left_out),
            _paths_table("Damaged: extract will try these, and skip what it cannot read", "why", self.damaged, 20),
            "\n".join(self.notes),
        ]
        return [part for part in parts if part]

    def to_json(self) -> dict[str, Any]:
        dataset = self.dataset
        return {
            "dataset": dataset.name,
            "version": dataset.version,
            "new_version": self.is_new_version,
            "files": len(dataset),
            "images": len(set(dataset["hash"])),
            "groups": len(set(dataset["group"]) - {""}),
            "classes": _counts(dataset, "label"),
            "splits": _counts(dataset, "split"),
            "unlabelled": int((dataset["label"] == "").sum()),
            "changes": self.changes,
            "left_out": _path_records(self.left_out),
            "damaged": _path_records(self.damaged),
            "notes": self.notes,
        }

    def _headline(self) -> str:
        dataset = self.dataset
        patients, copies = set(dataset["group"]) - {""}, len(dataset) - len(set(dataset["hash"]))
        text = f"{dataset.name}: {counted(len(dataset), 'image')}"
        if patients:
            unknown = int((dataset["group"] == "").sum())
            text += f" of {counted(len(patients), 'patient')}" + (f" ({unknown:,} of none known)" if unknown else "")
        if copies:
            text += f", {copies:,} of them {'an exact copy' if copies == 1 else 'exact copies'}"
        return f"{text}. Version {dataset.version}{'' if self.is_new_version else ', unchanged'}."

    def _classes(self) -> Table:
        cells = Counter(zip(self.dataset["label"].tolist(), self.dataset["split"].tolist(), strict=True))
        labels = sorted({label for label, _ in cells}, key=lambda label: (not label, label))
        present = {split for _, split in cells}
        splits = [split for split in ("train", "val", "test", "") if split in present and present != {""}]
        rows: list[list[Cell]] = [
            [
                label or "(unlabelled)",
                *(cells[label, split] for split in splits),
                sum(cells[label, split] for split in present),
            ]
            for label in labels
        ]
        columns = ["class", *(split or "no split" for split in splits), "images"]
        return Table("", columns, rows).shortened(_MOST_CLASSES, "--json")

    def __repr__(self) -> str:
        return f"<Added {self._headline()}>"


def _paths_table(title: str, kind: str, paths: dict[str, list[str]], most: int = 3) -> Table | None:
    rows: list[list[Cell]] = [[key, len(own), examples(own, most)] for key, own in paths.items()]
    return Table(title, [kind, "files", "which"], rows) if rows else None


def _path_records(paths: dict[str, list[str]]) -> list[dict[str, str]]:
    return [{"path": path, "reason": reason} for reason, own in paths.items() for path in own]


def _counts(dataset: Dataset, column: str) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, dataset[column])).items()))


def add(store: Store, request: AddRequest) -> Added:
    """Options that the request leaves out are those of the last `add`. Unchanged rows make no new version."""
    selection = select_images(request.images, _path_column(store, request))
    name = request.dataset or selection.name
    heads = store.datasets.heads(name)
    how = remembered.recall(request, selection, heads)
    check_options(how)
    found = scan(selection, how.exclude)
    if heads and not request.dataset:
        _refuse_if_unrelated(found.dataset, heads)
    if lost := remembered.lost_table(request, how, selection):
        dataset = remembered.carry_over(found.dataset, request, lost, heads)
        notes = [f"The label table is no longer at {lost}, so the images keep the labels they had."]
    else:
        dataset, notes = describe(found.dataset, found.patients, how, selection)
    dataset = replace(dataset, name=name, options=remembered.to_remember(how, selection))

    if len(heads) == 1 and has_same_rows(heads[0], dataset):
        return Added(_refresh(store, heads[0], dataset), False, {}, found.left_out, found.damaged, notes)
    dataset = store.datasets.save(replace(dataset, parents=tuple(head.version for head in heads)))
    changes = changes_between(heads[0], dataset) if heads else {}
    return Added(dataset, True, changes, found.left_out, found.damaged, notes)


def _path_column(store: Store, request: AddRequest) -> str | None:
    """A table of paths cannot be read without it, so it is recalled before the other options."""
    if request.path_column is not None or not (name := request.dataset or name_of_table(request.images)):
        return request.path_column
    listed = (head.options for head in store.datasets.heads(name) if LISTING in head.options)
    return next((str(options["path_column"]) for options in listed if "path_column" in options), None)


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

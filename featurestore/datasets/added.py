"""What `add` did, for people and for scripts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from featurestore.tables import Cell, Summarised, Table

from .dataset import Dataset
from .spelling import counted, examples

_MOST_CLASSES = 40


@dataclass(frozen=True, repr=False)
class Added(Summarised):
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
            for label in labels[:_MOST_CLASSES]
        ]
        rest = f"and {len(labels) - len(rows):,} more; --json lists them" if len(labels) > len(rows) else ""
        return Table("", ["class", *(split or "no split" for split in splits), "images"], rows, rest)

    def __repr__(self) -> str:
        return f"<Added {self._headline()}>"


def _paths_table(title: str, kind: str, paths: dict[str, list[str]], most: int = 3) -> Table | None:
    rows: list[list[Cell]] = [[key, len(own), examples(own, most)] for key, own in paths.items()]
    return Table(title, [kind, "files", "which"], rows) if rows else None


def _path_records(paths: dict[str, list[str]]) -> list[dict[str, str]]:
    return [{"path": path, "reason": reason} for reason, own in paths.items() for path in own]


def _counts(dataset: Dataset, column: str) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, dataset[column])).items()))

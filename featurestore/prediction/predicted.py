"""What `predict` says of new images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.extraction.jobs import Skipped
from featurestore.tables import Cell, Table, Tabular

_SHOWN = 50


@dataclass(frozen=True, eq=False, repr=False)
class Predicted(Tabular):
    """An entry for each image or, for a model that scores patients or slides, for each of those."""

    configuration: str
    classes: tuple[str, ...]
    """Or the findings, or the name of the number."""
    rows: Dataset
    """Each entry's image, or its first."""
    columns: Mapping[str, Array]
    """The table's."""
    skipped: list[Skipped]

    @property
    def labels(self) -> Indices:
        """Each predicted class's place in `classes`. Findings and numbers have only `scores`."""
        return np.array(list(map(self.classes.index, self.columns["predicted"])))

    @property
    def scores(self) -> Matrix:
        """(entries, classes): the probabilities, or the one column of predicted numbers."""
        return np.column_stack([self.columns.get(f"score_{name}", self.columns["predicted"]) for name in self.classes])

    def table(self) -> Table:
        rows = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return Table(f"Predicted by {self.configuration}", list(self.columns), list(rows))

    def summary(self) -> list[Table | str]:
        table = self.table()
        places = [place for place, name in enumerate(table.columns) if name not in ("hash", "group")]
        rows = [[_spelt(table.columns[place], row[place]) for place in places] for row in table.rows]
        shown = Table(table.title, [table.columns[place] for place in places], rows).shortened(_SHOWN, "--out FILE")
        advice = "Go by called_positive, which uses the study's threshold; predicted is the classifier's own choice."
        return [shown, advice * ("called_positive" in self.columns)]

    def to_json(self) -> dict[str, Any]:
        table = self.table()
        predictions = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        return {"configuration": self.configuration, "predictions": predictions, "skipped": self.skipped}


def _spelt(column: str, cell: Cell) -> Cell:
    if not isinstance(cell, bool):
        return cell
    return "UNFAMILIAR" * cell if column == "unfamiliar" else "yes" if cell else "no"

"""The rows of a table of the cohort: one thing that is known of each image, summed up over images or units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.learning.pooling import pool_rows

NOTHING = "0 (0.0%)"
_MOST_KINDS = 30


class Characteristic(ABC):
    @abstractmethod
    def cells(self, rows: Indices, units: Indices) -> list[tuple[str, str | None]]:
        """Each line's name and cell, for some `rows` (m,) of `units` (m,) 0, 1, ...

        The lines are the same for any rows. None is a count of 0 on a line that is needed only where some rows differ.
        """


@dataclass(frozen=True, eq=False)
class Measurement(Characteristic):
    """A unit has the mean of its images' known values."""

    name: str
    values: Vector

    def cells(self, rows: Indices, units: Indices) -> list[tuple[str, str | None]]:
        own = self.values[rows]
        counts = np.bincount(units, ~np.isnan(own))
        means, text = np.bincount(units, np.nan_to_num(own))[counts > 0] / counts[counts > 0], ""
        if len(means):
            quartiles = np.quantile(means, (0.5, 0.25, 0.75))
            text = "{} ({} to {})".format(
                *(f"{each:,.0f}" if abs(each) >= 1000 else f"{each:.4g}" for each in quartiles)
            )
        return [(f"{self.name}, median (IQR)", text), (f"{self.name}: missing", _if_any(counts == 0))]


@dataclass(frozen=True, eq=False)
class Kinds(Characteristic):
    name: str
    places: Vector
    """In `kinds`; NaN where unknown."""
    kinds: Sequence[str]

    def cells(self, rows: Indices, units: Indices) -> list[tuple[str, str | None]]:
        own = self.places[rows]
        highest = pool_rows(np.nan_to_num(own, nan=-1), units, "max")
        lowest = -pool_rows(-np.nan_to_num(own, nan=len(self.kinds)), units, "max")
        sole = np.where(highest == lowest, highest, -1)
        named = [(kind, _share(sole == place)) for place, kind in enumerate(self.kinds[:_MOST_KINDS])]
        rest = {"any other": sole >= _MOST_KINDS, "several": highest > lowest, "missing": highest < 0}
        lines = [*named, *((name, _if_any(which)) for name, which in rest.items())]
        return [(f"{self.name}: {kind}", cell) for kind, cell in lines]


@dataclass(frozen=True, eq=False)
class Presence(Characteristic):
    """Of findings, whose ticks (n, k) are alike within a unit."""

    names: Sequence[str]
    ticks: Matrix

    def cells(self, rows: Indices, units: Indices) -> list[tuple[str, str | None]]:
        ticks = self.ticks[rows[np.unique(units, return_index=True)[1]]]
        return [
            line
            for name, own in zip(self.names, ticks.T, strict=True)
            for line in ((f"{name}: present", _share(own == 1)), (f"{name}: missing", _if_any(np.isnan(own))))
        ]


def _share(which: Mask) -> str:
    return f"{which.sum():,} ({which.mean():.1%})"


def _if_any(which: Mask) -> str | None:
    return _share(which) if which.any() else None

"""Stored feature groups, found by name and read for a dataset's rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Indices, Matrix
from featurestore.cohorts.surveys import not_extracted
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.errors import DataError, MissingFeaturesError, UsageError, unknown
from featurestore.expressions import Term
from featurestore.specs import IMPORTED, MODULE, STAGES, SURVEYS, Spec, extract_command
from featurestore.storage.addresses import Addresses
from featurestore.storage.store import Store


@dataclass(frozen=True)
class Source:
    spec: Spec
    layer: str
    stages: tuple[Spec, ...] = ()
    """Under `:stages`, the sets whose columns come before those of `pool`."""
    part_of: Spec | None = None
    """For one of those, the set with `pool`."""

    @property
    def specs(self) -> tuple[Spec, ...]:
        return *self.stages, self.spec

    @property
    def pieces(self) -> list["Source"]:
        """Sources of one stored array each, side by side."""
        return [Source(spec, spec.layers[0], part_of=self.spec) for spec in self.specs] if self.stages else [self]

    @property
    def name(self) -> str:
        """The name that finds this very group again, whatever is stored later."""
        return self.spec.group_name(self.layer)

    def of_network(self, network: str, specs: Sequence[Spec]) -> "Source":
        """The features that one network of a trained model gave; any other source is the same in every fold."""
        if not self.spec.model:
            return self
        for spec in specs:
            if (spec.model, spec.network) == (self.spec.model, network):
                return replace(self, spec=spec)
        raise MissingFeaturesError(
            f"Network {network!r} of {self.name} has not been trained. Run the same `fstore train` again; it resumes."
        )

    def width(self, store: Store, dataset: Dataset) -> int:
        if self.stages:
            return sum(piece.width(store, dataset) for piece in self.pieces)
        if (layout := store.features[self.spec].layout(self.layer)) is None:
            raise self._missing(self.spec, dataset, dataset["hash"])
        return layout.width

    def require(self, store: Store, dataset: Dataset) -> None:
        """Refuse rows that have no vector, without reading any."""
        for spec in self.specs:
            if not (held := store.features[spec].holds(dataset["hash"], check=False)).all():
                raise self._missing(spec, dataset, dataset["hash"][~held])

    def read(self, store: Store, parts: Sequence[Dataset], views: Sequence[str] = ()) -> Matrix:
        """The rows of each part in turn, then the first part's again in each view."""
        widths = [piece.width(store, parts[0]) for piece in self.pieces]
        matrix = np.empty((sum(map(len, parts)) + len(views) * len(parts[0]), sum(widths)), np.float32)
        for piece, columns in zip(self.pieces, np.hsplit(matrix, np.cumsum(widths)), strict=False):
            piece._fill(columns, store, parts, views)
        return matrix

    def addresses(self, store: Store, parts: Sequence[Dataset], views: Sequence[str], check: bool) -> Addresses:
        """Of the rows that one of the `pieces` would `read`."""
        found = []
        for spec, part in self._lots(parts, views):
            with self._explaining(spec, part):
                found.append(store.features[spec].addresses(part["hash"], self.layer, check))
        return sum(found[1:], found[0])

    def _fill(self, matrix: Matrix, store: Store, parts: Sequence[Dataset], views: Sequence[str]) -> None:
        lots = self._lots(parts, views)
        for (spec, part), out in zip(lots, np.split(matrix, np.cumsum([len(part) for _, part in lots])), strict=False):
            with self._explaining(spec, part):
                store.features[spec].read(part["hash"], self.layer, out)
        if len(rows := not_finite(matrix)):
            raise self.refusal_of(rows[0], parts, views)

    def refusal_of(self, row: int, parts: Sequence[Dataset], views: Sequence[str]) -> DataError:
        """For a row that is not finite."""
        path = stacked([part for _, part in self._lots(parts, views)], "path")[row]
        return DataError(
            f"{self.spec.short_name} is not finite for {path}. Check the weights, or extract at full precision."
        )

    def _lots(self, parts: Sequence[Dataset], views: Sequence[str]) -> list[tuple[Spec, Dataset]]:
        return [(self.spec, part) for part in parts] + [(replace(self.spec, view=view), parts[0]) for view in views]

    @contextmanager
    def _explaining(self, spec: Spec, part: Dataset) -> Iterator[None]:
        try:
            yield
        except MissingFeaturesError as error:
            raise self._missing(spec, part, error.missing) from None

    def _missing(self, spec: Spec, dataset: Dataset, hashes: Collection[str]) -> MissingFeaturesError:
        what = f"The {spec.view} view of {spec.label}" if spec.view else spec.label
        whole = self.spec if self.stages else self.part_of
        cure = replace(whole, view=spec.view).cure(dataset.name, STAGES) if whole else spec.cure(dataset.name)
        return not_extracted(what, dataset, hashes, cure, "imported" if spec.extractor == IMPORTED else "extracted")


def not_finite(matrix: Matrix) -> Indices:
    """The rows that hold an infinity or a NaN."""
    with np.errstate(all="ignore"):
        return np.flatnonzero(~np.isfinite(matrix @ np.ones(matrix.shape[1], matrix.dtype)))


def find(store: Store, terms: Sequence[Term], dataset: Dataset) -> list[Source]:
    """The stored group that each term names. The error for those that are missing says how to extract them."""
    sources, missing = [], []
    for term in terms:
        try:
            spec, layer = store.features.find(term)
            sources.append(Source(spec, layer, tuple(store.features.sets_of(term)[:-1]) if layer == STAGES else ()))
        except MissingFeaturesError:
            if term.digest:
                stored = [spec.full_name() for spec in store.features.specs() if not spec.view]
                raise UsageError(unknown("feature set", str(term), stored)) from None
            for spec in store.features.specs():
                if (spec.name, spec.extractor) == (term.name, MODULE):
                    raise not_extracted(
                        str(term), dataset, dataset["hash"], spec.cure(dataset.name, term.layer or "pool")
                    ) from None
            missing.append(str(replace(term, layer=None) if term.layer in ("pool", "logits") else term))
    if missing:
        error = not_extracted(
            " and ".join(missing), dataset, dataset["hash"], extract_command(dataset.name, ",".join(missing))
        )
        stored = sorted({spec.label for spec in store.features.specs() if spec not in SURVEYS})
        raise MissingFeaturesError(f"{error}\nThe store has: {', '.join(stored)}." if stored else str(error))
    return sources

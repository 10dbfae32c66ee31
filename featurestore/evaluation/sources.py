"""Stored feature groups, found by name and read for a dataset's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Matrix
from featurestore.cohorts.surveys import not_extracted
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, MissingFeaturesError, UsageError, unknown
from featurestore.expressions import Term
from featurestore.specs import IMPORTED, SURVEYS, Spec, extract_command
from featurestore.storage.store import Store


@dataclass(frozen=True)
class Source:
    spec: Spec
    layer: str

    @property
    def name(self) -> str:
        """The name that finds this very group again, whatever is stored later."""
        spec = self.spec
        return f"{spec.name}@{spec.size}:{self.layer}#{spec.model[:8]}" if spec.model else spec.full_name(self.layer)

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
        if (layout := store.features[self.spec].layout(self.layer)) is None:
            raise _missing(self.spec, dataset, dataset["hash"])
        return layout.width

    def require(self, store: Store, dataset: Dataset) -> None:
        """Refuse rows that have no vector, without reading any."""
        if not (held := store.features[self.spec].holds(dataset["hash"], check=False)).all():
            raise _missing(self.spec, dataset, dataset["hash"][~held])

    def read(self, store: Store, parts: Sequence[Dataset], views: Sequence[str] = ()) -> Matrix:
        """The rows of each part in turn, then the first part's again in each view."""
        pieces = [(self.spec, part) for part in parts] + [(replace(self.spec, view=v), parts[0]) for v in views]
        sizes = [len(part) for _, part in pieces]
        matrix = np.empty((sum(sizes), self.width(store, parts[0])), np.float32)
        for (spec, part), out in zip(pieces, np.split(matrix, np.cumsum(sizes)), strict=False):
            try:
                store.features[spec].read(part["hash"], self.layer, out)
            except MissingFeaturesError as error:
                raise _missing(spec, part, error.missing) from None
            if not (finite := np.isfinite(out.sum(axis=1))).all():
                raise DataError(
                    f"{spec.short_name} is not finite for {part['path'][~finite][0]}. "
                    "Check the weights, or extract at full precision."
                )
        return matrix


def find(store: Store, terms: Sequence[Term], dataset: Dataset) -> list[Source]:
    """The stored group that each term names. The error for those that are missing says how to extract them."""
    sources, missing = [], []
    for term in terms:
        try:
            sources.append(Source(*store.features.find(term)))
        except MissingFeaturesError:
            if term.digest:
                stored = [spec.full_name() for spec in store.features.specs() if not spec.view]
                raise UsageError(unknown("feature set", str(term), stored)) from None
            missing.append(str(replace(term, layer=None)))
    if missing:
        error = not_extracted(
            " and ".join(missing), dataset, dataset["hash"], extract_command(dataset.name, ",".join(missing))
        )
        stored = sorted({spec.short_name for spec in store.features.specs() if spec not in SURVEYS})
        raise MissingFeaturesError(f"{error}\nThe store has: {', '.join(stored)}." if stored else str(error))
    return sources


def _missing(spec: Spec, dataset: Dataset, hashes: Collection[str]) -> MissingFeaturesError:
    what = f"The {spec.view} view of {spec.short_name}" if spec.view else spec.short_name
    verb = "imported" if spec.extractor == IMPORTED else "extracted"
    return not_extracted(what, dataset, hashes, spec.cure(dataset.name), verb)

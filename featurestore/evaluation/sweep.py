"""Every configuration in every fold: in passes over the store where rows are many, and else on whole matrices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import scipy.linalg  # noqa: F401  # its BLAS must be loaded by the time that the threads are limited

from featurestore import machine
from featurestore.arrays import Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.evaluation.budget import Load
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_graph import FoldGraph
from featurestore.evaluation.fold_work import Cut, Outcome
from featurestore.evaluation.sources import Source
from featurestore.storage.store import Store


@dataclass(frozen=True)
class Sweep:
    store: Store
    parts: Sequence[Dataset]
    views: Sequence[str]
    cuts: Sequence[Cut]
    sources: Sequence[Mapping[int, Source]]
    """For each fold. They differ between folds only for trained networks."""
    configurations: Sequence[Configuration]
    score_bytes: int
    """Of the run that it is a part of."""

    def run(self, scheduler: str | None = None) -> list[list[Outcome] | str]:
        """Outcomes by configuration and fold; for a configuration that failed in a fold, the reason."""
        widths = {group: source.width(self.store, self.parts[0]) for group, source in self.sources[0].items()}
        rows = sum(map(len, self.parts)) + len(self.views) * len(self.parts[0])
        load = Load.of(self.cuts, widths, rows, self.score_bytes)
        streams = [self._streams(each, load) for each in self.configurations]
        found: dict[int, list[Outcome] | str] = {}
        # Whole matrices come first, as they are the likelier to be refused.
        for run, streamed in (self._on_whole_matrices, False), (self._in_passes, True):
            if own := {place: each for place, each in enumerate(self.configurations) if streams[place] == streamed}:
                by_fold = run(list(own.values()), load.for_only(own.values()), scheduler)
                found |= zip(own, map(_first_failure, zip(*by_fold, strict=True)), strict=True)
        return [found[place] for place in range(len(found))]

    def _streams(self, configuration: Configuration, load: Load) -> bool:
        are_shared = not self.cuts[0].pool and not any(
            self.sources[0][each].spec.model for each in configuration.groups
        )
        return are_shared and configuration.streams and load.is_tall(configuration, machine.memory())

    def _on_whole_matrices(
        self, configurations: Sequence[Configuration], load: Load, scheduler: str | None
    ) -> list[list[Outcome | str]]:
        sources = [{group: own[group] for group in load.widths} for own in self.sources]
        read = partial(_read, self.store, self.parts, self.views)
        return FoldGraph(read, load, self.cuts, sources, configurations).run(scheduler)

    def _in_passes(
        self, configurations: Sequence[Configuration], load: Load, scheduler: str | None
    ) -> list[list[Outcome | str]]:
        from featurestore.evaluation.shelf import Shelf
        from featurestore.evaluation.waves import in_waves

        shelf = Shelf(self.store, self.parts, self.views, {group: self.sources[0][group] for group in load.widths})
        return in_waves(shelf, load, self.cuts, configurations, scheduler)


def _read(store: Store, parts: Sequence[Dataset], views: Sequence[str], source: Source) -> Matrix:
    return source.read(store, parts, () if source.spec.model else views)


def _first_failure(outcomes: Sequence[Outcome | str]) -> list[Outcome] | str:
    sound = [each for each in outcomes if not isinstance(each, str)]
    return next((each for each in outcomes if isinstance(each, str)), sound)

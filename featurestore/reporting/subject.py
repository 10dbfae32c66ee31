"""The run that a report is about, with the rows and features behind it."""

from dataclasses import dataclass
from functools import cached_property

from featurestore.arrays import Indices, Matrix
from featurestore.cohorts.models import ALL
from featurestore.datasets.dataset import Dataset
from featurestore.evaluation.run import Run
from featurestore.evaluation.sources import Source, find
from featurestore.expressions import parse_chains, parse_terms
from featurestore.sources.image_source import ImageSource
from featurestore.storage.store import Store
from featurestore.tasks.scores import Result


@dataclass(frozen=True)
class Subject:
    store: Store
    run: Run
    rank: int = 1
    """The configuration that the sections on a single one describe."""
    pictures: bool = False
    images: ImageSource | None = None

    @property
    def result(self) -> Result:
        return self.run.result(self.rank)

    @cached_property
    def dataset(self) -> Dataset:
        return self.store.datasets.load(self.run.findings.request.dataset)

    @cached_property
    def external(self) -> Dataset | None:
        name = self.run.findings.request.test_dataset
        return self.store.datasets.load(name) if name else None

    @cached_property
    def sources(self) -> dict[str, Source]:
        """Every feature group of the run, by the name that its results use."""
        groups = self.run.findings.groups
        return dict(zip(groups, find(self.store, parse_terms(groups.values()), self.dataset), strict=True))

    @property
    def groups(self) -> list[str]:
        """The names of the configuration's feature groups."""
        return [str(term) for term in parse_chains(self.result.features, "+")[0]]

    def sample(self, name: str, rows: Indices) -> Matrix:
        """A feature group for some of the run's rows; of a trained model, the first fold's network."""
        network = ALL if self.external else "0"
        source = self.sources[name].of_network(network, self.store.features.specs())
        columns = {column: self.run.texts(column)[rows] for column in ("hash", "path")}
        return source.read(self.store, [Dataset(self.dataset.name, columns)])

"""The run that a report is about, with the rows and features behind it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix
from featurestore.cohorts.cohort import stack
from featurestore.cohorts.folds import Role
from featurestore.cohorts.models import ALL
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.dataset import Dataset
from featurestore.evaluation.run import Run
from featurestore.evaluation.sources import Source, find
from featurestore.expressions import parse_chains, parse_terms
from featurestore.learning.pooling import count_kinds
from featurestore.reporting.portrayals import PORTRAYALS, Portrayal
from featurestore.sources.image_source import ImageSource
from featurestore.storage.store import Store
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.scores import Result
from featurestore.wording import counted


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
    def datasets(self) -> list[Dataset]:
        return [self.dataset, self.external] if self.external else [self.dataset]

    @property
    def portrayal(self) -> Portrayal:
        return PORTRAYALS[self.run.findings.task.key](self.run.findings)

    @property
    def truth(self) -> Array:
        return self.run.arrays.get("truth", self.run.arrays["label"])

    @cached_property
    def trained(self) -> Mask:
        """The run's rows that some fold trained on."""
        return np.asarray(np.isin(self.run.arrays["role"], (Role.TRAIN, Role.VALIDATION)).any(axis=0))

    @cached_property
    def tested(self) -> Mask:
        return np.asarray((self.run.arrays["role"] == Role.TEST).any(axis=0))

    @cached_property
    def parts(self) -> list[Mask]:
        """The run's rows that come from each of the `datasets`."""
        foreign = np.isin(self.run.arrays["role"][0], (Role.TEST, Role.LEAKED))
        return [~foreign, foreign] if self.run.findings.request.test_dataset else [np.ones(len(foreign), bool)]

    @cached_property
    def rows(self) -> Dataset:
        """The run's rows, with all the columns that their datasets keep."""
        paths, parts = self.run.texts("path"), []
        for whole, own in zip(self.datasets, self.parts, strict=True):
            places = {path: place for place, path in enumerate(whole["path"])}
            parts.append(with_folder_patients(whole).take(np.array([places[path] for path in paths[own]])))
        return stack(parts)

    @property
    def unit(self) -> str:
        """What is scored, by the name that a paper would give it."""
        return self.run.findings.unit

    @property
    def scored(self) -> str:
        """As in `12 images`, `12 patients` or `12 units (by slide)`."""
        count = count_kinds(self.run.scored.rows)
        return (
            f"{counted(count, 'unit')} (by {self.unit})"
            if "unit_name" in self.run.arrays
            else counted(count, self.unit)
        )

    def groups_of(self, result: Result) -> list[str]:
        """The names of a configuration's stored feature groups, which its covariates are not among."""
        names = [str(term) for term in parse_chains(result.features, "+")[0]]
        return names[:-1] if self.run.findings.request.covariates and names[-1] == COVARIATES else names

    @property
    def of_images(self) -> Result:
        """The configuration or, if that has only covariates, the best one that has images."""
        return next(filter(self.groups_of, [self.result, *self.run.results]), self.result)

    @property
    def groups(self) -> list[str]:
        return self.groups_of(self.of_images)

    def sample(self, name: str, rows: Indices) -> Matrix:
        """A feature group for some of the run's rows; of a trained model, the first fold's network."""
        network = ALL if self.external else "0"
        source = self.sources[name].of_network(network, self.store.features.specs())
        columns = {column: self.run.texts(column)[rows] for column in ("hash", "path")}
        return source.read(self.store, [Dataset(self.dataset.name, columns)])

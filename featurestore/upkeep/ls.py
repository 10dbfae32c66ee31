"""`ls`: what a store holds."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.specs import Spec
from featurestore.storage.records import Record
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Cell, Share, Table, Tabular
from featurestore.wording import size_text

_RUNS_SHOWN = 10
_CLASSES_SHOWN = 6


@dataclass(frozen=True)
class DatasetEntry:
    name: str
    """With its version where the dataset has several heads."""
    version: str
    files: int
    images: int
    """Distinct ones."""
    classes: dict[str, int]

    def cells(self) -> tuple[Cell, ...]:
        classes = [f"{label} {count:,}" for label, count in self.classes.items()]
        text = ", ".join(classes) if len(classes) <= _CLASSES_SHOWN else f"{len(classes):,} classes"
        return self.name, self.version, self.files, self.images, text


@dataclass(frozen=True)
class FeatureEntry:
    """A feature set with its views, or all networks of a trained model."""

    name: str
    spec: Spec
    widths: dict[str, int]
    views: list[str]
    networks: list[str]
    images: int
    segments: int
    bytes: int
    coverage: dict[str, int]
    """How many distinct images of each dataset it holds."""

    def cells(self, datasets: list[DatasetEntry]) -> tuple[Cell, ...]:
        spec = self.spec
        widths = ", ".join(f"{layer} {width:,}" for layer, width in self.widths.items())
        held = [(each, self.coverage[each.name]) for each in datasets]
        coverage = ", ".join(f"{each.name} {count:,}/{each.images:,}" for each, count in held if count)
        weights = f"{len(self.networks)} trained" if spec.model else spec.weights[:8]
        views = ", ".join(self.views)
        return self.name, widths, weights, views, self.images, size_text(self.bytes), coverage


@dataclass(frozen=True)
class ModelEntry:
    id: str
    name: str
    dataset: str
    summary: str


@dataclass(frozen=True)
class RunEntry:
    id: str
    created: str
    dataset: str
    score: float | None
    summary: str
    metric: str

    def cells(self) -> tuple[Cell, ...]:
        is_accuracy = self.metric == "accuracy"
        score = Share(self.score) if self.score is not None and is_accuracy else self.score
        return self.id, self.created, self.dataset, score, self.summary + f" ({self.metric})" * (not is_accuracy)


@dataclass(frozen=True)
class Listing(Tabular):
    """What a store holds."""

    store: str
    datasets: list[DatasetEntry]
    features: list[FeatureEntry]
    models: list[ModelEntry]
    runs: list[RunEntry]
    """Latest first."""

    def table(self) -> Table:
        """Everything in one table, whose `kind` column tells datasets, feature sets, models and runs apart."""
        entries: list[dict[str, Cell]] = [
            *({"kind": "dataset", **vars(each)} for each in self.datasets),
            *({"kind": "features", **vars(each)} for each in self.features),
            *({"kind": "model", "version": each.id, **vars(each)} for each in self.models),
            *({"kind": "run", "name": each.id, **vars(each)} for each in self.runs),
        ]
        columns = ("kind", "name", "version", "images", "bytes", "dataset", "created", "score", "summary")
        return Table(self.store, columns, [list(map(entry.get, columns)) for entry in entries])

    def summary(self) -> list[Table | str]:
        tables = [
            Table(
                "Datasets",
                ("dataset", "version", "files", "images", "classes"),
                [entry.cells() for entry in self.datasets],
            ),
            Table(
                "Feature sets",
                ("features", "widths", "weights", "views", "images", "size", "coverage"),
                [entry.cells(self.datasets) for entry in self.features],
            ),
            Table(
                "Trained models",
                ("model", "name", "dataset", "summary"),
                [(entry.id, entry.name, entry.dataset, entry.summary) for entry in self.models],
            ),
            Table(
                "Runs",
                ("run", "created", "dataset", "score", "summary"),
                [entry.cells() for entry in self.runs],
            ).shortened(_RUNS_SHOWN, "--json"),
        ]
        shown: list[Table | str] = [table for table in tables if table.rows]
        return shown or [f"The store {self.store} is empty. Start with: fstore add IMAGES"]


def ls(store: StoreLike, *, dataset: str | None = None) -> Listing:
    """List the datasets, feature sets, trained models and runs.

    No vector is read, so damaged rows are counted too: `verify` finds them.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    dataset
        Lists only what concerns this dataset.

    Returns
    -------
    Listing
        The `datasets`, `features`, `models` and `runs`, which `to_pandas()` puts in one table.

    Examples
    --------
    >>> import featurestore as fs
    >>> [dataset.classes for dataset in fs.ls("store").datasets]
    [{'covid': 20, 'normal': 20}]
    """
    store = Store.of(store)
    heads = store.datasets.current(dataset)
    counts = Counter(head.name for head in heads)
    named = {head.name if counts[head.name] == 1 else f"{head.name}@{head.version}": head for head in heads}
    features = [_feature_entry(store, family, named) for family in store.features.families()]
    plans = store.models.sound([id for id in store.models.ids() if id.endswith("/plan")])
    runs = store.runs.sound()
    if dataset:
        features = [entry for entry in features if any(entry.coverage.values())]
        plans, runs = ([each for each in records if each.dataset in counts] for records in (plans, runs))
    return Listing(
        store.location,
        [_dataset_entry(name, head) for name, head in named.items()],
        features,
        [ModelEntry(plan.id.removesuffix("/plan"), *_texts(plan, "name dataset summary")) for plan in plans],
        sorted(map(_run_entry, runs), key=attrgetter("created", "id"), reverse=True),
    )


def _dataset_entry(name: str, dataset: Dataset) -> DatasetEntry:
    classes = dict(sorted(Counter(filter(None, dataset["label"])).items()))
    return DatasetEntry(name, dataset.version, len(dataset), len(set(dataset["hash"])), classes)


def _feature_entry(store: Store, family: list[Spec], datasets: dict[str, Dataset]) -> FeatureEntry:
    sets = [store.features[each] for each in family]
    segments = [segment for each in sets for segment, _ in each.segments()]
    plain = [each for each in sets if not each.spec.view] or sets
    first, spec = plain[0], plain[0].spec

    def held(images: list[str]) -> int:
        return int(np.all([each.holds(images, check=False) for each in plain], axis=0).sum())

    return FeatureEntry(
        name=f"{spec.short_name}#{spec.model[:8]}" if spec.model else spec.full_name(),
        spec=spec,
        widths={layer: layout.width for layer in spec.layers if (layout := first.layout(layer))},
        views=sorted({each.view for each in family if each.view}),
        networks=sorted({each.network for each in family if each.network}),
        images=first.count(),
        segments=len(segments),
        bytes=sum(segment.bytes for segment in segments),
        coverage={name: held(list(set(dataset["hash"]))) for name, dataset in datasets.items()},
    )


def _run_entry(run: Record) -> RunEntry:
    created, dataset, summary = _texts(run, "created dataset summary")
    return RunEntry(run.id, created, dataset, run.meta.get("score"), summary, run.meta.get("metric", "accuracy"))


def _texts(record: Record, keys: str) -> list[str]:
    return [str(record.meta.get(key, "")) for key in keys.split()]

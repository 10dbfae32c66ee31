"""`extract`: store feature groups for a dataset, never computing a vector twice."""

from dataclasses import dataclass
from typing import Any

from featurestore.adding.add import add
from featurestore.cohorts.outdated import outdated_notes
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.scanning import note_left_out
from featurestore.errors import DataError, UsageError
from featurestore.extraction.gaps import check_folder, complete
from featurestore.extraction.jobs import Skipped, skipped_files
from featurestore.extraction.kits import requested_kits
from featurestore.extraction.spot_check import require_same_code
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.network import check_device
from featurestore.extractors.networks.weights import RANDOM
from featurestore.feedback import note
from featurestore.requests import AddRequest, ExtractRequest, Images, Labelling, request_from
from featurestore.specs import SKETCH, SURVEY, Spec
from featurestore.storage.store import Store
from featurestore.tables import Table, Tabular
from featurestore.wording import counted

_MOST_SKIPPED = 20


@dataclass(frozen=True)
class Group:
    """Counts of distinct images."""

    name: str
    computed: int
    cached: int
    full_name: str
    view: str
    untrained: bool

    def label(self) -> str:
        return f"{self.full_name} ({self.view})" if self.view else self.full_name


@dataclass(frozen=True)
class Extracted(Tabular):
    """What `extract` did."""

    dataset: str
    images: int
    skipped: list[Skipped]
    features: list[Group]

    def table(self) -> Table:
        rows = [(group.label(), group.computed, group.cached) for group in self.features]
        untrained = ", ".join(dict.fromkeys(group.name for group in self.features if group.untrained))
        title = f"{self.dataset}: {counted(self.images, 'image')}"
        caption = f"Random, untrained weights: {untrained}." if untrained else ""
        return Table(title, ("features", "computed", "cached"), rows, caption)

    def summary(self) -> list[Table | str]:
        rows = [(file.path, file.reason) for file in self.skipped]
        skipped = Table(f"Skipped {counted(len(rows), 'file')}", ("path", "reason"), rows)
        return [self.table(), skipped.shortened(_MOST_SKIPPED, "--json") if rows else ""]


def extract(store: Store, request: ExtractRequest) -> Extracted:
    check_device(request.device)
    labelling = vars(request_from(Labelling, vars(request)))
    if request.images is None and any(labelling.values()):
        raise UsageError("Label options apply to a folder. Give it too: fstore extract IMAGES ...")
    kits = requested_kits(store, request)
    dataset = dataset_for(store, request.dataset, request.images, **labelling)
    require_same_code(store, kits, request.device)
    harvest = complete(store, dataset, kits, request.device, request.scheduler)
    skipped, images = skipped_files(dataset, harvest.unreadable), len(set(dataset["hash"]))
    readable = images - len(harvest.unreadable)
    if skipped and (request.strict or not readable):
        files = "".join(f"\n  {file.path}: {file.reason}" for file in skipped)
        raise DataError(f"{counted(len(skipped), 'file')} could not be read:{files}\nMend or --exclude them.")
    for text in outdated_notes(store, [dataset], (kit.spec for kit in kits)):
        note(text)
    groups = [_group(kit.spec, harvest.computed[kit.spec], readable) for kit in kits]
    # Whoever asks an older store for the survey is told of the sketches that it gains.
    if Kit(SURVEY) in kits and harvest.computed[SKETCH] > harvest.computed[SURVEY]:
        groups.append(_group(SKETCH, harvest.computed[SKETCH], readable - len(harvest.lost)))
    return Extracted(dataset.name, images, skipped, groups)


def dataset_for(store: Store, name: str | None, images: Images | None, **labelling: Any) -> Dataset:
    """The dataset after adding `images`; without them the stored one, which is held against its folder."""
    if images is not None:
        added = add(store, AddRequest(images, dataset=name, **labelling))
        note_left_out(added.left_out)
        for text in added.notes:
            note(text)
        return added.dataset
    dataset = store.datasets.load(name)
    if not store.datasets.resolve(name)[1]:  # an old version is meant to differ
        check_folder(dataset)
    return dataset


def _group(spec: Spec, computed: int, readable: int) -> Group:
    cached = readable - computed
    return Group(spec.label, computed, cached, spec.full_name(), spec.view, spec.weights == RANDOM)

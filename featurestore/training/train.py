"""`train`: one network per fold, with its weights, its learning curve and its features in the store."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from threading import Event

from featurestore.cohorts.cohort import gather
from featurestore.cohorts.folds import with_defaults
from featurestore.cohorts.models import ALL, History, Plan, load_history, make_plan, save_plan
from featurestore.cohorts.outdated import outdated_notes
from featurestore.datasets.dataset import Dataset
from featurestore.errors import UsageError
from featurestore.expressions import Term, parse_terms
from featurestore.extraction.extract import dataset_for
from featurestore.extraction.gaps import fill
from featurestore.extraction.kits import check_name
from featurestore.extraction.stored_weights import WEIGHTS_FILE
from featurestore.extractors import backbones
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.network import Network, check_device, choose_device
from featurestore.extractors.networks.regime import Regime
from featurestore.feedback import progress
from featurestore.images.revisions import REVISION
from featurestore.machine import cache_folder, cores, in_parallel, memory
from featurestore.requests import TrainRequest
from featurestore.specs import Spec, identity_of
from featurestore.storage.store import Store
from featurestore.tables import Share, Table, Tabular
from featurestore.training.pixel_file import PixelFile

_LOADED_BYTES = 2**27
"""Networks share one pass over the images for as long as their weights fit in this."""


@dataclass(frozen=True)
class TrainedNetwork:
    network: str
    """Its fold's place in the plan, from 0, or `all`."""
    rows: int
    loss: tuple[float, ...]
    accuracy: tuple[float, ...]
    """On its training rows, by epoch."""
    seconds: float
    cached: bool


@dataclass(frozen=True)
class Trained(Tabular):
    """What `train` did."""

    dataset: str
    model: str
    features: str
    """The feature group that names this model and no other."""
    networks: list[TrainedNetwork]
    notes: tuple[str, ...]

    def table(self) -> Table:
        columns = ("network", "rows", "last loss", "training accuracy", "seconds", "trained")
        rows = [
            (
                "all rows" if each.network == ALL else f"fold {int(each.network) + 1}",
                each.rows,
                each.loss[-1],
                Share(each.accuracy[-1]),
                each.seconds,
                "before" if each.cached else "now",
            )
            for each in self.networks
        ]
        return Table(f"{self.dataset}: {self.features}", columns, rows, "\n".join(self.notes))

    def summary(self) -> list[Table | str]:
        command = f"fstore evaluate --dataset {quote(self.dataset)} --features {quote(self.features)}"
        return [self.table(), f"Next: {command}"]


def train(store: Store, request: TrainRequest) -> Trained:
    """Train the networks that the store lacks, then compute the features that it lacks."""
    check_device(request.device)
    request = with_defaults(request)
    extractor, regime = _regime(request)
    family = Term(regime.card.family).stem
    name = check_name(request.name or (f"{family}-tuned" if regime.weights else family))
    dataset = dataset_for(store, request.dataset, None)
    fill(store, dataset, [])
    cohort = gather(store, dataset, request)
    plan = make_plan(cohort, request, name, regime.settings() | identity_of(extractor, "normalise"))
    model = _FoldNetworks(store, plan, extractor, regime)
    folds, final = [str(place) for place in range(len(plan.folds))], [ALL] if request.final else []

    stored = model.stored()
    if missing := [network for network in folds + final if network not in stored]:
        model.train(missing, cohort.rows, choose_device(request.device))
    model.extract(folds, cohort.rows, request.device)
    model.extract(final, dataset, request.device)
    reports = [model.report(network, network in stored) for network in folds + final]
    outdated = outdated_notes(store, cohort.parts, map(model.spec, folds + final))
    features, notes = f"{name}@{regime.size}#{plan.id}", (*cohort.notes, cohort.grouping, *outdated)
    return Trained(dataset.name, plan.id, features, reports, notes)


def _regime(request: TrainRequest) -> tuple[Network, Regime]:
    term, *others = parse_terms(request.network)
    if others or term.layer or term.digest or term.name in backbones.HANDCRAFTED:
        raise UsageError(f"train takes one network, such as rescnn or resnet50@128, not {request.network!r}.")
    if (card := Catalogue.load().card(term.name)) is None:
        raise backbones.unknown_backbone(term)
    chosen = {key: value for key in ("normalise", "range") if (value := getattr(request, key))}
    extractor = term.build(Network, chosen | term.single_settings())
    if extractor.precision != Network.precision:
        raise term.error(f"Networks are trained in {Network.precision}.", at="precision")
    backbones.check_size(size := term.size or request.size)
    return extractor, Regime.of(extractor.adjusted(card), size, request)


@dataclass(frozen=True)
class _FoldNetworks:
    store: Store
    plan: Plan
    extractor: Network
    regime: Regime

    def stored(self) -> set[str]:
        return {each.partition("/")[2] for each in self.store.models.ids(f"{self.plan.id}/")}

    def train(self, networks: Sequence[str], rows: Dataset, device: str) -> None:
        """Side by side where memory allows: a core of its own serves a network better than a share of all."""
        from featurestore.extractors.networks.fitting import Trainee

        plan, regime, stop = self.plan, self.regime, Event()
        room = max(memory() // 2 // regime.memory(), 1) if device == "cpu" else 1
        at_once = min(len(networks), cores(), room)

        def train_one(network: str) -> None:
            start, seed = time.perf_counter(), (plan.setup.split.seed or 0, *network.encode())
            trainee = Trainee(regime, len(plan.setup.classes), seed, device, cores() // at_once)
            for _ in trainee.steps(plan.seen_by(network), pixels.read, plan.labels):
                bar.update()
                if stop.is_set():
                    return
            history = History(tuple(trainee.loss), tuple(trainee.accuracy), time.perf_counter() - start)
            self._save(network, history, trainee.weights())

        steps = regime.epochs * sum(regime.batches(len(plan.seen_by(network))) for network in networks)
        preparation = self.extractor.preparation(regime.size, regime.card.grey)
        with TemporaryDirectory(dir=cache_folder("training")) as folder:
            pixels = PixelFile(Path(folder, "pixels"), rows, preparation)
            pixels.write()
            with progress("Training", steps, "batches") as bar:
                in_parallel((partial(train_one, network) for network in networks), at_once, stop)

    def extract(self, networks: Sequence[str], rows: Dataset, device: str) -> None:
        """From the stored weights: two people who train the same network both use the copy that is kept."""
        step = max(_LOADED_BYTES // self.regime.weight_bytes(), 1)
        for start in range(0, len(networks), step):
            fill(self.store, rows, list(map(self.spec, networks[start : start + step])), device)

    def report(self, network: str, cached: bool) -> TrainedNetwork:
        history = load_history(self.store, self.plan.id, network)
        return TrainedNetwork(network, len(self.plan.seen_by(network)), **asdict(history), cached=cached)

    def _save(self, network: str, history: History, weights: bytes) -> None:
        """The plan goes in with its first network, so that a training that fails leaves nothing behind."""
        if "plan" not in self.stored():
            save_plan(self.store, self.plan)
        self.store.models.save(
            f"{self.plan.id}/{network}", asdict(history) | {"decoder": REVISION}, {WEIGHTS_FILE: weights}
        )

    def spec(self, network: str) -> Spec:
        digest = self.store.models.load(f"{self.plan.id}/{network}").digests[WEIGHTS_FILE]
        card = replace(self.regime.card, classes=len(self.plan.setup.classes))
        spec = self.extractor.own_spec(self.plan.setup.name, card, self.regime.size, digest)
        return replace(spec, model=self.plan.id, network=network)

"""What the store records about a trained model. `train` writes it and `evaluate` reads it.

A model is the record `<id>/plan`, and one record `<id>/<network>` for each network that is finished. A network
is named by its fold's place in the plan, or `all`.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO

import msgspec
import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.folds import Fold, Role, make_folds, with_defaults
from featurestore.errors import UsageError
from featurestore.learning.partition import hold_out
from featurestore.requests import Split, TrainRequest, request_from
from featurestore.specs import Setting, identity_of
from featurestore.storage.store import Store

ALL = "all"


@dataclass(frozen=True)
class Setup:
    """All that a model depends on besides its rows."""

    name: str
    dataset: str
    split: Split
    classes: tuple[str, ...]
    settings: dict[str, Setting]
    """The network, its size, its starting weights and every choice of the training."""

    def identity(self) -> dict[str, object]:
        split = identity_of(self.split, "dataset cv seed repeats where relabel groups")
        return identity_of(self, "name dataset split classes settings") | {"split": split}


@dataclass(frozen=True, eq=False)
class Plan:
    setup: Setup
    hashes: Texts
    labels: Indices
    folds: tuple[Fold, ...]

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(msgspec.json.encode(self.setup.identity(), order="sorted"))
        for part in (
            self.hashes.astype("S64"),
            self.labels.astype("<i8"),
            *(fold.roles for fold in self.folds),
        ):
            digest.update(part.tobytes())
        return digest.hexdigest()[:16]

    @property
    def has_validation(self) -> bool:
        return any((fold.roles == Role.VALIDATION).any() for fold in self.folds)

    def seen_by(self, network: str) -> Indices:
        """The rows that a network is trained on."""
        return np.arange(len(self.hashes)) if network == ALL else self.folds[int(network)].rows(Role.TRAIN)


@dataclass(frozen=True)
class History:
    """The meta of a network's record: its learning curve, by epoch, and what it cost."""

    loss: tuple[float, ...]
    accuracy: tuple[float, ...]
    """On the training rows, as the epoch went."""
    seconds: float


def make_plan(cohort: Cohort, request: TrainRequest, name: str, settings: dict[str, Setting]) -> Plan:
    """The folds of a new model, with validation rows cut from each fold's training part."""
    if not 0 <= request.validation < 1:
        raise UsageError("The validation share runs from 0 up to, but not including, 1.")
    split = replace(with_defaults(request_from(Split, vars(request))), dataset=None)
    folds = make_folds(cohort, split)
    for fold in folds if request.validation else ():
        train = fold.train
        held = hold_out(cohort.labels[train], cohort.groups[train], request.validation, split.seed or 0)
        fold.roles[train[held]] = Role.VALIDATION
    setup = Setup(name, cohort.rows.name, split, cohort.classes, settings)
    return Plan(setup, cohort.rows["hash"], cohort.labels, tuple(folds))


def save_plan(store: Store, plan: Plan) -> None:
    packed = BytesIO()
    np.savez_compressed(
        packed,
        hash=plan.hashes.astype("S64"),
        label=plan.labels,
        fold=[(fold.repeat, fold.number) for fold in plan.folds],
        role=[fold.roles for fold in plan.folds],
    )
    summary = f"--cv {plan.setup.split.cv} on {len(plan.hashes):,} images"
    meta = plan.setup.identity() | {"summary": summary}
    store.models.save(f"{plan.id}/plan", meta, {"folds.npz": packed.getvalue()})


def load_plan(store: Store, model: str) -> Plan:
    record = store.models.load(f"{model}/plan")
    arrays = np.load(BytesIO(record.read("folds.npz")))
    places = zip(arrays["fold"].tolist(), arrays["role"], strict=True)
    folds = (Fold(repeat, number, roles) for (repeat, number), roles in places)
    hashes = arrays["hash"].astype(str).astype(object)
    return Plan(msgspec.convert(record.meta, Setup), hashes, arrays["label"], tuple(folds))


def load_history(store: Store, model: str, network: str) -> History:
    return msgspec.convert(store.models.load(f"{model}/{network}").meta, History)

"""From what a user types to kits, and from kits to engines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from featurestore.errors import FstoreError, MissingFeaturesError, UsageError, WeightsError, unknown
from featurestore.expressions import Term
from featurestore.extractors.descriptors.hog import Hog
from featurestore.extractors.descriptors.lbp import Lbp
from featurestore.extractors.descriptors.pixels import Pixels
from featurestore.extractors.extractor import Engine, Extractor, Kit, Order
from featurestore.extractors.function import Function
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.network import Network
from featurestore.extractors.networks.weights import published
from featurestore.extractors.survey import SURVEYORS
from featurestore.specs import FUNCTION, IMPORTED, SURVEY, SURVEYS, Spec

DESCRIPTORS: dict[str, type[Extractor]] = {"lbp": Lbp, "hog": Hog, "pixels": Pixels}
HANDCRAFTED = (SURVEY.name, *DESCRIPTORS)
"""The built-in backbones that are no networks."""
PLUG_INS = "featurestore.extractors"
"""The group of entry points, each of which names an `Extractor`."""
MAX_SIZE = 4096
_Kind = TypeVar("_Kind", bound=Extractor)


@dataclass(frozen=True)
class Choices:
    """What the options of a call choose for every group that does not say otherwise."""

    settings: Mapping[str, str] = field(default_factory=dict)
    """Each goes to the extractors that have it."""
    weights: str | Path | None = None
    name: str | None = None
    code: Any = None
    trusted: bool = False


def kind_of(name: str) -> type[Extractor] | None:
    """The extractor behind a backbone's name, or behind the `extractor` of a spec."""
    if kind := (DESCRIPTORS | {FUNCTION: Function}).get(name):
        return kind
    if Catalogue.load().knows(name):
        return Network
    return next((each.load() for each in entry_points(group=PLUG_INS, name=name)), None)


def is_known(name: str) -> bool:
    return name == SURVEY.name or kind_of(name) is not None


def is_trained(name: str) -> bool:
    """Whether a backbone has no weights but those that `train` makes."""
    return Catalogue.load().networks.get(name, {}).get("library") == "fstore"


def unknown_backbone(term: Term) -> UsageError:
    names = [*HANDCRAFTED, *entry_points(group=PLUG_INS).names, *Catalogue.load().names()]
    return term.error(unknown("backbone", term.name, names))


def check_size(size: int | None) -> None:
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise UsageError(f"A size runs from 1 to {MAX_SIZE} pixels, not {size}.")


def plan(term: Term, choices: Choices) -> Kit:
    """The kit of a feature group's main set. This fetches a network's weights if they are not here yet."""
    check_size(term.size)
    if term.name == SURVEY.name:
        return Kit(SURVEY)
    if not (kind := kind_of(term.name)):
        raise unknown_backbone(term)
    chosen = {each.name: choices.settings[each.name] for each in fields(kind) if each.name in choices.settings}
    name = term.stem if kind in DESCRIPTORS.values() else choices.name or term.stem
    order = Order(term.name, name, term.size, choices.weights, choices.code, choices.trusted)
    return term.build(kind, chosen | term.single_settings()).plan(order)


def layer_kits(kit: Kit, layer: str | None) -> list[Kit]:
    """The kits of the sets that hold a layer of this one's extractor."""
    if layer in (None, *kit.spec.layers) or kit.spec in SURVEYS:
        return [kit]
    return [replace(kit, spec=spec) for spec in _extractor_of(kit.spec).inner_specs(kit, str(layer))]


def check_weights(names: Sequence[str]) -> None:
    """Fetch the published weights of these backbones, or name all that cannot be had."""
    problems = []
    for name in dict.fromkeys(names):
        try:
            if name not in DESCRIPTORS and (card := Catalogue.load().card(name)) and card.is_published:
                published(card)
        except WeightsError as error:
            problems.append(str(error))
    if problems:
        raise WeightsError("\n\n".join(problems))


def check_current(spec: Spec) -> None:
    """Refuse a stored spec whose numbers this version would not reproduce."""
    if spec in SURVEYS:
        return
    now = _extractor_of(spec).restated(spec)
    if (now.recipe, now.preprocessing, now.settings) != (spec.recipe, spec.preprocessing, spec.settings):
        raise FstoreError(
            f"{spec.full_name()} was made by other versions of fstore or its libraries. "
            "Use those versions, or extract the features anew."
        )


@dataclass(frozen=True)
class Pass:
    """The one run of an extractor that serves all its views and layers."""

    kit: Kit
    outputs: dict[Spec, range]
    """Which of its arrays are each set's."""

    def engines(self, engine: Engine) -> dict[Spec, Engine]:
        return {spec: replace(engine, outputs=own) for spec, own in self.outputs.items()}


def passes(kits: Iterable[Kit]) -> list[Pass]:
    sharing: dict[Spec, list[Kit]] = defaultdict(list)
    for kit in kits:
        sharing[kit.spec.stem].append(kit)
    return [_pass_of(stem, own) for stem, own in sharing.items()]


def _pass_of(stem: Spec, kits: Sequence[Kit]) -> Pass:
    heads = next((kit.spec.layers for kit in kits if not kit.spec.inner), ())
    taps = tuple(sorted({kit.spec.inner for kit in kits} - {""}))
    firsts = {kit.spec: len(heads) + taps.index(kit.spec.inner) if kit.spec.inner else 0 for kit in kits}
    outputs = {spec: range(first, first + len(spec.layers)) for spec, first in firsts.items()}
    return Pass(replace(kits[0], spec=replace(stem, layers=heads), taps=taps), outputs)


def start(workload: Mapping[Kit, int], device: str) -> dict[Spec, Engine]:
    """An engine for each kit, given how many images it will see."""
    engines = dict(SURVEYORS)
    for shared in passes(kit for kit in workload if kit.spec not in SURVEYS):
        images = max(count for kit, count in workload.items() if kit.spec in shared.outputs)
        engines |= shared.engines(_extractor_of(shared.kit.spec).start(shared.kit, device, images))
    return {kit.spec: engines[kit.spec] for kit in workload}


def settings_of(spec: Spec, kind: type[_Kind]) -> _Kind:
    """The extractor of this kind that made a spec."""
    return Term(spec.name).build(kind, {key: str(value) for key, value in spec.settings.items()})


def _extractor_of(spec: Spec) -> Extractor:
    if spec.extractor == IMPORTED:
        raise MissingFeaturesError(
            f"{spec.name} was imported, so fstore cannot compute it for other images. Add them, import their vectors, "
            "and run this again:\n"
            f"fstore add IMAGES --dataset new && fstore import FILE --name {spec.name} --dataset new"
        )
    if not (kind := kind_of(spec.extractor)):
        raise FstoreError(
            f"{spec.name} was made by {spec.extractor}, which is unknown here. "
            "Install its plug-in, or upgrade fstore and timm."
        )
    return settings_of(spec, kind)

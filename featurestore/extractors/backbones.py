"""From what a user types to a kit, and from a kit to an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from featurestore.errors import FstoreError, UsageError, WeightsError, unknown
from featurestore.expressions import Term
from featurestore.extractors.descriptors.hog import Hog
from featurestore.extractors.descriptors.lbp import Lbp
from featurestore.extractors.descriptors.pixels import Pixels
from featurestore.extractors.extractor import Descriptor, Engine, Extractor, Kit
from featurestore.extractors.networks.cards import Catalogue
from featurestore.extractors.networks.network import Network, card_of
from featurestore.extractors.networks.weights import published
from featurestore.extractors.survey import SURVEYORS
from featurestore.specs import SURVEY, SURVEYS, Spec

DESCRIPTORS: dict[str, type[Descriptor]] = {"lbp": Lbp, "hog": Hog, "pixels": Pixels}
MAX_SIZE = 4096


@dataclass(frozen=True)
class Choices:
    """What the options of a call choose for every group that does not say otherwise."""

    normalise: str | None = None
    precision: str | None = None
    weights: str | Path | None = None
    name: str | None = None
    range: str | None = None


def is_network(name: str) -> bool:
    return name not in (SURVEY.name, *DESCRIPTORS)


def is_known(name: str) -> bool:
    return not is_network(name) or Catalogue.load().card(name) is not None


def is_trained(name: str) -> bool:
    """Whether a backbone has no weights but those that `train` makes."""
    return Catalogue.load().networks.get(name, {}).get("library") == "fstore"


def unknown_backbone(term: Term) -> UsageError:
    return term.error(unknown("backbone", term.name, [SURVEY.name, *DESCRIPTORS, *Catalogue.load().names()]))


def check_size(size: int | None) -> None:
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise UsageError(f"A size runs from 1 to {MAX_SIZE} pixels, not {size}.")


def plan(term: Term, choices: Choices) -> Kit:
    """The kit of one feature group. This fetches a network's weights if they are not here yet."""
    check_size(term.size)
    if term.name == SURVEY.name:
        kit = Kit(SURVEY)
    elif kind := DESCRIPTORS.get(term.name):
        kit = term.build(kind, _settings(term, kind, choices)).plan(term.name, term.size)
    elif card := Catalogue.load().card(term.name):
        network = term.build(Network, _settings(term, Network, choices))
        kit = network.plan(choices.name or term.name, card, term.size, choices.weights)
    else:
        raise unknown_backbone(term)
    if term.layer not in (None, *kit.spec.layers):
        raise term.error(unknown(f"{term.name} layer", str(term.layer), kit.spec.layers), at=":")
    return kit


def _settings(term: Term, kind: type[Extractor], choices: Choices) -> dict[str, str]:
    chosen = {field.name: value for field in fields(kind) if (value := getattr(choices, field.name, None))}
    return chosen | term.single_settings()


def check_weights(names: Sequence[str]) -> None:
    """Fetch the published weights of these backbones, or name all that cannot be had."""
    networks = [name for name in dict.fromkeys(names) if is_network(name) and not is_trained(name)]
    cards = filter(None, map(Catalogue.load().card, networks))
    problems = []
    for card in cards:
        try:
            published(card)
        except WeightsError as error:
            problems.append(str(error))
    if problems:
        raise WeightsError("\n\n".join(problems))


def check_current(spec: Spec) -> None:
    """Refuse a stored spec whose numbers this version would not reproduce."""
    if spec in SURVEYS:
        return
    extractor = _extractor_of(spec)
    if isinstance(extractor, Descriptor):
        now = extractor.plan(spec.extractor, spec.size).spec
    else:
        now = extractor.spec_of(spec.name, card_of(spec), spec.size, spec.weights)
    if (now.recipe, now.preprocessing, now.settings) != (spec.recipe, spec.preprocessing, spec.settings):
        raise FstoreError(
            f"{spec.full_name()} was made by other versions of fstore or its libraries. "
            "Use those versions, or extract the features anew."
        )


def start(workload: Mapping[Kit, int], device: str) -> dict[Spec, Engine]:
    """An engine for each kit, given how many images it will see. The views of a set share theirs."""
    engines = dict(SURVEYORS)
    for kit, images in workload.items():
        plain = replace(kit.spec, view="")
        if plain not in engines:
            engines[plain] = _extractor_of(plain).start(replace(kit, spec=plain), device, images)
    return {kit.spec: engines[replace(kit.spec, view="")] for kit in workload}


def _extractor_of(spec: Spec) -> Descriptor | Network:
    settings = {key: str(value) for key, value in spec.settings.items()}
    if kind := DESCRIPTORS.get(spec.extractor):
        return Term(spec.name).build(kind, settings)
    return Term(spec.name).build(Network, settings)

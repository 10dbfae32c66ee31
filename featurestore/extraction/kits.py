"""The kits that a request asks for, and those of feature sets that are stored already."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote

from featurestore.errors import MissingFeaturesError, UsageError, WeightsError
from featurestore.expressions import Term, parse_chains
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.weights import RANDOM, OwnWeights
from featurestore.requests import ExtractRequest, listed
from featurestore.specs import SURVEY, SURVEYS, Spec, stored_views
from featurestore.storage.store import Store

WEIGHTS_FILE = "weights.safetensors"


def check_backbones(terms: Sequence[Term]) -> None:
    """Make sure, before any work, that these backbones exist and that all of their weights can be had."""
    for term in terms:
        if not backbones.is_known(term.name):
            raise backbones.unknown_backbone(term)
    backbones.check_weights([term.name for term in terms])


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.\-]{0,63}", name, re.ASCII) or not backbones.is_network(name):
        raise UsageError(
            f"{name!r} cannot name a network. Use up to 64 letters, digits, dots, dashes and underscores, "
            f"and none of: {', '.join([SURVEY.name, *backbones.DESCRIPTORS])}."
        )
    return name


def requested_kits(store: Store, request: ExtractRequest) -> list[Kit]:
    """One for each group, size and view, in the order asked."""
    terms, views = _terms(request), stored_views(request.views)
    _check_own_weights(request, terms)
    if request.precision not in (None, "float32") and not any(backbones.is_network(term.name) for term in terms):
        raise UsageError("--precision applies to networks, and --backbone names none. Leave it out.")
    choices = backbones.Choices(request.normalise, request.precision, request.weights, request.name, request.range)
    stored = {term: _stored_spec(store, term, choices) for term in terms if request.weights is None}
    if len(published := [term.name for term in stored if not stored[term]]) > 1:
        backbones.check_weights(published)
    kits = [Kit(spec) if (spec := stored.get(term)) else backbones.plan(term, choices) for term in terms]
    viewed = (
        replace(kit, spec=replace(kit.spec, view=view))
        for kit in kits
        for view in ([""] if kit.spec in SURVEYS else ["", *views])
    )
    return list(dict.fromkeys(viewed))


def with_weights(store: Store, kit: Kit) -> Kit:
    """The kit of a stored spec, checked, and with its weights unless they are published."""
    spec = kit.spec
    backbones.check_current(spec)
    if spec.model:
        return Kit(spec, store.models.load(f"{spec.model}/{spec.network}").read(WEIGHTS_FILE))
    if kit.weights or "weights" not in spec.custom or spec.weights == RANDOM:
        return kit
    if not (file := OwnWeights.find(spec.weights)):
        group = quote(replace(spec, name=spec.extractor).short_name)
        raise WeightsError(
            f"{spec.name} was made with a weights file that is not at hand; its SHA-256 is {spec.weights}.\n"
            f"Get it, and run: fstore extract --backbone {group} --weights FILE --name {quote(spec.name)}"
        )
    return Kit(spec, file)


def _terms(request: ExtractRequest) -> list[Term]:
    terms = [term for chain in parse_chains(request.backbone, "+") for term in chain]
    if not terms:
        raise UsageError("Say what to extract, such as: --backbone efficientnet_b0")
    return [each for term in terms for each in _sized(term, _sizes(request))]


def _sizes(request: ExtractRequest) -> list[int]:
    texts = listed([str(each) for each in ([request.size] if isinstance(request.size, int | str) else request.size)])
    try:
        return list(map(int, texts))
    except ValueError:
        raise UsageError(f"--size takes whole numbers of pixels, not {','.join(texts)}.") from None


def _sized(term: Term, sizes: Sequence[int]) -> list[Term]:
    return [term] if term.size or not sizes else [replace(term, size=size) for size in sizes]


def _check_own_weights(request: ExtractRequest, terms: Sequence[Term]) -> None:
    if (request.weights is None) != (request.name is None):
        raise UsageError("--weights and --name go together: the name is what you will evaluate those weights by.")
    if request.name is not None:
        check_name(request.name)
        if len({term.name for term in terms if backbones.is_network(term.name)}) != 1:
            raise UsageError("--weights belong to one network. Name exactly one with --backbone.")


def _stored_spec(store: Store, term: Term, choices: backbones.Choices) -> Spec | None:
    """The set that a hash, a --name or a trained model's name stands for; None for a plain backbone."""
    if not term.digest and backbones.is_known(term.name) and not backbones.is_trained(term.name):
        return None
    made = [spec for spec in store.features.specs() if spec.name == term.name]
    chosen = {key: value for key in ("normalise", "precision") if (value := getattr(choices, key))}
    settings = {key: (value,) for key, value in chosen.items() if any(key in spec.settings for spec in made)}
    settings |= {"range": (choices.range,)} if choices.range else {}
    wanted = replace(term, settings=settings | dict(term.settings))
    try:
        spec = store.features.find(wanted)[0]
    except MissingFeaturesError:
        if term.digest:
            raise term.error("No stored feature set has this name and hash. See: fstore ls", at="#") from None
        if made:
            raise term.error(
                f"{term.name} was not made with this size and these settings; `fstore ls` shows how it was. "
                "For others, train it again or give its network with --weights and --name."
            ) from None
        return None
    if not spec.model:
        return spec
    from featurestore.cohorts.models import ALL

    for other in store.features.family(wanted):
        if other.network == ALL:
            return other
    raise term.error(f"{term.name} has no network that was trained on all rows. Run its fstore train again.")

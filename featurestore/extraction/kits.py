"""The kits that a request asks for, and those of feature sets that are stored already."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from featurestore.errors import MissingFeaturesError, UsageError, WeightsError
from featurestore.expressions import Term, parse_chains
from featurestore.extraction.stored_weights import WEIGHTS_FILE, share_weights, shared_weights
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.weights import RANDOM, OwnWeights
from featurestore.requests import ExtractRequest, listed
from featurestore.specs import FUNCTION, MODULE, ONNX_FILE, SURVEYS, Spec, stored_views
from featurestore.storage.store import Store

_CHECKPOINTS = ".pt", ".pth", ".ckpt", ".bin", ".safetensors"
_SETTINGS = "normalise", "range", "precision", "mean", "std", "crop", "version"
"""The options that are settings of extractors."""


def check_backbones(terms: Sequence[Term]) -> None:
    """Make sure, before any work, that these backbones exist and that all of their weights can be had."""
    for term in terms:
        if not backbones.is_known(term.name):
            raise backbones.unknown_backbone(term)
    backbones.check_weights([term.name for term in terms])


def check_name(name: str) -> str:
    taken = backbones.HANDCRAFTED
    if not re.fullmatch(r"\w[\w.\-]{0,63}", name, re.ASCII) or name in taken or name.lower().endswith(".onnx"):
        raise UsageError(
            f"{name!r} cannot name features. Give a --name of up to 64 letters, digits, dots, dashes and underscores, "
            f"and none of: {', '.join(taken)}."
        )
    return name


def requested_kits(store: Store, request: ExtractRequest) -> list[Kit]:
    """One for each group, size, layer and view, in the order asked."""
    terms, views, choices = _terms(request), stored_views(request.views), _choices(request)
    _check_options(request, terms, choices)
    stored = {term: _stored_spec(store, term, choices) for term in terms if choices.name is None}
    if len(published := [term.name for term in stored if not stored[term]]) > 1:
        backbones.check_weights(published)
    kits: list[Kit] = []
    for term in terms:
        kit = Kit(spec, trusted=choices.trusted) if (spec := stored.get(term)) else backbones.plan(term, choices)
        if request.share_weights:
            share_weights(store, with_weights(store, kit))
        kits += _layers(store, term, kit)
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
    if spec.extractor in (FUNCTION, MODULE) and kit.code is None:
        raise UsageError(
            f"{spec.name} is made by Python code, which the store does not hold. "
            "Give that code and these images to `fs.extract` first."
        )
    if spec.model:
        return Kit(spec, store.models.load(f"{spec.model}/{spec.network}").read(WEIGHTS_FILE))
    if kit.weights or kit.code is not None or "weights" not in spec.custom or spec.weights == RANDOM:
        return kit
    if not (weights := OwnWeights.find(spec.weights) or shared_weights(store, spec)):
        is_graph = spec.extractor == ONNX_FILE
        group = quote(replace(spec, name="FILE.onnx" if is_graph else spec.extractor).short_name)
        how = group if is_graph else f"{group} --weights FILE"
        raise WeightsError(
            f"{spec.name} was made with a weights file that is not at hand; its SHA-256 is {spec.weights}.\n"
            f"Get it, and run: fstore extract --backbone {how} --name {quote(spec.name)}\n"
            f"Or have its owner run: fstore extract --backbone {quote(spec.name)} --share-weights"
        )
    return replace(kit, weights=weights)


def _layers(store: Store, term: Term, kit: Kit) -> list[Kit]:
    """The kits of a term's layer. Those that are stored are known without the weights."""
    if term.layer in (None, *kit.spec.layers):
        return [kit]
    with suppress(MissingFeaturesError, UsageError):
        stored = store.features.sets_of(Term(kit.spec.name, layer=term.layer, digest=kit.spec.digest))
        return [replace(kit, spec=spec) for spec in stored]
    return backbones.layer_kits(with_weights(store, kit), term.layer)


def _terms(request: ExtractRequest) -> list[Term]:
    backbone = request.backbone
    if callable(backbone) and not isinstance(backbone, type):
        terms = [Term(MODULE if hasattr(backbone, "state_dict") else FUNCTION)]
    else:
        terms = [
            term for each in (backbone if isinstance(backbone, list | tuple) else [backbone]) for term in _named(each)
        ]
    if not terms:
        raise UsageError("Say what to extract, such as: --backbone efficientnet_b0")
    sized = [each for term in terms for each in _sized(term, _sizes(request))]
    layers: list[str | None] = [*listed(request.layer)] or [None]
    is_open = {term: not term.layer and term.name not in backbones.HANDCRAFTED for term in sized}
    return [replace(term, layer=layer) for term in sized for layer in (layers if is_open[term] else [term.layer])]


def _named(backbone: object) -> list[Term]:
    if not isinstance(backbone, str | Path):
        raise UsageError(f"A backbone is a name, or else one function or torch module given alone; not {backbone!r}.")
    if (suffix := Path(backbone).suffix.lower()) in (".onnx", *_CHECKPOINTS) and os.path.isfile(backbone):  # noqa: PTH113
        if suffix != ".onnx":
            raise UsageError(f"Give a checkpoint as: --backbone NETWORK --weights {quote(str(backbone))} --name NAME")
        return [Term(str(backbone))]
    return [term for chain in parse_chains(str(backbone), "+") for term in chain]


def _choices(request: ExtractRequest) -> backbones.Choices:
    given = {key: getattr(request, key) for key in _SETTINGS}
    settings = {key: str(value) for key, value in given.items() if value not in (None, "")}
    if not callable(code := request.backbone):
        return backbones.Choices(settings, request.weights, request.name, trusted=request.trust_remote_code)
    # A function always has a version, so that a bare name never stands for an older one in silence.
    first = {} if hasattr(code, "state_dict") else {"version": "1"}
    name = request.name or getattr(code, "__name__", type(code).__name__)
    return backbones.Choices(first | settings, request.weights, name, code)


def _sizes(request: ExtractRequest) -> list[int]:
    texts = listed([str(each) for each in ([request.size] if isinstance(request.size, int | str) else request.size)])
    try:
        return list(map(int, texts))
    except ValueError:
        raise UsageError(f"--size takes whole numbers of pixels, not {','.join(texts)}.") from None


def _sized(term: Term, sizes: Sequence[int]) -> list[Term]:
    return [term] if term.size or not sizes else [replace(term, size=size) for size in sizes]


def _check_options(request: ExtractRequest, terms: Sequence[Term], choices: backbones.Choices) -> None:
    others = {term.name for term in terms} - set(backbones.HANDCRAFTED)
    if request.precision not in (None, "float32") and not others:
        raise UsageError("--precision applies to networks, and --backbone names none. Leave it out.")
    if (request.mean or request.std) and (not others or FUNCTION in others):
        raise UsageError("--mean and --std apply to networks, and --backbone names none. Leave them out.")
    if request.weights is not None and request.name is None:
        raise UsageError("--weights and --name go together: the name is what you will evaluate those weights by.")
    if choices.name is not None:
        check_name(choices.name)
        is_renamed = (
            request.weights is None and choices.code is None and choices.name not in {each.stem for each in terms}
        )
        if is_renamed and backbones.is_known(choices.name):
            raise UsageError(f"{choices.name} is the name of another backbone. Choose another --name.")
        if len(others) != 1:
            raise UsageError("--weights and --name belong to one network. Name exactly one with --backbone.")


def _stored_spec(store: Store, term: Term, choices: backbones.Choices) -> Spec | None:
    """The set that a hash, a --name or a trained model's name stands for; None for a plain backbone."""
    if not term.digest and backbones.is_known(term.name) and not backbones.is_trained(term.name):
        return None
    made = [spec for spec in store.features.specs() if spec.name == term.stem]
    had = {key for spec in made for key in spec.settings} | {"range", "mean", "std", "crop"}
    settings = {key: (value,) for key, value in choices.settings.items() if key in had}
    wanted = replace(term, settings=settings | dict(term.settings))
    try:
        spec = store.features.main(wanted)
    except MissingFeaturesError:
        if term.digest:
            raise term.error("No stored feature set has this name and hash. See: fstore ls", at="#") from None
        if made:
            cure = "train it again or give its network with --weights and --name"
            cure = cure if "weights" in made[0].custom else f"give --backbone {made[0].extractor} --name {term.name}"
            raise term.error(
                f"{term.name} was not made with this size and these settings; `fstore ls` shows how it was. "
                f"For others, {cure}."
            ) from None
        return None
    if not spec.model:
        return spec
    from featurestore.cohorts.models import ALL

    for other in store.features.family(replace(wanted, layer=None)):
        if other.network == ALL:
            return other
    raise term.error(f"{term.name} has no network that was trained on all rows. Run its fstore train again.")

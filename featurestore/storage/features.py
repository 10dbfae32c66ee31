"""A store's feature sets, and the rule by which a short name finds one."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import msgspec

from featurestore.errors import MissingFeaturesError, UsageError, unknown
from featurestore.expressions import Term
from featurestore.specs import ONNX_FILE, STAGES, Spec, spell_numbers
from featurestore.storage.documents import MARKER, attributes, group
from featurestore.storage.feature_set import FeatureSet, folder_of
from featurestore.storage.root import Root


class Features:
    def __init__(self, root: Root) -> None:
        self._root = root

    def __getitem__(self, spec: Spec) -> FeatureSet:
        return FeatureSet(self._root, spec)

    def specs(self) -> list[Spec]:
        return list(filter(None, self._root.map(self._spec_in, self._root.names("features"))))

    def nameless(self) -> list[str]:
        """The keys of the sets whose spec is damaged, or missing although they have segments."""
        keys = [f"features/{folder}" for folder in self._root.names("features") if not self._spec_in(folder)]
        return [key for key in keys if any(file.endswith(MARKER) for file in self._root.walk(key))]

    def families(self) -> list[list[Spec]]:
        """The sets that users see as one: a set with its views, or all networks of a trained model."""
        families: dict[str, list[Spec]] = {}
        for spec in sorted(self.specs(), key=lambda spec: (spec.name, spec.size, spec.view, spec.network, spec.layers)):
            families.setdefault(_family(spec), []).append(spec)
        return list(families.values())

    def family(self, term: Term) -> list[Spec]:
        """The sets that a term names, with their views and their model's other networks. A bare name has all layers."""
        if term.layer:
            named = self.sets_of(term)
        else:
            stem = self.main(term).stem
            named = [spec for spec in self.specs() if spec.stem == stem]
        return [spec for family in self.families() if any(each in family for each in named) for spec in family]

    def main(self, term: Term) -> Spec:
        """The main set of the extractor that a term names, of which any layer is stored."""
        return _chosen([spec.main for spec in self.specs() if _matches(spec, term)], term)

    def find(self, term: Term) -> tuple[Spec, str]:
        """The spec and layer that a term names: the only match, else the one with default settings.

        For `:stages`, that is the spec which holds `pool`.
        """
        named = [spec for spec in self.specs() if _matches(spec, term)]
        inner = [spec for spec in named if spec.inner and spec.layers == (term.layer,)]
        spec = _chosen(inner or [spec for spec in named if not spec.inner], term)
        has_inner = spec.weights and not spec.model and spec.extractor != ONNX_FILE
        if term.layer in (None, *spec.layers) or (term.layer == STAGES and has_inner):
            return spec, term.layer or spec.layers[0]
        if has_inner and not get_close_matches(str(term.layer), ("pool", "logits")):
            raise MissingFeaturesError(f"{term} has not been extracted.")
        raise term.error(unknown(f"{spec.name} layer", str(term.layer), spec.layers), at=":")

    def sets_of(self, term: Term) -> list[Spec]:
        """Those that hold a term's columns, in their order: one, or for `:stages` one for each stage and for `pool`."""
        spec, layer = self.find(term)
        if layer != STAGES:
            return [spec]
        stages = {
            each.layers[0]: each for each in self.specs() if each.stages and not each.view and each.stem == spec.stem
        }
        wanted = [f"stage{number + 1}" for number in range(max((each.stages for each in stages.values()), default=1))]
        if not stages.keys() >= set(wanted):
            raise MissingFeaturesError(f"{term} has not been extracted.")
        return [*map(stages.__getitem__, wanted), spec]

    def _spec_in(self, folder: str) -> Spec | None:
        marker = self._root.read(f"features/{folder}/{MARKER}") or b""
        spec = attributes(marker, Spec)
        return spec if spec and (folder, marker) == (folder_of(spec), group(spec.identity())) else None


def _family(spec: Spec) -> str:
    return spec.model or replace(spec, view="").digest


def _matches(spec: Spec, term: Term) -> bool:
    return (
        (spec.name, spec.view) == (term.stem, "")
        and _has_source(spec, term.name)
        and term.size in (None, spec.size)
        and any(each.startswith(term.digest or "") for each in (spec.digest, spec.model))
        and all(_has(spec, key.lower(), text) for key, text in term.single_settings().items())
    )


def _has_source(spec: Spec, name: str) -> bool:
    """Two files, or two owners' repositories on the hub, may have one name."""
    if name.lower().endswith(".onnx"):
        with suppress(OSError), Path(name).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == spec.weights
        return False
    repository = name.rpartition(":")[2]
    is_timms = repository == f"timm/{spec.name}" and ":" not in spec.extractor and "weights" not in spec.custom
    return "/" not in name or is_timms or repository == spec.extractor.rpartition(":")[2]


def _has(spec: Spec, key: str, text: str) -> bool:
    """By value, so that `radius=2` finds 2.0."""
    setting = spec.settings.get(key)
    if key in ("range", "mean", "std"):
        return setting is not None and spell_numbers(text) == spell_numbers(str(setting))
    try:
        if isinstance(setting, bool):
            return msgspec.convert(text, bool, strict=False) == setting
        return float(text) == setting if isinstance(setting, int | float) else text == setting
    except (ValueError, msgspec.ValidationError):
        return False


def _chosen(specs: Sequence[Spec], term: Term) -> Spec:
    """The only family among the matches, else the one with default settings."""
    if not (candidates := list({_family(spec): spec for spec in specs}.values())):
        raise MissingFeaturesError(f"{term} has not been extracted.")
    if len(candidates) == 1:
        return candidates[0]
    named = {key.lower() for key in term.settings} | ({"size"} if term.size else set())
    plain = [spec for spec in candidates if named.issuperset(spec.custom)]
    newest = [spec for spec in plain if spec.recipe == max(each.recipe for each in plain)]
    if len(newest) != 1:
        names = "".join(f"\n  {spec.group_name(term.layer)}" for spec in candidates)
        raise UsageError(f"{term} matches several feature sets. Name one of them in full:{names}")
    return newest[0]

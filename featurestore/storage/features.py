"""A store's feature sets, and the rule by which a short name finds one."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from featurestore.errors import MissingFeaturesError, UsageError, unknown
from featurestore.expressions import Term
from featurestore.specs import STAGES, Spec, spell_numbers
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
        """The sets that a term names, with their views and their model's other networks."""
        named = self.sets_of(term)
        return [spec for family in self.families() if any(each in family for each in named) for spec in family]

    def find(self, term: Term) -> tuple[Spec, str]:
        """The spec and layer that a term names: the only match, else the one with default settings.

        For `:stages`, that is the spec which holds `pool`.
        """
        named = [spec for spec in self.specs() if _matches(spec, term)]
        inner = [spec for spec in named if spec.inner and spec.layers == (term.layer,)]
        candidates = list({_family(spec): spec for spec in inner or named if inner or not spec.inner}.values())
        if not candidates:
            raise MissingFeaturesError(f"{term} has not been extracted.")
        spec = candidates[0] if len(candidates) == 1 else _default(candidates, term)
        if term.layer in (None, *spec.layers) or (term.layer == STAGES and spec.weights):
            return spec, term.layer or spec.layers[0]
        if spec.weights and not spec.model and term.layer != "logits":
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
    """Two owners on the hub may give their models one name."""
    repository = name.rpartition(":")[2]
    is_hub = "/" in name and not name.lower().endswith(".onnx")
    return not is_hub or repository in (spec.extractor.rpartition(":")[2], f"timm/{spec.name}")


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


def _default(candidates: Sequence[Spec], term: Term) -> Spec:
    named = {key.lower() for key in term.settings} | ({"size"} if term.size else set())
    plain = [spec for spec in candidates if named.issuperset(spec.custom)]
    newest = [spec for spec in plain if spec.recipe == max(each.recipe for each in plain)]
    if len(newest) != 1:
        names = "".join(f"\n  {spec.group_name(term.layer)}" for spec in candidates)
        raise UsageError(f"{term} matches several feature sets. Name one of them in full:{names}")
    return newest[0]

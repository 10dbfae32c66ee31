"""Digests that the first release gave. If one changes, users lose the features or the model that it names."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import pytest

import featurestore as fs
from featurestore.cohorts.models import load_plan
from featurestore.expressions import parse_terms
from featurestore.extractors import backbones
from featurestore.extractors.networks import network
from featurestore.requests import Split
from featurestore.specs import SURVEY, Spec

RELEASED = {
    "survey": "26e1c5ce59e70654",
    "lbp": "d1bf0650e10c2876",
    "hog": "e42751e3daaa30a2",
    "pixels": "638ebe5b30c69a90",
    "lbp(points=8,method=uniform)@64": "e05e10419f076cc2",
    "hog(normalise=minmax,block=3)@128": "2a3544c42f054758",
    "efficientnet_b0": "870d35fb7f585d5e",
    "resnet50(precision=int8)": "99686f1a8c089137",
    "vit_small_patch14_dinov2@224": "fc4c768feebf3b77",
}
WEIGHTS = {
    "efficientnet_b0": "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
    "resnet50": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    "vit_small_patch14_dinov2": "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
}


@pytest.fixture(autouse=True)
def published_weights_without_a_download(monkeypatch):
    monkeypatch.setattr(network, "published", lambda card: card.family)
    monkeypatch.setattr(network, "sha256_of", WEIGHTS.get)


def grown(kind):
    """The dataclass as a later version might have it."""

    @dataclass(frozen=True, kw_only=True)
    class Grown(kind):
        margin: float = 0.0
        extras: dict = field(default_factory=dict, hash=False)

    return Grown


def spec_of(group):
    return backbones.plan(parse_terms(group)[0], backbones.Choices()).spec


@pytest.mark.parametrize("group", RELEASED)
def test_released_digests_stay_even_when_extractors_gain_a_setting(group, monkeypatch):
    assert spec_of(group).digest == RELEASED[group]
    monkeypatch.setattr(backbones, "Network", grown(backbones.Network))
    monkeypatch.setattr(backbones, "DESCRIPTORS", {name: grown(kind) for name, kind in backbones.DESCRIPTORS.items()})
    assert spec_of(group).digest == RELEASED[group]
    backbones.check_current(spec_of(group))


def test_a_later_setting_counts_where_it_is_used(monkeypatch):
    monkeypatch.setattr(backbones, "Network", grown(backbones.Network))
    spec = spec_of("efficientnet_b0(margin=0.5)")
    assert spec.digest != RELEASED["efficientnet_b0"]
    assert spec.short_name == "efficientnet_b0(margin=0.5)@224"


@pytest.mark.parametrize("kind", [backbones.Network, *backbones.DESCRIPTORS.values()])
def test_every_later_setting_defaults_to_none(kind):
    """Any other default could be written out in brackets, where no stored spec would be found to have it."""
    assert {each.default for each in fields(kind) if each.name not in kind.released.split()} == {None}


def test_a_later_field_of_a_spec_loses_no_stored_set(stocked, monkeypatch):
    digests, later = [spec.digest for spec in stocked.features.specs()], grown(Spec)
    monkeypatch.setattr("featurestore.storage.features.Spec", later)
    assert [spec.digest for spec in stocked.features.specs()] == digests
    survey = later(**SURVEY.identity())
    assert stocked.features[survey].holds(stocked.datasets.load()["hash"]).all()
    assert replace(survey, margin=0.5).digest != SURVEY.digest


def test_a_later_option_of_a_split_renames_no_trained_model():
    plan = load_plan(fs.Store(Path(__file__).parent / "storage" / "format-1-real" / "store"), "8be08006a1506b9e")
    later = grown(Split)(**vars(plan.setup.split))
    assert replace(plan, setup=replace(plan.setup, split=later)).id == "8be08006a1506b9e"
    assert replace(plan, setup=replace(plan.setup, split=replace(later, margin=0.5))).id != "8be08006a1506b9e"

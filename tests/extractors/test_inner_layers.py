"""Stages and named layers: their numbers, their cost, and their way through every command."""

import shlex

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file

import featurestore as fs
from featurestore.errors import MissingFeaturesError, UsageError
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.stages import anatomy_of
from featurestore.extractors.networks.weights import landing_place

pytestmark = pytest.mark.usefixtures("empty_cache")


def published(name):
    torch.manual_seed(0)
    network = timm.create_model(name).eval()
    save_file(network.state_dict(), landing_place(Catalogue.load().card(name)))
    return network


def batch_of(photos, network):
    config = network.pretrained_cfg
    squares = [each.convert("RGB").resize(config["input_size"][1:], Image.Resampling.BICUBIC) for each in photos]
    return torch.tensor((np.array(squares) / 255 - config["mean"]) / config["std"]).permute(0, 3, 1, 2).float()


@pytest.mark.parametrize("job", [1, 10**6])
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext"])
def test_stages_are_the_means_and_deviations_of_timms_feature_maps(run, photos, name, job):
    network = published(name)
    ours, engine = run(f"{name}:stages", photos, job)
    assert engine.startswith("torch" if job == 1 else "onnxruntime")
    with torch.no_grad():
        maps = network.forward_intermediates(batch_of(photos, network), intermediates_only=True)
    assert list(ours) == [*(f"stage{number + 1}" for number in range(len(maps))), "pool", "logits"]
    for stage, each in zip(ours.values(), maps, strict=False):
        expected = torch.cat([each.mean((2, 3)), each.std((2, 3), correction=0)], 1)
        np.testing.assert_allclose(stage, expected, atol=1e-4 * float(expected.abs().max()))


@pytest.mark.parametrize("job", [1, 10**6])
def test_a_transformers_stage_is_its_class_token_and_the_mean_and_deviation_of_its_patches(run, photos, job):
    network = published("test_vit3")
    ours, _ = run("test_vit3:stages", photos, job)
    with torch.no_grad():
        blocks = network.forward_intermediates(
            batch_of(photos, network), [1, 3, 5, 8], return_prefix_tokens=True, intermediates_only=True
        )
    for number, (patches, prefix) in enumerate(blocks, 1):
        expected = torch.cat([prefix[:, 0], patches.mean((2, 3)), patches.std((2, 3), correction=0)], 1)
        np.testing.assert_allclose(ours[f"stage{number}"], expected, atol=1e-4)


def test_a_network_stops_at_the_last_layer_asked_for(run, photos, monkeypatch):
    published("test_resnet")
    by_number, _ = run("test_resnet:stage2", photos)
    monkeypatch.setattr(timm.layers.SelectAdaptivePool2d, "forward", None)
    by_name, _ = run("test_resnet:layer1", photos)
    np.testing.assert_allclose(by_name["layer1"], by_number["stage2"], atol=1e-5)


@pytest.fixture
def store(make_images, tmp_path):
    published("test_resnet")
    fs.extract(tmp_path / "store", "test_resnet@32,test_resnet@32:stage2", images=make_images(tmp_path / "some"))
    return fs.Store(tmp_path / "store")


def test_new_layers_recompute_no_stored_ones(store):
    with pytest.raises(MissingFeaturesError, match="--backbone test_resnet@32:stages"):
        fs.evaluate(store, "test_resnet@32:stages")
    computed = {each.name: each.computed for each in fs.extract(store, "test_resnet@32:stages").features}
    assert computed == {"test_resnet@32": 0} | {f"test_resnet@32:stage{n}": 20 * (n != 2) for n in range(1, 6)}
    parts = "+".join(f"test_resnet:{layer}" for layer in ("stage1", "stage2", "stage3", "stage4", "stage5", "pool"))
    np.testing.assert_array_equal(fs.export(store, "test_resnet:stages").X, fs.export(store, parts).X)


def test_stages_serve_every_command_as_one_group(store, make_images, tmp_path):
    fs.extract(store, "test_resnet@32", layer="stages", views="flip")
    run = fs.evaluate(store, "test_resnet:stages+test_resnet:logits", combine=True, views="flip", select="anova(top=9)")
    assert len(run.results) == 3
    new = make_images(tmp_path / "new", count=1, seed=5)
    best = 1 + [each.features for each in run.results].index("test_resnet:stages")
    assert len(fs.predict(store, run, new, config=best).labels) == 2
    assert "0-001.png" in str(fs.similar(store, tmp_path / "some/a/0-001.png", "test_resnet:stages", top=1))
    assert "cannot be made" not in fs.report(store, run, tmp_path / "r.html").files[0].read_text()
    fs.sync(store, tmp_path / "laptop", features="test_resnet:stages")
    assert fs.evaluate(tmp_path / "laptop", "test_resnet:stages").results
    fs.rm(store, "test_resnet:stage1", yes=True)
    assert fs.evaluate(store, "test_resnet,test_resnet:stage2").results


def test_an_unknown_layer_is_answered_with_the_stages(store):
    with pytest.raises(UsageError, match=r"stage2 \(layer1\)"):
        fs.extract(store, "test_resnet@32:stage9")


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("resnet50", ["relu", "layer1", "layer2", "layer3", "layer4"]),
        ("alexnet", ["features.1", "features.4", "features.11", "features"]),
    ],
)
def test_other_networks_stages_end_where_their_blocks_do(name, stages):
    network = torchvision.models.get_model(name).eval()
    assert anatomy_of(network, lambda: network(torch.zeros(1, 3, 96, 96))).stages == stages


def test_an_inner_layer_alone_leads_back_to_its_network(make_images, tmp_path):
    store = fs.Store(tmp_path / "store")
    fs.extract(store, "test_resnet@32:stage2", images=make_images(tmp_path / "some"), weights="random", name="own")
    assert [each.computed for each in fs.extract(store, "own:stages").features] == [20, 0, 20, 20, 20, 20]
    assert fs.extract(store, "test_resnet@32", weights="random", name="own").features[0].computed == 0
    with pytest.raises(MissingFeaturesError) as raised:
        fs.evaluate(store, "own:stages", views="flip")
    fs.extract(store, shlex.split(str(raised.value).partition("Run: ")[2])[5], views="flip")
    assert fs.evaluate(store, "own:stages", views="flip").results
    with pytest.raises(UsageError, match="mean pool"):
        fs.evaluate(store, "own:pol")
    fs.rm(store, "own", yes=True)
    assert "own@" not in str(fs.ls(store))

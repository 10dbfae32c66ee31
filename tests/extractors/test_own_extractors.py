"""Functions, torch modules, ONNX files, checkpoints and plug-ins."""

import json
import shutil
import sys
import types
import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image
from torchvision import transforms

import featurestore as fs
from featurestore.errors import FstoreError, UsageError, WeightsError
from featurestore.images.picture import Picture
from featurestore.images.preparing import prepare

pytestmark = pytest.mark.usefixtures("empty_cache")

PLUG_IN = """
from dataclasses import dataclass

import numpy as np

import featurestore as fs


@dataclass(frozen=True)
class Colours(fs.Descriptor):
    bins: int | None = None

    grey = False

    def describer(self, size):
        return lambda image: np.histogramdd(image.reshape(-1, 3), self.bins or 4, [(0, 256)] * 3)[0].ravel()
"""


@pytest.fixture
def store(make_images, tmp_path):
    fs.add(tmp_path / "store", make_images(tmp_path / "some", size=32))
    return fs.Store(tmp_path / "store")


def pixels(store):
    rows = store.datasets.load()
    return np.array([Image.open(Path(rows.root, path)).convert("RGB") for path in rows["path"]])


def scaled(store, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    return torch.tensor((pixels(store) / 255 - mean) / std).permute(0, 3, 1, 2).float()


def tiny(channels=3):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(channels, 4, 3), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.AdaptiveAvgPool2d(2)]
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(16, 5))


def row_means(images):
    return images.mean(axis=(2, 3))


def test_a_function_is_stored_by_its_name_and_version(store):
    assert fs.extract(store, row_means, size=32).features[0].computed == 20
    assert fs.extract(store, row_means, size=32).features[0].computed == 0
    np.testing.assert_allclose(fs.export(store, "row_means").X, row_means(pixels(store)), rtol=1e-6)
    fs.extract(store, lambda images: images.std(axis=(2, 3)), name="row_means", size=32, version=2)
    with pytest.raises(UsageError, match=r"(?s)several.*version=2"):
        fs.evaluate(store, "row_means")
    assert fs.evaluate(store, "row_means(version=2)").results


def test_an_edited_function_is_not_served_its_old_vectors(store, make_images, tmp_path):
    fs.extract(store, row_means, size=32)
    edited = {"backbone": lambda images: images.max(axis=(2, 3)), "name": "row_means", "size": 32}
    with pytest.raises(UsageError, match="no longer gives the vectors"):
        fs.extract(store, **edited, images=make_images(tmp_path / "new", count=1, seed=9))
    fs.rm(store, "row_means", yes=True)
    assert fs.extract(store, **edited, dataset="some").features[0].computed == 20


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: row_means(images - images.mean()), "other images of a call"),
        (lambda images: images.mean(axis=(1, 2, 3)), r"must give an array \(1, p\)"),
        (lambda images: row_means(images) * np.inf, "not finite"),
    ],
)
def test_a_function_that_cannot_be_stored_is_refused(store, function, message):
    with pytest.raises(FstoreError, match=message), warnings.catch_warnings(action="ignore"):
        fs.extract(store, function, name="wrong", size=32)
    assert "wrong" not in str(fs.ls(store))


def test_predict_needs_the_function_to_have_seen_the_new_images(store, make_images, tmp_path):
    fs.extract(store, row_means, size=32)
    run, new = fs.evaluate(store, "row_means"), make_images(tmp_path / "new", count=1, seed=3)
    with pytest.raises(UsageError, match=r"to `fs\.extract` first"):
        fs.predict(store, run, new)
    fs.extract(store, row_means, size=32, images=new)
    assert len(fs.predict(store, run, new).labels) == 2


def test_a_module_gives_its_own_output_on_either_engine_and_is_left_as_it_was(store, make_images, tmp_path):
    module, scaling = tiny().train(), {"mean": 0.5, "std": (0.2, 0.3, 0.4)}
    fs.extract(store, module, name="mine", size=32, layer=["pool", "0"], **scaling)
    assert module.training
    with torch.no_grad():
        expected, first = module.eval()(batch := scaled(store, **scaling)), module[0](batch)
    np.testing.assert_allclose(fs.export(store, "mine").X, expected, atol=1e-5)
    np.testing.assert_allclose(fs.export(store, "mine:0").X[:, :4], first.mean((2, 3)), atol=1e-5)
    fs.extract(
        other := tmp_path / "other", module, images=tmp_path / "some", name="mine", size=32, layer="pool,0", **scaling
    )
    np.testing.assert_allclose(fs.export(other, "mine").X, expected, atol=1e-5)
    assert list(tmp_path.glob("cache/graphs/*/graph.onnx"))


def test_a_modules_identity_is_its_weights(store):
    counts = []
    for shift in 0, 0, 1:
        (module := tiny())[-1].bias.data += shift
        counts.append(fs.extract(store, module, name="mine", size=32).features[0].computed)
    assert counts == [20, 0, 20]


def test_an_export_that_fails_prints_nothing(store, tmp_path, capfd, caplog):
    class Spectrum(torch.nn.Module):
        def forward(self, images):
            return torch.fft.rfft2(images).abs().mean(dim=(1, 2))

    for name in "first", "second", "third":
        fs.extract(tmp_path / name, Spectrum(), images=tmp_path / "some", size=32)
    assert capfd.readouterr().out == ""
    assert caplog.text.count("does not export") == 1


def exported(module, path, example, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (example,), path, dynamo=False, **options)
    return path


@pytest.mark.parametrize("apart", [False, True])
def test_an_onnx_file_gives_its_output_at_its_own_size(store, tmp_path, fstore, apart):
    file = exported(module := tiny(), tmp_path / "my net (1).onnx", torch.zeros(1, 3, 32, 32))
    if apart:
        onnx.save(
            onnx.load(file),
            file,
            save_as_external_data=True,
            size_threshold=0,
            location="tensors",
            convert_attribute=True,
        )
    assert json.loads(fstore("extract", "--backbone", file, "--json").stdout)["features"][0]["name"] == "my_net__1_@32"
    np.testing.assert_allclose(fs.export(store, "my_net__1_").X, module(scaled(store)).detach(), atol=1e-5)


def test_onnx_graphs_of_bytes_and_of_one_channel_get_what_they_take(store, tmp_path):
    class OfBytes(torch.nn.Module):
        def forward(self, images):
            return images.float().mean(dim=(2, 3))

    fs.extract(store, exported(OfBytes(), tmp_path / "bytes.onnx", torch.zeros(1, 32, 32, 3, dtype=torch.uint8)))
    np.testing.assert_allclose(fs.export(store, "bytes").X, row_means(pixels(store)), rtol=1e-5)
    fs.extract(store, exported(grey := tiny(1), tmp_path / "grey.onnx", torch.zeros(1, 1, 32, 32)))
    np.testing.assert_allclose(fs.export(store, "grey").X, grey(scaled(store, 0, 1)[:, :1]).detach(), atol=1e-5)


def test_a_graph_is_named_by_its_contents_and_not_by_its_file(store, tmp_path):
    fs.extract(store, file := exported(tiny(), tmp_path / "net.onnx", torch.zeros(1, 3, 32, 32)))
    assert fs.evaluate(store, str(file)).results
    exported(tiny()[:-1], file, torch.zeros(1, 3, 32, 32))
    with pytest.raises(FstoreError, match="has not been extracted"):
        fs.evaluate(store, str(file))


def test_a_map_with_its_channels_last_is_pooled_over_its_positions(store):
    class Last(torch.nn.Module):
        def forward(self, images):
            return images.permute(0, 2, 3, 1)

    fs.extract(store, Last(), size=32)
    np.testing.assert_allclose(fs.export(store, "Last").X, scaled(store).mean((2, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ([row_means], {}, "given alone"),
        (torch.nn.Flatten, {}, "given alone"),
        ("test_resnet", {"name": "resnet50"}, "name of another backbone"),
    ],
)
def test_a_wrong_backbone_is_explained(store, backbone, options, message):
    with pytest.raises(UsageError, match=message):
        fs.extract(store, backbone, **options)


def test_a_file_that_is_no_graph_is_named(store, tmp_path):
    (tmp_path / "text.onnx").write_text("not a graph")
    for name in "text.onnx", "absent.onnx":
        with pytest.raises(WeightsError, match=f"{name} cannot be read as an ONNX graph"):
            fs.extract(store, tmp_path / name)


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """As Lightning saves one: the network under a name, beside objects of classes that the reader lacks."""
    trainer = types.ModuleType("trainer")
    trainer.AttributeDict = type("AttributeDict", (dict,), {"__module__": "trainer"})
    network = timm.create_model("test_resnet", num_classes=3).eval()
    state = {f"model.{key}": value for key, value in network.state_dict().items()} | {"loss.weight": torch.ones(3)}
    settings = trainer.AttributeDict(folder=Path("data"), best=np.float64(0.9), flags=Namespace(rate=1))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "trainer", trainer)
        torch.save({"state_dict": state, "hyper_parameters": settings}, tmp_path / "epoch=3.ckpt")
    return network, tmp_path / "epoch=3.ckpt"


def test_a_lightning_checkpoint_loads(store, checkpoint):
    network, file = checkpoint
    fs.extract(store, "test_resnet@32", weights=file, name="mine")
    config = network.pretrained_cfg
    expected = network(scaled(store, config["mean"], config["std"])).detach()
    np.testing.assert_allclose(fs.export(store, "mine:logits").X, expected, atol=1e-4)


def test_two_networks_in_one_checkpoint_are_a_question(store, checkpoint, tmp_path):
    state = checkpoint[0].state_dict()
    torch.save({f"{role}.{key}": state[key] for role in ("teacher", "student") for key in state}, tmp_path / "two.pt")
    with pytest.raises(WeightsError, match=r"several test_resnet networks: teacher\., student\."):
        fs.extract(store, "test_resnet@32", weights=tmp_path / "two.pt", name="mine")


@pytest.mark.parametrize("kind", ["checkpoint", "graph"])
def test_a_teammate_needs_no_file_once_weights_are_shared(store, checkpoint, make_images, tmp_path, monkeypatch, kind):
    graph = exported(tiny(), tmp_path / "net.onnx", torch.zeros(1, 3, 32, 32))
    own = {"backbone": graph} if kind == "graph" else {"backbone": "test_resnet@32", "weights": checkpoint[1]}
    fs.extract(store, **own, name="mine")
    shutil.copytree(tmp_path / "some", more := make_images(tmp_path / "more", count=1, seed=4), dirs_exist_ok=True)
    with monkeypatch.context() as teammate:
        teammate.setenv("FSTORE_CACHE", str(tmp_path / "theirs"))
        with pytest.raises(WeightsError, match="--share-weights"):
            fs.extract(store, "mine", images=more)
    fs.extract(store, "mine", dataset="some", share_weights=True)
    fs.sync(store, tmp_path / "copy", features="mine")
    with monkeypatch.context() as teammate:
        teammate.setenv("FSTORE_CACHE", str(tmp_path / "theirs"))
        assert fs.extract(tmp_path / "copy", "mine", images=more).features[0].computed == 2
    fs.extract(store, "mine", dataset="more")
    np.testing.assert_allclose(
        *(fs.export(each, "mine", dataset="more").X for each in (store, tmp_path / "copy")), atol=1e-4
    )
    assert fs.verify(store).sound
    fs.rm(store, "mine", yes=True)
    assert store.models.ids() == []


def test_a_plug_in_is_one_file(store, tmp_path, fstore, monkeypatch):
    (site := tmp_path / "site" / "colours-1.dist-info").mkdir(parents=True)
    (site.parent / "colours.py").write_text(PLUG_IN)
    (site / "METADATA").write_text("Name: colours\nVersion: 1\n")
    (site / "entry_points.txt").write_text("[featurestore.extractors]\ncolours = colours:Colours\n")
    monkeypatch.setenv("PYTHONPATH", str(site.parent), prepend=":")
    fstore("extract", "--backbone", "colours@32,colours(bins=2)@32")
    assert fs.export(store, "colours@32").X.shape == (20, 64)
    assert (fs.export(store, "colours(bins=2)").X[:, -1] == (pixels(store)[..., 0] > 127).sum(axis=(1, 2))).all()
    assert "Did you mean colours" in fstore("extract", "--backbone", "colors", status=2).stderr


@pytest.mark.parametrize("crop", [1, 0.875, 0.6])
def test_a_crop_is_torchvisions_resize_and_centre_crop(photos, crop):
    steps = transforms.Compose([transforms.Resize(int(64 / crop), Image.Resampling.BICUBIC), transforms.CenterCrop(64)])
    for photo in [*photos, photos[0].transpose(Image.Transpose.ROTATE_90)]:
        ours = prepare(Picture(photo, "PNG", photo.mode, *photo.size, 1), 64, grey=False, crop=crop)
        gaps = np.abs(ours - np.asarray(steps(photo), float))
        assert gaps.max() <= 1 and gaps.mean() < 0.002


def test_scaling_and_crop_make_sets_of_their_own_under_one_spelling(store):
    own = {"weights": "random", "name": "net"}
    names = [
        fs.extract(store, group, **own, **options).features[0].name
        for group, options in [
            ("test_resnet(mean=(0.5,0.5,0.5),crop=0.5)@32", {}),
            ("test_resnet@32", {"mean": "0.50", "crop": 0.5}),
        ]
    ]
    assert names == ["net(crop=0.5,mean=0.5)@32"] * 2
    assert fs.evaluate(store, "net(mean=0.5:0.5:0.5)").results
    with pytest.raises(UsageError, match="one number or three"):
        fs.extract(store, "test_resnet(std=0)@32", **own)

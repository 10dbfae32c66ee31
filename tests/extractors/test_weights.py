import hashlib
import os
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from featurestore.errors import WeightsError
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.weights import landing_place, published

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_weights_are_downloaded_once(server, tmp_path):
    served = tmp_path / f"alexnet-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    served.write_bytes(b"weights")
    card = replace(Catalogue.load().card("alexnet"), url=f"{server}/{served.name}")
    assert published(card).read_bytes() == b"weights"
    served.unlink()
    assert published(card).read_bytes() == b"weights"


def test_the_remembered_place_of_hub_weights_follows_the_hubs_cache(tmp_path, monkeypatch):
    card = Catalogue.load().card("resnet18")
    for home, revision in ("one", "a"), ("one", "b"), ("two", "a"):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / home))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / home))
        repository = tmp_path / home / f"models--{card.repository.replace('/', '--')}"
        files = {repository / "snapshots" / revision / card.files[0]: "weights", repository / "refs" / "main": revision}
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        assert published(card) == published(card) == repository / "snapshots" / revision / card.files[0]


@pytest.mark.parametrize("file", ["absent.pth", "alexnet-00000000.pth"])
def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(server, tmp_path, file):
    (tmp_path / "alexnet-00000000.pth").write_bytes(b"other weights than the name promises")
    card = replace(Catalogue.load().card("alexnet"), url=f"{server}/{file}")
    with pytest.raises(WeightsError) as raised:
        published(card)
    assert f"Fetch {card.url}\nand save it as {landing_place(card)}" in str(raised.value)
    assert not landing_place(card).exists()


def test_all_weights_that_cannot_be_had_are_named_before_any_work(fstore, make_images, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    images = make_images(tmp_path / "images")
    error = fstore("extract", images, "--backbone", "lbp,alexnet,xception,nasnetalarge,shufflenet", status=1).stderr
    for file in (
        "alexnet.pth",
        "legacy_xception.tf_in1k.pth",
        "nasnetalarge.tf_in1k.safetensors",
        "shufflenet.onnx",
    ):
        assert f"weights{os.sep}{file}" in error
    assert not (tmp_path / "store").exists()


def test_an_architecture_without_published_weights_is_never_run_untrained(run, photos):
    name = next(name for name in timm.list_models() if not timm.is_model_pretrained(name))
    with pytest.raises(WeightsError, match="no published weights"):
        run(name, photos)


@pytest.mark.parametrize("classes", [0, 3])
def test_own_weights_bring_their_own_classes_in_either_format(run, photos, tmp_path, classes):
    state = timm.create_model("test_resnet", num_classes=classes).state_dict()
    save_file(state, tmp_path / "own.safetensors")
    torch.save({"epoch": 3, "state_dict": {f"module.{key}": state[key] for key in state}}, tmp_path / "own.pt")
    safe, pickled = (run("test_resnet@32", photos, weights=file)[0] for file in sorted(tmp_path.glob("own.*")))
    assert [layer.shape[1] for layer in safe.values()] == [96, 3][: 1 + bool(classes)]
    np.testing.assert_array_equal(safe["pool"], pickled["pool"])


def test_code_in_a_checkpoint_is_never_run(run, photos, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"state_dict": Trap()}, tmp_path / "own.pt")
    with pytest.raises(WeightsError, match="plain tensors"):
        run("test_resnet", photos, weights=tmp_path / "own.pt")
    assert not (tmp_path / "sprung").exists()


def test_weights_must_fill_the_whole_network(run, photos, tmp_path):
    state = timm.create_model("test_resnet", num_classes=3).state_dict()
    del state["layer2.0.conv1.weight"]
    save_file(state, tmp_path / "own.safetensors")
    with pytest.raises(WeightsError, match=r"do not fit test_resnet.*layer2\.0\.conv1"):
        run("test_resnet", photos, weights=tmp_path / "own.safetensors")


def test_a_missing_weights_file_is_named(run, photos, tmp_path):
    with pytest.raises(WeightsError, match=r"absent\.pt cannot be read"):
        run("test_resnet", photos, weights=tmp_path / "absent.pt")

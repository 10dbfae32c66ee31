import json

import timm
import torch
from safetensors.torch import save_file

from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.weights import landing_place


def test_the_demo_needs_no_network_once_its_weights_are_here(fstore, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    place = landing_place(Catalogue.load().card("mobilenetv3_small_100"))
    assert str(place) in fstore("demo", status=1).stderr

    torch.manual_seed(0)
    save_file(timm.create_model("mobilenetv3_small_100").state_dict(), place)
    found = json.loads(fstore("demo", "--json").stdout)
    assert (found["images"], found["classes"], len(found["results"])) == (200, ["background", "face"], 9)
    assert found["winner"]["corrected_accuracy"] > 0.75
    assert not (tmp_path / "store").exists()

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

import featurestore as fs
from featurestore.adding.add import add
from featurestore.cohorts.folds import Role
from featurestore.cohorts.models import load_plan
from featurestore.datasets.scanning import scan_images
from featurestore.errors import DataError, UsageError
from featurestore.evaluation.sweep import Sweep
from featurestore.expressions import parse_terms
from featurestore.extraction.extract import extract
from featurestore.extraction.gaps import fill
from featurestore.extractors.networks import fitting
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.rescnn import ResCnn
from featurestore.extractors.networks.weights import landing_place
from featurestore.requests import AddRequest, ExtractRequest, TrainRequest
from featurestore.storage.store import Store
from featurestore.training.pixel_file import PixelFile
from featurestore.training.train import train


@pytest.fixture(scope="module")
def scans(tmp_path_factory, make_images):
    return make_images(tmp_path_factory.mktemp("training") / "scans", "abc", count=30, size=32)


@pytest.fixture(scope="module")
def request_():
    return TrainRequest("rescnn", cv=2, epochs=8, batch=8, where="label!=c", device="cpu")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, scans, request_):
    store = holding(scans, tmp_path_factory.mktemp("trained") / "store")
    return store, train(store, request_)


@pytest.fixture
def store(scans, tmp_path):
    return holding(scans, tmp_path / "store")


def holding(images, location):
    add(store := Store(location), AddRequest(images))
    return store


def sets(store, trained):
    return {spec.network: store.features[spec] for spec in store.features.family(parse_terms(trained.features)[0])}


def weights(store, trained, network):
    return store.models.load(f"{trained.model}/{network}").read("weights.safetensors")


def test_each_network_learns_what_its_test_rows_need(finished):
    store, trained = finished
    plan = load_plan(store, trained.model)
    for place, fold in enumerate(plan.folds):
        logits = sets(store, trained)[str(place)].read(plan.hashes[fold.test], "logits")
        assert np.mean(logits.argmax(axis=1) == plan.labels[fold.test]) > 0.9
    for network in trained.networks:
        assert len(network.loss) == len(network.accuracy) == 8
        assert network.loss[-1] < network.loss[0]


def test_folds_cover_the_chosen_rows_and_the_final_network_the_whole_dataset(finished):
    assert {name: len(own.hashes()) for name, own in sets(*finished).items()} == {"0": 60, "1": 60, "all": 90}


def test_features_are_those_of_the_stored_weights(finished):
    store, trained = finished
    network, dataset = ResCnn(32, 2).eval(), store.datasets.load().take(np.arange(5))
    network.load_state_dict(safetensors.torch.load(weights(store, trained, "1")))
    grey = np.float32([Image.open(Path(dataset.root, path)) for path in dataset["path"]])
    with torch.no_grad():
        expected = network.body(torch.from_numpy((grey[:, None] / 255 - 0.5) / 0.25))
    assert expected.shape == (5, 1000)
    np.testing.assert_allclose(sets(store, trained)["1"].read(dataset["hash"], "pool"), expected, atol=1e-4)


def test_a_network_never_sees_its_test_or_validation_rows(store, request_, monkeypatch):
    seen = set()
    read = PixelFile.read
    monkeypatch.setattr(PixelFile, "read", lambda file, rows: seen.update(file.rows["hash"][rows]) or read(file, rows))
    trained = train(store, replace(request_, cv="holdout:0.6", validation=0.25, final=False))
    plan = load_plan(store, trained.model)
    (fold,) = plan.folds
    assert len(fold.rows(Role.VALIDATION)) > 0
    assert seen == set(plan.hashes[fold.rows(Role.TRAIN)])


def test_training_again_does_nothing(finished, request_, fstore):
    store, trained = finished
    before = {file: file.stat().st_mtime_ns for file in Path(store.location).rglob("*") if file.is_file()}
    options = "--cv", 2, "--epochs", 8, "--batch", 8, "--where", "label!=c", "--store", store.location
    again = json.loads(fstore("train", "rescnn", *options, "--json").stdout)
    assert (again["model"], again["features"]) == (trained.model, f"rescnn@32#{trained.model}")
    assert [network["cached"] for network in again["networks"]] == [True] * 3
    assert before == {file: file.stat().st_mtime_ns for file in before}
    assert "training accuracy" in trained._repr_html_()


def test_an_interrupted_training_resumes_and_ends_with_the_same_weights(store, request_, monkeypatch, tmp_path):
    monkeypatch.setattr("featurestore.training.train.cores", lambda: 1)
    brief, steps = replace(request_, epochs=1, final=False), fitting.Trainee.steps
    lives = iter([steps])
    with monkeypatch.context() as patch:
        patch.setattr(fitting.Trainee, "steps", lambda *arguments: next(lives, None)(*arguments))
        with pytest.raises(TypeError):
            train(store, brief)
    resumed = train(store, brief)
    assert [network.cached for network in resumed.networks] == [True, False]

    monkeypatch.setattr("featurestore.training.train.cores", lambda: 2)
    other = holding(store.datasets.load().root, tmp_path / "other")
    side_by_side = train(other, brief)
    assert all(weights(store, resumed, fold) == weights(other, side_by_side, fold) for fold in "01")
    assert train(other, replace(brief, seed=1)).model != resumed.model


def test_lost_features_come_back_without_training(finished, request_, tmp_path):
    original, trained = finished
    store = Store(shutil.copytree(original.location, tmp_path / "copy"))
    lost = sets(store, trained)["0"]
    shutil.rmtree(Path(store.location, lost.key))
    assert all(network.cached for network in train(store, request_).networks)
    hashes = load_plan(store, trained.model).hashes
    before = sets(original, trained)["0"].read(hashes, "pool")
    np.testing.assert_allclose(sets(store, trained)["0"].read(hashes, "pool"), before, atol=1e-5)


def test_the_final_network_serves_new_images(finished, make_images, tmp_path):
    original, trained = finished
    store = Store(shutil.copytree(original.location, tmp_path / "copy"))
    final, new = (
        sets(store, trained)["all"],
        scan_images(make_images(tmp_path / "new", count=3, size=32, seed=1)),
    )
    fill(store, new, [final.spec])
    assert final.read(new["hash"], "logits").argmax(axis=1).tolist() == [0, 0, 0, 1, 1, 1]
    external = make_images(tmp_path / "external", count=2, size=32, seed=2)
    (group,) = extract(store, ExtractRequest("rescnn", images=external)).features
    assert (group.full_name, group.computed) == (final.spec.full_name(), 4)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_fine_tuning_starts_from_the_published_weights(store, request_, name, tmp_path, monkeypatch):
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    published = timm.create_model(name).state_dict()
    safetensors.torch.save_file(published, landing_place(Catalogue.load().card(name)))
    trained = train(store, replace(request_, network=f"{name}@48", epochs=1, batch=10, cv="holdout:0.5", final=False))
    assert trained.features == f"{name}-tuned@48#{trained.model}"
    tuned = safetensors.torch.load(weights(store, trained, "0"))
    first = next(key for key, tensor in published.items() if tensor.ndim == 4)
    assert 0 < (tuned[first] - published[first]).abs().max() < 0.01
    assert sets(store, trained)["0"].layout("logits").width == 2


def test_a_training_that_diverges_stores_nothing(store, request_):
    with pytest.raises(DataError, match="--rate below"):
        train(store, replace(request_, rate=1e30))
    assert store.models.ids() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "rescn"}, "Did you mean rescnn"),
        ({"network": "lbp"}, "takes one network"),
        ({"network": "alexnet"}, "rescnn or a timm network"),
        ({"network": "rescnn(precision=int8)"}, "trained in float32"),
        ({"epochs": 0}, "--epochs from 1"),
        ({"name": "hog"}, "cannot name features"),
    ],
)
def test_a_wrong_call_is_explained(store, request_, options, message):
    with pytest.raises(UsageError, match=message):
        train(store, replace(request_, **options))


def test_settings_for_the_final_network_are_chosen_on_rows_that_a_network_has_not_seen(
    finished, make_images, tmp_path, monkeypatch
):
    store, trained = finished
    store = Store(shutil.copytree(store.location, tmp_path / "store"))
    extract(store, ExtractRequest(trained.features, images=make_images(tmp_path / "outside", count=5, seed=7)))
    sweeps, run = [], Sweep.run
    monkeypatch.setattr(Sweep, "run", lambda self, *more: sweeps.append(self) or run(self, *more))
    found = fs.evaluate(store, trained.features, "knn(k=1|5)", dataset="scans", test_dataset="outside")
    fs.predict(store, found, tmp_path / "outside")
    seen = [
        ([each[0].spec.network for each in sweep.sources], type(sweep.configurations[0].classifier.classifier).__name__)
        for sweep in sweeps
    ]
    assert seen == [(["0", "1"], "Tuned"), (["all"], "Knn")] * 2

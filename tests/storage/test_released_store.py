"""A store that the first release wrote from real files. `format-1-real/make.py` says how."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import featurestore as fs

RELEASED = Path(__file__).with_name("format-1-real")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
DESCRIPTORS = "lbp(points=8,radius=2)@32,hog(cells=4,norm=l2)@32,pixels(normalise=minmax)@8"


@pytest.fixture
def store(tmp_path):
    """Its images are nowhere to be found, until a test adds them."""
    store = fs.Store(shutil.copytree(RELEASED / "store", tmp_path / "store"))
    moved = store.datasets.load()
    store.datasets.save(fs.Dataset(**vars(moved) | {"root": str(tmp_path / "gone")}))
    return store


def test_every_vector_is_as_the_release_read_it(store):
    with np.load(RELEASED / "vectors.npz") as vectors:
        specs = store.features.specs()
        assert {f"{spec.digest}-{array}" for spec in specs for array in ("hash", *spec.layers)} == set(vectors)
        for spec in specs:
            for layer, values in store.features[spec].read_layers(vectors[f"{spec.digest}-hash"].tolist()).items():
                np.testing.assert_array_equal(values, vectors[f"{spec.digest}-{layer}"])
    assert fs.verify(store).damage == []


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_old_runs_are_reported_and_predict_as_they_did(store, tmp_path, name):
    expected = EXPECTED["runs"][name]
    run = fs.load_run(store, expected["id"])
    assert [each.accuracy for each in run.results] == expected["accuracies"]
    page = fs.report(store, run, tmp_path / "report.html").files[0].read_text()
    assert f"{run.results[0].accuracy:.2%}" in page
    assert "cannot be made" not in page
    assert "Bayesian" not in page  # its intervals were made in another way
    assert run.findings.request.select == [] or "Columns kept most often" in page
    # Own weights are needed for new images, and are found where they were last used.
    fs.extract(store, "test_convnext@32", weights=RELEASED / "own.safetensors", name="own")
    predicted = fs.predict(store, run.id, RELEASED / "newcomers")
    assert predicted.to_arrow()["predicted"].to_pylist() == expected["predicted"]


def test_the_trained_model_evaluates_on_its_own_folds(store):
    old = fs.load_run(store, EXPECTED["runs"]["trained"]["id"])
    new = fs.evaluate(store, "rescnn", "lda")
    for array in "role", "predicted":
        np.testing.assert_array_equal(new.arrays[array], old.arrays[array])


def test_with_its_images_nothing_is_computed_or_trained_again(store):
    assert not fs.add(store, RELEASED / "images", dataset="kinds").is_new_version
    extractions = [
        fs.extract(store, f"{DESCRIPTORS},mobilenetv3_small_100#2a8715c7,rescnn"),
        fs.extract(store, "lbp@32", views="flip,rotate"),
        fs.extract(store, "test_convnext@32", weights=RELEASED / "own.safetensors", name="own"),
    ]
    assert [(group.computed, group.cached) for each in extractions for group in each.features] == [(0, 28)] * 10
    trained = fs.train(store, "rescnn", size=8, cv=2, epochs=2, batch=8)
    assert trained.model == EXPECTED["model"]
    assert [network.cached for network in trained.networks] == [True] * 3

"""A store that the first release wrote from real files. `format-1-real/make.py` says how."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import featurestore as fs
from featurestore import sketches
from featurestore.cohorts.copies.found import Copies
from featurestore.cohorts.links import merge_equal
from featurestore.datasets.dataset import stacked
from featurestore.errors import MissingFeaturesError
from featurestore.expressions import parse_terms
from featurestore.extraction import jobs, rechecking
from featurestore.extractors import backbones
from featurestore.images.revisions import name_code
from featurestore.specs import SKETCH, SURVEY
from featurestore.storage.hashes import packed
from featurestore.storage.segments import Decoding

RELEASED = Path(__file__).with_name("format-1-real")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
DESCRIPTORS = "lbp(points=8,radius=2)@32,hog(cells=4,norm=l2)@32,pixels(normalise=minmax)@8"
CHANGED = sorted(["16-bit.png", "float.tif", "plain.dcm", "black-ink.png"] * 2)
KEPT = ["8-bit.tif", "widened.png", "window.dcm", "opaque.png"]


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


def extract_all(store):
    extractions = [
        fs.extract(store, f"survey,{DESCRIPTORS},mobilenetv3_small_100#2a8715c7,rescnn"),
        fs.extract(store, "lbp@32", views="flip,rotate"),
        fs.extract(store, "test_convnext@32", weights=RELEASED / "own.safetensors", name="own"),
    ]
    return [(group.computed, group.cached) for each in extractions for group in each.features]


def kinds_of(store, hashes):
    """Such as `float.tif`, once for each image."""
    rows = store.datasets.load()
    paths = dict(zip(rows["hash"], rows["path"], strict=True))
    return sorted(paths[image].split("-", 2)[2] for image in hashes)


def replaced(store, spec):
    """The kinds of the images whose first layer is no longer what the release stored."""
    with np.load(RELEASED / "vectors.npz") as vectors:
        hashes, old = vectors[f"{spec.digest}-hash"].tolist(), vectors[f"{spec.digest}-{spec.layers[0]}"]
    return kinds_of(store, np.array(hashes)[(store.features[spec].read(hashes, spec.layers[0]) != old).any(axis=1)])


def as_the_release_would_copy(store, spec):
    """Merge a set into one segment that has lost its decoding, under the lowest rank."""
    features = store.features[spec]
    hashes, segments = features.hashes(), [segment for segment, _ in features.segments()]
    features.commit(packed(hashes), features.read_layers(hashes), ("copy",), segments[0].rank, Decoding(1))
    for segment in segments:
        store.root.delete(segment.key)


@pytest.fixture
def at_hand(store):
    assert not fs.add(store, RELEASED / "images", dataset="kinds").is_new_version
    return store


@pytest.fixture
def lbp(store):
    return store.features.find(parse_terms("lbp(points=8)")[0])[0]


def test_only_the_images_whose_pixels_change_are_computed_again_and_only_once(at_hand, monkeypatch):
    opened, read_picture = [], jobs.read_picture
    monkeypatch.setattr(jobs, "read_picture", lambda file, image: opened.append(image) or read_picture(file, image))
    specs = at_hand.features.specs()
    # Sketches are new, and need every image once. With those in place, no plain image is opened.
    hashes = at_hand.features[SURVEY].hashes()
    at_hand.features[SKETCH].append(hashes, {"sketch": np.zeros((len(hashes), sketches.BYTES), np.uint8)}, "survey")
    assert extract_all(at_hand) == [(8, 20)] * 11
    assert set(kinds_of(at_hand, opened)) == {*CHANGED, *KEPT, "broken.png"}
    for spec in specs:
        assert replaced(at_hand, spec) == ([] if spec.network in ("0", "1") else CHANGED), spec.full_name()
    opened.clear()
    assert extract_all(at_hand) == [(0, 28)] * 11
    assert set(kinds_of(at_hand, opened)) == {"broken.png"}


def test_replaced_rows_are_those_of_a_new_store(at_hand, lbp, tmp_path):
    fs.extract(at_hand, lbp.short_name)
    fs.extract(fresh := fs.Store(tmp_path / "fresh"), lbp.short_name, images=RELEASED / "images")
    np.testing.assert_array_equal(fs.export(at_hand, lbp.short_name).X, fs.export(fresh, "lbp").X)


def test_without_images_nobody_is_blocked_and_every_result_says_what_is_old(store, lbp, caplog):
    cure = "fstore extract --dataset kinds --backbone 'lbp(points=8,radius=2.0)@32'"
    newcomer, run = RELEASED / "newcomers" / "a.png", fs.evaluate(store, lbp.short_name, cv=3)
    assert any("16 files" in text and text.endswith(cure) for text in run.findings.notes)
    calls = [(fs.extract, lbp.short_name), (fs.export, lbp.short_name), (fs.predict, run.id, newcomer)]
    for function, *arguments in [*calls, (fs.similar, newcomer, lbp.short_name)]:
        caplog.clear()
        function(store, *arguments)
        assert cure in caplog.text, function
    fs.audit(store)
    assert "--backbone survey" in caplog.text
    assert replaced(store, lbp) == []


def test_a_set_that_was_not_asked_for_is_outdated_by_the_changed_images_alone(at_hand, lbp, caplog):
    fs.extract(at_hand, lbp.short_name)
    fs.export(at_hand, lbp.short_name)
    assert "older fstore" not in caplog.text
    fs.compact(at_hand)
    fs.export(at_hand, "hog")
    assert "An older fstore decoded 8 files" in caplog.text


def test_new_rows_win_after_compact_and_sync_and_later_writes_of_the_release(at_hand, lbp, tmp_path):
    old = fs.Store(shutil.copytree(RELEASED / "store", tmp_path / "old"))
    fs.extract(at_hand, lbp.short_name)
    features, hashes = at_hand.features[lbp], old.features[lbp].hashes()
    features.commit(packed(hashes), old.features[lbp].read_layers(hashes), ("lbp",), decoding=Decoding(1))
    # The release, like a reader without fstore, goes by the segments' names.
    assert [segment.manifest.decoding.revision for segment, _ in features.segments()] == [2, 1, 1]
    fs.sync(old, at_hand)
    fs.sync(at_hand, old)
    fs.sync(at_hand, empty := fs.Store(tmp_path / "empty"))
    for store in at_hand, old, empty:
        assert replaced(store, lbp) == CHANGED
        fs.compact(store)
        assert replaced(store, lbp) == CHANGED
        fs.add(store, RELEASED / "images", dataset="kinds")
        assert [group.computed for group in fs.extract(store, f"{lbp.short_name},hog#25757f76").features] == [0, 8]
    assert [len(rows) for _, rows in at_hand.features[lbp].segments()] == [8, 20]


def test_no_old_row_stands_in_for_a_damaged_new_one(at_hand, lbp):
    fs.extract(at_hand, lbp.short_name)
    at_hand.root.write(f"{at_hand.features[lbp].segments()[0][0].key}/pool/c.0.0", b"spoilt")
    with pytest.raises(MissingFeaturesError, match="20 of 28"):
        fs.export(at_hand, lbp.short_name).to_numpy()
    assert fs.extract(at_hand, lbp.short_name).features[0].computed == 8


def test_a_survey_that_the_release_has_compacted_vouches_for_no_changed_image(at_hand, lbp):
    fs.extract(at_hand, "survey")
    as_the_release_would_copy(at_hand, SURVEY)
    fs.extract(at_hand, lbp.short_name)
    assert replaced(at_hand, lbp) == CHANGED


def test_pngs_that_the_release_took_for_plain_are_found_by_their_headers(tmp_path, monkeypatch):
    (images := tmp_path / "images").mkdir()
    colour = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    Image.fromarray(colour).save(images / "0-0-plain.png")
    (images / "0-0-deep.png").write_bytes(imagecodecs.png_encode(colour * np.uint16(3)))
    Image.fromarray(colour[..., 0] // 200 * 255).save(images / "0-0-keyed.png", transparency=255)
    fs.add(store := fs.Store(tmp_path / "store"), images)
    hashes, pixels = store.datasets.load()["hash"], backbones.plan(parse_terms("pixels")[0], backbones.Choices()).spec
    facts = np.float32([[name_code("PNG"), name_code(mode), 40, 40, 1] for mode in ("RGB", "L", "RGB")])
    light = np.full((3, 1024), 200, np.uint8)
    survey = {"thumbnail": light, "fingerprint": np.zeros((3, 32), np.uint8), "facts": facts}
    for spec, layers in (SURVEY, survey), (pixels, {"pool": np.zeros((3, 1024), np.float32)}):
        store.features[spec].commit(packed(hashes), layers, ("release",), decoding=Decoding(1))
    fs.extract(store, "pixels")
    assert kinds_of(store, hashes[fs.export(store, "pixels").X.any(axis=1)]) == ["deep.png", "keyed.png"]
    monkeypatch.delattr(rechecking, "is_plain_png")
    assert fs.extract(store, "pixels").features[0].computed == 0


def train(store):
    return fs.train(store, "rescnn", size=8, cv=2, epochs=2, batch=8)


def test_an_old_model_is_kept_and_named_as_old_until_it_is_trained_again(store, monkeypatch):
    def as_the_release_linked(search, parts, found=Copies.of):
        """It also took the two drawings that it saw as black for copies, and a model's id follows from its folds."""
        thumbnails = store.features[SURVEY].read(stacked(parts, "hash"), "thumbnail")
        keys = np.array([each.tobytes() for each in thumbnails], object)
        return replace(found(search, parts), groups=merge_equal(np.arange(len(keys)), keys))

    monkeypatch.setattr(Copies, "of", as_the_release_linked)
    trained, group = train(store), f"rescnn@8#{EXPECTED['model'][:8]}"
    assert trained.model == EXPECTED["model"]
    assert [network.cached for network in trained.networks] == [True] * 3
    fs.extract(store, "rescnn", images=RELEASED / "images", dataset="kinds")
    for notes in trained.notes, fs.evaluate(store, "rescnn").findings.notes:
        assert notes[-1].endswith(f"fstore rm '{group}'")
    fs.rm(store, group, yes=True)
    assert "older fstore" not in str([train(store).notes, fs.evaluate(store, "rescnn").findings.notes])


def test_other_groups_make_another_model_and_the_old_one_stays(at_hand):
    trained = train(at_hand)
    assert trained.model != EXPECTED["model"]
    assert "older fstore" not in str([trained.notes, fs.evaluate(at_hand, trained.features).findings.notes])
    assert "An older fstore trained" in str(fs.evaluate(at_hand, f"rescnn#{EXPECTED['model']}").findings.notes)

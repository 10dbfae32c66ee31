import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import featurestore as fs


def surveyed(folder, store):
    fs.extract(store, "pixels@16", images=folder)
    return store


@pytest.fixture
def copied(make_images, tmp_path):
    """Labels that mean nothing, and three altered copies of every image."""
    originals = sorted(make_images(tmp_path / "originals", "a", count=120, size=96).glob("a/*"))
    for number, path in enumerate(originals):
        (folder := tmp_path / "copied" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        with Image.open(shutil.copy(path, folder)) as image:
            image.resize((128, 80)).save(folder / f"{number}-resized.png")
            image.save(folder / f"{number}-resaved.jpg", quality=70)
            ImageOps.mirror(image).save(folder / f"{number}-mirrored.png")
    return surveyed(tmp_path / "copied", fs.Store(tmp_path / "store"))


def test_altered_copies_cannot_inflate_a_score(copied):
    honest, leaky = (fs.evaluate(copied, "pixels", "knn(k=1)", groups=flag).results[0] for flag in (True, False))
    assert 0.38 < honest.accuracy < 0.62
    assert leaky.accuracy > 0.8


def test_the_audit_finds_every_set_of_copies_and_no_shortcut(copied):
    audit = fs.audit(copied)
    assert [len(each) for each in audit.duplicates] == [4] * 120
    assert (audit.conflicts, [each.warning for each in audit.shortcuts]) == ([], [False, False])


def test_the_audit_names_conflicts_leaks_and_shortcuts(make_images, tmp_path, fstore):
    make_images(tmp_path / "set" / "train", "a", count=15, size=48)
    make_images(tmp_path / "set" / "train", "b", count=15, size=64, seed=1)
    make_images(tmp_path / "set" / "test", "b", count=2, size=64, seed=2)
    shutil.copy(tmp_path / "set/train/a/0-003.png", tmp_path / "set/test/b/twin.png")
    surveyed(tmp_path / "set", fs.Store(tmp_path / "store"))
    shutil.rmtree(tmp_path / "set")
    found = json.loads(fstore("audit", "--json").stdout)
    assert found["duplicates"] == found["conflicts"] == found["leaks"] == [["test/b/twin.png", "train/a/0-003.png"]]
    assert found["shortcuts"][0] | {"chance": 0} == {
        "probe": "file facts",
        "balanced_accuracy": pytest.approx(1, abs=0.1),
        "chance": 0,
        "warning": True,
        "metric": "balanced_accuracy",
        "score": 1.0,
    }
    assert "Warning: the file's format" in fstore("audit").stdout


def test_the_audit_of_the_real_sets(shared_data, tmp_path):
    store = surveyed(shared_data / "raikote-640", fs.Store(tmp_path / "store"))
    surveyed(shared_data / "kermany-224", store)
    audit = fs.audit(store, "raikote-640", against="kermany-224")
    assert audit.leaks
    assert [each.warning for each in audit.shortcuts] == [True, True]
    assert "COVID-00020.jpg" in str(audit)
    groups = fs.evaluate(store, "pixels", dataset="kermany-224").arrays["group"]
    assert np.bincount(groups).max() <= 5

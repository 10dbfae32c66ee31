"""No vector goes to another image than its own."""

import shutil

import numpy as np
import pandas as pd
import pytest

import featurestore as fs

X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
PATHS = [f"{'ab'[row // 3]}/{row}.png" for row in range(6)]


@pytest.fixture
def store(tmp_path):
    return fs.Store(tmp_path / "store")


@pytest.fixture
def numbered(make_images, tmp_path):
    """Makes a folder of new pictures at `PATHS`."""

    def make(name, seed=0):
        folder = make_images(tmp_path / name, count=3, seed=seed)
        for file, path in zip(sorted(folder.glob("*/*")), PATHS, strict=True):
            file.rename(folder / path)
        return folder

    return make


def test_a_zip_takes_the_vectors_of_its_own_split_and_no_others(store, numbered, tmp_path):
    fs.add(store, shutil.make_archive(tmp_path / "train", "zip", numbered("unpacked")))
    with pytest.raises(fs.DataError, match="No row is of an image"):
        fs.import_features(store, X, [f"test/{path}" for path in PATHS], name="f")
    paths = [f"/gpu/{split}/{path}" for split in ("test", "train") for path in PATHS]
    assert fs.import_features(store, np.vstack([-X, X]), paths, name="f").unmatched == paths[:6]
    assert (fs.export(store, "f").X == X).all()


@pytest.mark.parametrize("relative", [True, False])
def test_the_vectors_of_a_folder_of_namesakes_are_refused(store, numbered, tmp_path, relative):
    fs.add(store, numbered("leeds"))
    other = numbered("york", seed=1)
    with pytest.raises(fs.DataError, match=r"york/a/0\.png.* another file than .*leeds/a/0\.png"):
        fs.import_features(store, X, [f"{other.name if relative else other}/{path}" for path in PATHS], name="f")
    copy = shutil.copytree(tmp_path / "leeds", tmp_path / "copy")
    assert fs.import_features(store, X, [copy / path for path in PATHS], name="f").imported == 6


def test_a_column_that_counts_the_rows_yields_to_one_of_files(store, numbered, tmp_path):
    fs.add(store, numbered("images"))
    pd.DataFrame(X[::-1]).add_prefix("f").assign(id=range(6), scan=PATHS[::-1]).to_csv(tmp_path / "t.csv")
    fs.import_features(store, tmp_path / "t.csv", name="f")
    assert (fs.export(store, "f").X == X).all()


@pytest.mark.parametrize("folder", ["", "moved/"])
def test_paths_in_another_order_than_the_files_own_are_refused(store, tmp_path, folder):
    np.savez(tmp_path / "x.npz", X=X, path=PATHS)
    table = pd.DataFrame({"path": [folder + path for path in PATHS], "label": list("pqpqpq")})
    with pytest.raises(fs.DataError, match="another order"):
        fs.import_features(store, tmp_path / "x.npz", table[::-1], name="f")
    fs.import_features(store, tmp_path / "x.npz", table, name="f")
    assert fs.export(store, "f").rows["label"].tolist() == list("pqpqpq")


def test_a_set_of_paths_has_no_order(store):
    with pytest.raises(fs.UsageError, match="no order"):
        fs.import_features(store, X, set(PATHS), name="f")


def test_images_that_are_added_later_keep_the_labels_and_patients_that_were_imported(store, numbered, tmp_path):
    hashes = fs.add(tmp_path / "theirs", images := numbered("images")).dataset["hash"]
    columns = {"path": PATHS, "label": list("pqpqpq"), "patient": list("uuvvww")}
    fs.import_features(store, X, columns | {"hash": hashes}, name="f", dataset="real")
    for _ in range(2):
        dataset = fs.add(store, images, dataset="real").dataset
        assert (dataset["label"].tolist(), len(set(dataset["group"]))) == (columns["label"], 3)
    assert (dataset.root, fs.export(store, "f", dataset="real").X.tolist()) == (str(images), X.tolist())

    fs.import_features(store, X, columns, name="f", dataset="made_up")
    with pytest.raises(fs.DataError, match="Pass --labels"):
        fs.add(store, images, dataset="made_up")
    pd.DataFrame(columns).to_csv(table := tmp_path / "t.csv")
    assert fs.add(store, images, dataset="made_up", labels=table).dataset["label"].tolist() == columns["label"]


def test_hashes_that_fit_no_image_are_named_as_the_cause(store, numbered):
    fs.add(store, numbered("images"))
    with pytest.raises(fs.DataError, match="To go by the paths, drop them"):
        fs.import_features(store, X, {"path": PATHS, "hash": [f"{row:064x}" for row in range(6)]}, name="f")

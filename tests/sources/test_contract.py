"""What every source promises, and that every command works alike on each."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from io import BytesIO

import numpy as np
import pydicom
import pytest

import featurestore as fs
from featurestore.datasets.patient_ids import read_patient_ids
from featurestore.datasets.scanning import scan
from featurestore.datasets.selection import select_images
from featurestore.errors import DataError
from featurestore.sources.image_source import BLOCK
from featurestore.sources.kinds import file_at, source_at

FILES = {
    "a/1.png": b"one",
    "a/deep/é ü+%20#?.png": b"two",
    "b/empty.png": b"",
    "large.bin": np.random.default_rng(0).bytes(3 * BLOCK + 5),
}


@pytest.fixture
def source(put):
    return select_images(put(FILES)).source


def test_a_source_lists_its_files_without_clutter_or_stores(put):
    extras = ".git/1.png", "a/._1.png", "a/Thumbs.db", "store/zarr.json", "store/runs/zarr.json", "store/runs/1.png"
    walk = select_images(put(FILES | dict.fromkeys(extras, b"x"))).source.walk()
    assert sorted(walk.paths) == sorted(FILES)
    assert {reason: paths for reason, paths in walk.left_out.items() if paths} == {"a feature store": ["store/"]}


def test_a_source_gives_each_files_bytes_and_size(source):
    assert {path: b"".join(source.blocks(path)) for path in FILES} == FILES
    assert {path: source.read(path, len(data)) for path, data in FILES.items()} == FILES
    assert source.read("a/1.png", 2) is None
    assert source.stamps(list(FILES)).sizes.tolist() == list(map(len, FILES.values()))


def test_a_missing_file_has_no_key_and_no_bytes(source):
    assert source.present(["a/1.png", "a/2.png", "a", "b/empty.png"]) == {"a/1.png", "b/empty.png"}
    with pytest.raises(FileNotFoundError):
        source.read("a/2.png", BLOCK)


def test_a_key_is_the_files_own_and_changes_with_its_bytes(put, source):
    keys = source.stamps(list(FILES)).keys.tolist()
    assert len(set(keys)) == len(FILES)
    source.walk()
    assert source.stamps(list(FILES)).keys.tolist() == keys
    assert source.settle(source.stamps(["absent"]).keys).tolist() == [False]
    source.settle(source.stamps(["a/1.png"]).keys)
    put(FILES | {"a/1.png": b"six"})
    assert source_at(source.root).stamps(["a/1.png"]).keys[0] != keys[0]


def test_a_source_is_found_again_by_its_root_and_travels_as_that(source):
    source.walk()
    for again in source_at(source.root), pickle.loads(pickle.dumps(source)):
        assert again.exists() and again.read("a/1.png", 9) == b"one"
    assert b"1.png" not in pickle.dumps(source) and b"dummy-secret" not in pickle.dumps(source)
    assert sorted(source_at(f"{source.root}/a").walk().paths) == ["1.png", "deep/é ü+%20#?.png"]
    assert not source_at(f"{source.root}/c").exists() and not source_at(f"{source.root}/a/1.png").exists()
    assert file_at(f"{source.root}/a/1.png").read(9) == b"one"


def test_many_threads_read_at_once(source):
    paths = list(FILES) * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda path: source.read(path, 4 * BLOCK), paths)) == [FILES[path] for path in paths]
    assert list(source.map(lambda path: source.read(path, 4 * BLOCK), paths)) == [FILES[path] for path in paths]


def test_an_unchanged_file_is_read_once_and_an_edited_one_again(put, pictures, monkeypatch):
    location = put(pictures)
    first = scan(location).dataset
    assert first["hash"].tolist() == [sha256(data).hexdigest() for data in pictures.values()]
    with monkeypatch.context() as patch:
        patch.setattr(type(source_at(first.root)), "blocks", None)
        assert scan(location).dataset["hash"].tolist() == first["hash"].tolist()
    edited = pictures["a/0-000.png"][:-1] + b"!"
    assert scan(put(pictures | {"a/0-000.png": edited})).dataset["hash"][0] == sha256(edited).hexdigest()


def test_the_same_files_are_one_version_and_share_all_vectors(put, pictures, tmp_path, make_images):
    store = fs.Store(tmp_path / "store")
    fs.extract(store, "hog@32", images=make_images(tmp_path / "xrays"))
    version = store.datasets.load().version
    (group,) = fs.extract(store, "hog@32", images=put(pictures | {"README.md": b"hello"})).features
    assert (group.computed, group.cached) == (0, 20)
    assert (store.datasets.names(), store.datasets.load().version) == (["xrays"], version)


def test_every_command_reads_the_source(put, pictures, tmp_path, make_images):
    location, (store, plain) = put(pictures), (fs.Store(tmp_path / name) for name in ("store", "plain"))
    fs.add(store, location)
    fs.extract(store, "pixels@4")
    fs.extract(plain, "pixels@4", images=make_images(tmp_path / "copy"))
    for each in store, plain:
        fs.export(each, "pixels@4", tmp_path / f"{each is store}.csv")
    assert (tmp_path / "True.csv").read_text() == (tmp_path / "False.csv").read_text()
    root = store.datasets.load().root
    run = fs.evaluate(store, "pixels@4", clf="nb", cv=2)
    assert fs.predict(store, run, location).rows["path"].tolist() == list(pictures)
    assert fs.similar(store, f"{root}/b/0-003.png", "pixels@4", top=1).neighbours[0].path == "b/0-003.png"
    fs.report(store, run, tmp_path / "report.html", pictures=True)
    assert "data:image/jpeg" in (page := (tmp_path / "report.html").read_text()) and "not at hand" not in page


def test_a_network_trains_from_the_source(put, pictures, tmp_path):
    fs.add(store := fs.Store(tmp_path / "store"), put(pictures))
    fs.train(store, "rescnn", size=16, epochs=1, cv=2, final=False, validation=0.2)
    assert any(spec.name == "rescnn" for spec in store.features.specs())


def test_an_edit_after_adding_is_refused(put, pictures, tmp_path):
    fs.add(tmp_path / "store", put(pictures))
    put(pictures | {"a/0-000.png": pictures["b/0-000.png"]})
    with pytest.raises(DataError, match=r"1 edited \(a/0-000.png\)"):
        fs.extract(tmp_path / "store", "hog@32")


@pytest.mark.parametrize("given", ["labels.csv", "{root}/labels.csv"])
def test_a_label_table_among_the_images_is_read_and_remembered(put, pictures, tmp_path, given):
    rows = "".join(f"{path},{'xy'[number % 2]},p{number // 2}\n" for number, path in enumerate(pictures))
    location = put(pictures | {"labels.csv": f"file,label,patient\n{rows}".encode()})
    added = fs.add(tmp_path / "store", location, labels=given.format(root=select_images(location).source.root))
    assert added.dataset["label"].tolist() == ["x", "y"] * 10
    assert read_patient_ids(added.dataset).ids == [f"p{number // 2}" for number in range(20)]
    assert not fs.add(tmp_path / "store", location).is_new_version


def test_a_label_table_on_the_disk_serves_any_source(put, pictures, tmp_path):
    (tmp_path / "t.csv").write_text("file,label\n" + "".join(f"{path},x\n" for path in pictures))
    fs.add(tmp_path / "store", location := put(pictures), labels=tmp_path / "t.csv")
    assert set(fs.add(tmp_path / "store", location).dataset["label"]) == {"x"}


def test_dicom_tags_give_the_patients(put, tmp_path):
    def dicom(number):
        file = pydicom.Dataset()
        file.SOPClassUID, file.PatientID = pydicom.uid.SecondaryCaptureImageStorage, f"p{number // 2}"
        file.add_new(0x00091001, "OB", bytes(2 * BLOCK * (number == 0)))
        file.set_pixel_data(np.full((8, 8), number, np.uint8), "MONOCHROME2", 8)
        file.save_as(data := BytesIO(), enforce_file_format=True)
        return data.getvalue()

    added = fs.add(tmp_path / "store", put({f"{'ab'[n // 2]}/{n}": dicom(n) for n in range(4)}))
    assert read_patient_ids(added.dataset).ids == ["p0", "p0", "p1", "p1"]

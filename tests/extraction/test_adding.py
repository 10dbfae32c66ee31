import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from featurestore.adding.add import add
from featurestore.errors import DataError, UsageError
from featurestore.requests import AddRequest
from featurestore.storage.store import Store

TABLE = """file,dx,who,view,notes
a/0-000.png,x,Smith,PA,secret
a/0-001.png,y,Smith,AP,secret
b/0-000.png,y,Jones,PA,
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def images(tmp_path, make_images):
    return make_images(tmp_path / "study" / "images", count=2)


@pytest.fixture
def first(store, images):
    """A dataset that was added with a table."""
    (images.parent / "t.csv").write_text(TABLE)
    request = AddRequest(images, labels=images.parent / "t.csv", group_column="who", keep_column="view")
    return add(store, request).dataset


def rows(dataset):
    return {name: values.tolist() for name, values in dataset.columns.items()}


def test_adding_again_remembers_the_options_and_makes_no_version(store, images, first):
    again = add(store, AddRequest(images))
    assert not again.is_new_version
    assert store.datasets.versions("study-images") == [first.version]
    assert rows(again.dataset) == rows(first)
    assert first["label"].tolist() == ["x", "y", "y", ""]


def test_a_new_version_says_what_changed(store, images, first, make_images):
    make_images(images, classes="c", count=1, seed=1)
    (images / "b/0-001.png").rename(images / "b/moved.png")
    (images / "b/0-000.png").unlink()
    with (images / "a/0-001.png").open("ab") as file:
        file.write(b"more")
    (images.parent / "t.csv").write_text(TABLE.replace(",x,", ",z,"))
    added = add(store, AddRequest(images))
    added.changes.pop("new group", None)
    assert added.changes == {
        "added": ["c/1-000.png"],
        "moved": ["b/moved.png"],
        "removed": ["b/0-000.png"],
        "edited": ["a/0-001.png"],
        "new label": ["a/0-000.png"],
    }
    assert store.datasets.load(None).parents == (first.version,)


def test_no_patient_id_or_unnamed_column_reaches_the_store(store, first):
    stored = store.datasets.load(None)
    assert not any(word in str((rows(stored), stored.options)) for word in ("Smith", "Jones", "secret"))
    assert stored["group"].tolist() == [min(stored["hash"][:2])] * 2 + [stored["hash"][2], ""]


@pytest.mark.parametrize("moved", ["study", "study/images"])
def test_the_table_is_found_after_a_move_with_or_without_it(moved, store, first, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / moved).rename(tmp_path / "far" / "new")
    images = tmp_path / "far" / "new" / ("images" if moved == "study" else "")
    added = add(store, AddRequest(images, dataset=first.name))
    assert added.notes[0].startswith("t.csv: path from")
    assert (store.datasets.load(None).version, store.datasets.load(None).root) == (first.version, str(images))


def test_a_lost_table_drops_no_label_and_is_asked_for_once_images_are_new(store, images, first, make_images):
    (images.parent / "t.csv").rename(images.parent / "u.csv")
    assert add(store, AddRequest(images)).dataset.version == first.version
    make_images(images, classes="c", count=1, seed=1)
    with pytest.raises(DataError, match=r"to label c/1-000\.png.*--labels"):
        add(store, AddRequest(images))
    found = add(store, AddRequest(images, labels=images.parent / "u.csv")).dataset
    assert rows(found.take(slice(4))) == rows(first)


def test_an_empty_option_forgets_the_table_for_good(fstore, store, images, first):
    fstore("add", images, "--labels", "")
    dataset = add(store, AddRequest(images)).dataset
    assert dataset["label"].tolist() == ["a", "a", "b", "b"]
    assert "view" not in dataset.columns


def test_an_unrelated_folder_of_the_same_name_is_refused_unless_named(store, first, tmp_path, make_images):
    other = make_images(tmp_path / "other" / "study" / "images", count=1, seed=5)
    with pytest.raises(UsageError, match=r"shares no image.*--dataset"):
        add(store, AddRequest(other))
    assert add(store, AddRequest(other, dataset=first.name, labels="")).dataset.parents == (first.version,)


def test_adding_settles_two_heads_once_their_options_agree(store, images, first):
    rival = store.datasets.save(replace(first.take(slice(2)), options={**first.options, "group_column": "view"}))
    with pytest.raises(UsageError, match="different --group-column"):
        add(store, AddRequest(images))
    add(store, AddRequest(images, group_column="who"))
    assert set(store.datasets.load(None).parents) == {first.version, rival.version}


def test_repeated_tables_are_all_read_and_remembered_and_one_is_remembered_as_a_text(fstore, store, images, first):
    assert first.options["labels"] == "../t.csv"
    (images.parent / "u,v.csv").write_text("file,dx,who,view\nb/0-001.png,x|y,Lee,PA")
    done = fstore("add", images, "--labels", images.parent / "t.csv", "--labels", images.parent / "u,v.csv")
    assert "several findings on 1 image" in " ".join(done.stdout.split())
    assert add(store, AddRequest(images)).dataset["label"].tolist() == ["x", "y", "y", "x|y"]


def test_columns_without_a_table_are_a_wrong_call(store, images):
    with pytest.raises(UsageError, match="--labels TABLE"):
        add(store, AddRequest(images, label_column="dx"))


def test_a_store_inside_the_folder_is_not_scanned(images):
    add(Store(images / "store"), AddRequest(images))
    assert add(Store(images / "store"), AddRequest(images)).left_out == {"a feature store": ["store/"]}


def test_the_command_prints_classes_by_split_and_all_that_is_amiss(fstore, tmp_path, make_images):
    root = tmp_path / "xrays"
    make_images(root / "train", count=3), make_images(root / "test", count=1, seed=1)
    shutil.copy(root / "train/a/0-000.png", root / "train/a/copy.png")
    (root / "train/b/empty.png").touch(), (root / "README").write_text("words")
    lines = [" ".join(line.split()) for line in fstore("add", root).stdout.splitlines()]
    assert lines[0].startswith("xrays: 10 images, 1 of them an exact copy.")
    assert {"class train test images", "a 4 1 5", "not an image 1 README", "empty 1 train/b/empty.png"} < set(lines)

    result = json.loads(fstore("add", root, "--json").stdout)
    assert (result["files"], result["images"], result["new_version"]) == (10, 9, False)
    assert result["damaged"] == [{"path": "train/b/empty.png", "reason": "empty"}]


def test_a_notebook_shows_labels_as_text(store, tmp_path, make_images):
    page = add(store, AddRequest(make_images(tmp_path / "x", classes=["<b>", "c"], count=1)))._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_adding_loads_no_heavy_library(store, images, first):
    script = (
        "import sys; from featurestore.adding.add import *;"
        "add(Store(sys.argv[1]), AddRequest(sys.argv[2], dataset='new', labels=sys.argv[3]));"
        "print({'pandas', 'PIL', 'pydicom', 'dask', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, store.location, images, images.parent / "t.csv"]
    assert subprocess.check_output(command, text=True).strip() == "set()"


def test_cohens_table_gives_112_images_of_62_patients(store, shared_data):
    options = {"label_column": "finding", "group_column": "patientid", "keep_column": "view"}
    request = AddRequest(shared_data / "cohen/images", labels=shared_data / "cohen/metadata.csv", **options)
    result = add(store, request).to_json()
    assert (result["dataset"], result["files"], result["groups"]) == ("cohen-images", 112, 62)
    assert result["unlabelled"] == 0

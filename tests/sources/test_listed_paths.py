"""Images that a table, a DataFrame or a list names."""

import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import featurestore as fs
from featurestore.datasets.patient_ids import read_patient_ids
from featurestore.errors import DataError, UsageError


@pytest.fixture
def root(in_folder, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(in_folder(pictures))


@pytest.fixture
def frame(root):
    files = sorted(root.glob("*/*"))[::2]
    return pd.DataFrame({"path": files, "label": ["x", "y"] * 5, "patient": [n // 2 for n in range(10)], "age": 7.0})


def write(file, text):
    Path(file).write_text(text)
    return file


@pytest.mark.parametrize(
    "form", [list, iter, pd.Series, lambda files: [f"disk/xrays/{f.parent.name}/{f.name}" for f in files]]
)
def test_a_list_of_a_folders_files_is_that_folders_version(root, form):
    whole, listed = fs.add("one", root).dataset, fs.add("two", form(sorted(root.glob("*/*"), reverse=True))).dataset
    assert (listed.name, listed.version) == (whole.name, whole.version)


def test_the_neighbours_of_listed_files_are_never_taken_for_changes(root, caplog):
    files = sorted(root.glob("*/*"))[::2]
    fs.add("store", files)
    assert fs.extract("store", "hog@32").images == 10
    assert "changed" not in caplog.text
    files[0].write_bytes(files[1].read_bytes())
    with pytest.raises(DataError, match="1 edited"):
        fs.extract("store", "hog@32")


def test_listed_files_that_are_missing_are_reported(root, caplog):
    os.mkfifo(root / "pipe.png")
    files = [*root.glob("*/*"), root / "a" / "gone.png", root / "pipe.png", root / "b"]
    assert fs.add("store", files).left_out == {"no such file": ["a/gone.png", "b", "pipe.png"]}
    fs.extract("store", "hog@32")
    assert len(fs.predict("store", fs.evaluate("store", "hog", cv=2), files).rows) == 20
    assert "Left out 3 files (no such file): a/gone.png" in caplog.text


@pytest.mark.parametrize("form", ["frame", "indexed", "arrow", "csv", "xlsx", "parquet"])
def test_a_tables_other_columns_are_its_label_table(frame, form):
    texts = frame.astype({"path": str})
    images = {"frame": frame, "indexed": frame.set_index("path"), "arrow": pa.table(texts)}.get(form, f"t.{form}")
    if isinstance(images, str):
        getattr(texts, f"to_{form.replace('xlsx', 'excel')}")(images)
    dataset = fs.add("store", images, keep_column="age").dataset
    assert dataset["path"].tolist() == [f"{label}/0-{number:03}.png" for label in "ab" for number in range(0, 10, 2)]
    assert dataset["label"].tolist() == ["x", "y"] * 5
    assert (len(set(dataset["group"])), set(map(float, dataset["age"]))) == (5, {7})
    assert not fs.add("store", images).is_new_version


@pytest.mark.parametrize("stray", ["Total", "```", "zzz/gone.png", "/gone.png"])
def test_a_stray_cell_changes_no_other_path(root, frame, stray):
    clean = fs.add("store", frame).dataset
    added = fs.add("store", pd.concat([frame, pd.DataFrame({"path": [stray]})]).convert_dtypes())
    assert (added.dataset.root, added.dataset["path"].tolist()) == (clean.root, clean["path"].tolist())
    assert [Path(path).name for path in added.left_out["no such file"]] == [Path(stray).name]


def test_missing_values_are_no_labels(frame):
    frame["label"] = pd.array([1, None] * 5, "Int64")
    frame.loc[9, "path"] = None
    added = fs.add("store", frame)
    assert added.dataset["label"].tolist() == ["1", ""] * 4 + ["1"]
    assert "1 row with no image: blank (row 9)." in added.notes


@pytest.mark.parametrize("start", ["", "./", "xrays/"])
@pytest.mark.parametrize("slash", "/\\")
def test_paths_start_at_the_table_or_with_its_folders_name(root, start, slash):
    text = f"Path;dx;patient\n{start}a/0-000.png;x;p\n{start}b/0-000.png;y;q\n".replace("/", slash)
    dataset = fs.add("store", write(root / "cohort.csv", text)).dataset
    assert (dataset.name, dataset["label"].tolist()) == ("cohort", ["x", "y"])
    assert read_patient_ids(dataset).ids == ["p", "q"]


def test_paths_alone_leave_the_labels_to_the_folders(root):
    (root / "a" / "0-000.png").rename(root / "a" / "my scan.png")
    table = write("list.txt", "disk/xrays/a/my scan.png\ndisk/xrays/b/0-000.png\n")
    assert fs.add("store", table).dataset["label"].tolist() == ["a", "b"]


def test_the_row_of_a_missing_file_labels_no_namesake(root):
    table = write(root / "t.csv", "path,label\na/0-000.png,x\nb/0-001.png,y\n0-001.png,z\na/0-000.jpg,z\n")
    assert fs.add("store", table).dataset["label"].tolist() == ["x", "y"]


def test_two_columns_of_files_need_a_choice_which_is_remembered(root):
    table = write(root / "t.csv", "left,right,label\na/0-000.png,b/0-000.png,x\na/0-001.png,b/0-001.png,y\n")
    with pytest.raises(UsageError, match="--path-column with one of: left, right"):
        fs.add("store", table)
    assert fs.add("store", table, path_column="right").dataset.root == str(root / "b")
    assert not fs.add("store", table).is_new_version


def test_a_new_table_replaces_the_old_and_further_tables_are_kept(root):
    sites = write("sites.csv", "file,site\na/0-000.png,north\nb/0-000.png,south\n")
    first = write(root / "v1.csv", "path,label\na/0-000.png,x\nb/0-000.png,y\n")
    fs.add("store", first, dataset="d", labels=sites, keep_column="site")
    dataset = fs.add("store", write(root / "v2.csv", first.read_text().replace(",y", ",z")), dataset="d").dataset
    assert (dataset["label"].tolist(), dataset["site"].tolist()) == (["x", "z"], ["north", "south"])


def test_a_dataframes_labels_are_not_dropped_unasked(root, frame):
    fs.add("store", frame)
    assert fs.add("store", frame["path"]).dataset["label"].tolist() == ["x", "y"] * 5
    with pytest.raises(DataError, match="label table of 'xrays' is needed"):
        fs.add("store", root)
    assert set(fs.add("store", frame.assign(label="z")).dataset["label"]) == {"z"}


def test_a_table_may_lie_in_the_zip_whose_files_it_names(in_zip, pictures, tmp_path):
    location = in_zip(pictures | {"train.csv": b"path,label\na/0-000.png,x\nb/0-000.png,y\n"})
    assert fs.extract(tmp_path / "store", "hog@32", images=f"{location}/train.csv").dataset == "xrays-train"
    assert fs.extract(tmp_path / "store", "pixels@4").features[0].computed == 2


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "list of images is empty"),
        ([b"1.png"], "by their paths, not as bytes"),
        (7, "by their paths, not as int"),
        (["gone.png"], "no such file: gone.png"),
        (["a\0.png"], "No images were found"),
        (["1.png", "s3://team/1.png"], "not in one bucket"),
        (["s3://one/1.png", "s3://two/1.png"], "not in one bucket"),
        (pd.DataFrame({"path": []}), "has no rows"),
        (pd.DataFrame({"id": [1], "label": ["x"]}), "--path-column with one of: id, label"),
        (pd.DataFrame({"file": ["0-000.png"]}), "fstore add FOLDER --labels TABLE"),
    ],
)
def test_a_list_that_names_no_images_says_why(root, images, message):
    with pytest.raises((DataError, UsageError), match=message):
        fs.add("store", images)

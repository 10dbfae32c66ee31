import os
from pathlib import Path

import pytest
from pydicom import examples

from featurestore.datasets.layout import name_after, read_layout
from featurestore.datasets.scanning import scan, scan_images
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling

LAYOUTS = {
    "flat": {"": ("", "")},
    "flat under images": {"images": ("", "")},
    "one class": {"a": ("a", "")},
    "classes": {"a": ("a", ""), "b": ("b", ""), "": ("", "")},
    "splits": {"Train/a": ("a", "train"), "VALID/b": ("b", "val"), "testing/a": ("a", "test")},
    "splits below classes": {
        "a/train": ("a", "train"),
        "a/validation": ("a", "val"),
        "b/train": ("b", "train"),
    },
    "wrappers and a stray": {"x/y/a": ("a", ""), "x/y/b": ("b", ""), "": ("", "")},
    "unlabelled test": {"x/train/a": ("a", "train"), "x/train/b": ("b", "train"), "x/test": ("", "test")},
    "splits alone": {"x/train": ("", "train"), "x/test/images": ("", "test")},
    "doubled splits": {"train/train/a": ("a", "train"), "seg_test/seg_test/b": ("b", "test")},
    "unpacked twice": {"train/a": ("a", "train"), "test/b": ("b", "test"), "x/train/a": ("a", "train")},
    "beside the splits": {
        "train/a": ("a", "train"),
        "train/b": ("b", "train"),
        "new": ("", ""),
        "x/a": ("a", ""),
    },
    "images below classes": {"a/images": ("a", ""), "b/Images": ("b", "")},
    "patients below classes": {
        "train/a/p1": ("a", "train"),
        "train/b/p2": ("b", "train"),
        "val/a/p3": ("a", "val"),
    },
    "a class called train": {"bus": ("bus", ""), "train": ("train", "")},
    "a class called train in a split": {"test/bus": ("bus", "test"), "test/train": ("train", "test")},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_give_labels_and_splits(layout):
    labels, splits = read_layout([f"{folder}/1.png".lstrip("/") for folder in layout])
    assert list(zip(labels, splits, strict=True)) == list(layout.values())


def test_masks_are_left_out_but_a_class_called_mask_is_not(folder):
    masks = ["COVID/Lung Masks/1.png", "COVID/masks/1.png", "benign/masks/2.png", "benign/2_mask.png"]
    found = scan(folder(*masks, "COVID/images/1.png", "benign/2.png", "mask/with_mask.png"), ())
    assert found.dataset["path"].tolist() == ["COVID/images/1.png", "benign/2.png", "mask/with_mask.png"]
    assert found.left_out == {"masks": masks}


def test_content_decides_what_is_an_image_and_clutter_is_ignored(folder):
    root = folder("a/scan", "a/scan.txt", "a/.hidden.jpg", "__MACOSX/a/1.jpg", "a/Thumbs.db", ".git/1.jpg")
    (root / "README.md").write_text("words")
    found = scan(root, ())
    assert found.dataset["path"].tolist() == ["a/scan", "a/scan.txt"]
    assert found.left_out == {"not an image": ["README.md"]}


def test_damaged_images_keep_their_rows_and_are_named(folder):
    root = folder("good.jpg")
    for name, content in {"cut": b"\xff\xd8\xff\xe0", "empty.PNG": b"", "page.jpg": b"<html>"}.items():
        (root / name).write_bytes(content)
    found = scan(root, ())
    assert len(found.dataset) == 4
    assert sorted(found.damaged.values()) == [["cut"], ["empty.PNG"], ["page.jpg"]]


def test_links_are_followed_and_loops_end(folder, tmp_path):
    root = folder("a/1.jpg", "../elsewhere/2.jpg")
    links = {
        "b": tmp_path / "elsewhere",
        "a/loop": root,
        "a/up": tmp_path,
        "b/back": root,
        "self": root / "self",
    }
    for link, target in (links | {"a/3.jpg": root / "a/1.jpg", "gone.jpg": root / "absent"}).items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "pipe.jpg")
    found = scan(root, ())
    assert found.dataset["path"].tolist() == ["a/1.jpg", "a/3.jpg", "b/2.jpg"]
    assert found.left_out["link to an enclosing folder"] == ["a/loop/", "a/up/", "b/back/"]
    assert sorted(found.left_out["broken link or special file"]) == ["gone.jpg", "pipe.jpg", "self"]


def test_names_in_any_script_and_spelling_give_one_class_each(folder):
    root = folder("train/Pneumonía/1 a.jpg", "train/Pneumonía/2.jpg", "test/pneumoni\u0301a /3.jpg", "test/肺炎/胸.jpg")
    dataset = scan_images(root)
    assert dataset["label"].tolist() == ["Pneumonía", "肺炎", "Pneumonía", "Pneumonía"]
    assert all((root / path).exists() for path in dataset["path"])


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("old", ["a/1.jpg", "a/bold.png"]),
        ("a/", ["b/old/2.jpg"]),
        ("*.PNG", ["a/1.jpg", "b/old/2.jpg"]),
        ("**/old/**", ["a/1.jpg", "a/bold.png"]),
        ("1.jpg,b\\old", ["a/bold.png"]),
    ],
)
def test_exclude_takes_names_folders_and_paths(glob, left, folder):
    assert scan(folder("a/1.jpg", "a/bold.png", "b/old/2.jpg"), glob).dataset["path"].tolist() == left


def test_a_pattern_gives_columns_and_an_unmatched_file_has_none(folder):
    root = folder("p1_sick_PA_Valid.jpg", "p1_well_AP_train.jpg", "p2_well_AP_train.jpg", "x.jpg")
    dataset = scan_images(root, Labelling(pattern=r"(?P<group>p\d)_(?P<label>\w+)_(?P<view>..)_(?P<split>\w+)"))
    hashes = dataset["hash"]
    assert dataset["group"].tolist() == [min(hashes[:2]), min(hashes[:2]), hashes[2], ""]
    assert dataset["label"].tolist() == ["sick", "well", "well", ""]
    assert dataset["view"].tolist() == ["PA", "AP", "AP", ""]
    assert dataset["split"].tolist() == ["val", "train", "train", ""]


@pytest.mark.parametrize(
    ("pattern", "error", "message"),
    [
        ("(", UsageError, "not a regular expression"),
        (r"(\d)", UsageError, "needs a named group"),
        ("(?P<hash>.)", UsageError, "another name"),
        ("(?P<group>z)", DataError, "matches no path.*a/1.jpg"),
        ("(?P<split>a)", DataError, "not train, val or test"),
    ],
)
def test_a_wrong_pattern_is_explained(pattern, error, message, folder):
    with pytest.raises(error, match=message):
        scan_images(folder("a/1.jpg"), Labelling(pattern=pattern))


@pytest.mark.parametrize(
    ("ids", "groups"), [(["7", "7", "007", ""], [1, 1, 2, 0]), (["anon", "anon", "anon", ""], [0, 0, 0, 0])]
)
def test_dicom_patient_ids_make_groups_unless_empty_or_all_alike(ids, groups, tmp_path):
    for number, patient in enumerate(ids):
        file = examples.mr
        file.PatientID, file.InstanceNumber = patient, number
        file.save_as(tmp_path / f"IM{number}")
    dataset = scan_images(tmp_path)
    names = ["", min(dataset["hash"][:2]), dataset["hash"][2]]
    assert dataset["group"].tolist() == [names[group] for group in groups]


def test_one_file_is_a_dataset_of_one_row(folder):
    root = folder("a/1.jpg", "a/2.jpg")
    dataset = scan_images(root / "a" / "2.jpg")
    assert (dataset.root, dataset["path"].tolist(), dataset["label"].tolist()) == (
        str(root / "a"),
        ["2.jpg"],
        [""],
    )


def test_a_place_without_images_says_what_it_holds(tmp_path):
    (tmp_path / "images.zip").write_bytes(b"PK")
    with pytest.raises(DataError, match=r"(?s)No images.*images\.zip"):
        scan_images(tmp_path)
    with pytest.raises(DataError, match="no folder or file"):
        scan_images(tmp_path / "absent")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/d/cohen/images", "cohen-images"),
        ("/d/raikote-640/train", "raikote-640-train"),
        ("/d/covid/train/images", "covid-train-images"),
        ("/d/.Röntgen set@2", "Röntgen-set-2"),
        ("/", "images"),
    ],
)
def test_a_dataset_is_named_after_its_folder(path, name):
    assert name_after(Path(path)) == name


def test_masks_named_like_the_images_beside_their_folder_are_left_out_among_other_folders(folder):
    found = scan(folder("a/1.jpg", "a/masks/1.png", "a/later/2.jpg", "b/3.jpg"), ())
    assert found.left_out == {"masks": ["a/masks/1.png"]}

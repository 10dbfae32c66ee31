import os
import re
import shlex
from pathlib import Path

import pytest
from pydicom import examples

from featurestore.datasets.layout import name_after, read_layout
from featurestore.datasets.scanning import scan, scan_images
from featurestore.errors import DataError, UsageError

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
    "a class called test, of mice": {"control/c1": ("control", ""), "test/t1": ("test", ""), "test/t2": ("test", "")},
    "a class called image": {"image": ("image", ""), "table": ("table", "")},
    "numbered splits": {"train2017/a": ("a", "train"), "train2017/b": ("b", "train"), "validate/a": ("a", "val")},
    "numbered trials": {"test1": ("test1", ""), "test2": ("test2", "")},
    "patients below splits below classes": {"a/train/p1": ("a", "train"), "b/test/p2": ("b", "test")},
    "a split beside a holdout": {"train/a": ("a", "train"), "train/b": ("b", "train"), "holdout/a": ("a", "")},
    "a split beside named tests": {
        f"{folder}/{kind}": (kind, split)
        for folder, split in {"Training": "train", "PublicTest": "", "train_aug": ""}.items()
        for kind in "ab"
    },
    "img beside another folder": {f"{kind}/{folder}": (kind, "") for kind in "ab" for folder in ("img", "overlay")},
    "people as classes": {"person1": ("person1", ""), "person2": ("person2", "")},
    "conditions below classes": {f"{digit}/{time}": (digit, "") for digit in "012" for time in ("day", "night")},
    "patients in each class": {f"{kind}/{number}": (kind, "") for kind in "ab" for number in "123"},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_give_labels_and_splits(layout):
    read = read_layout([f"{folder}/1.png".lstrip("/") for folder in layout])
    assert list(zip(read.labels, read.splits, strict=True)) == list(layout.values())
    assert not read.rival_depths


def test_masks_are_left_out_but_a_class_called_mask_is_not(folder):
    masks = ["COVID/Lung Masks/1.png", "COVID/masks/1.png", "benign/masks/2.png", "benign/2_mask.png"]
    found = scan(folder(*masks, "COVID/images/1.png", "benign/2.png", "mask/with_mask.png"), ())
    assert found.dataset["path"].tolist() == ["COVID/images/1.png", "benign/2.png", "mask/with_mask.png"]
    assert found.left_out == {"masks": sorted(masks)}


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


def test_names_in_any_script_and_spelling_give_one_class_each(folder, described):
    root = folder("train/Pneumonía/1 a.jpg", "train/Pneumonía/2.jpg", "test/pneumoni\u0301a /3.jpg", "test/肺炎/胸.jpg")
    dataset = described(root)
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


def test_a_pattern_gives_columns_and_an_unmatched_file_has_none(folder, described):
    root = folder("p1_sick_PA_Valid.jpg", "p1_well_AP_train.jpg", "p2_well_AP_train.jpg", "x.jpg")
    dataset = described(root, pattern=r"(?P<group>p\d)_(?P<label>\w+)_(?P<view>..)_(?P<split>\w+)")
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
def test_a_wrong_pattern_is_explained(pattern, error, message, folder, described):
    with pytest.raises(error, match=message):
        described(folder("a/1.jpg"), pattern=pattern)


@pytest.mark.parametrize(
    ("ids", "groups"), [(["7", "7", "007", ""], [1, 1, 2, 0]), (["anon", "anon", "anon", ""], [0, 0, 0, 0])]
)
def test_dicom_patient_ids_make_groups_unless_empty_or_all_alike(ids, groups, tmp_path, described):
    for number, patient in enumerate(ids):
        file = examples.mr
        file.PatientID, file.InstanceNumber = patient, number
        file.save_as(tmp_path / f"IM{number}")
    dataset = described(tmp_path)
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


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["train/good/0.png", "test/dent/0.png"], ["ground_truth/dent/0_mask.png"]),
        (["a/a1.jpg"], ["a/a1_segmentation.png", "a/a1_superpixels.png"]),
        (["CXR_png/X_0.png"], ["ManualMask/leftMask/X_0.png", "ManualMask/rightMask/X_0.png"]),
        (["Training_Input/I_0.jpg"], ["Training_GroundTruth/I_0_Segmentation.png"]),
        (["JPEGImages/0.jpg"], ["SegmentationClass/0.png"]),
        (["a/p.png", "b/q.png"], ["masks/p.png", "masks/q.png"]),
        (["mask/1.png", "no_mask/1.png"], []),
        (["gloves/1.png", "gowns/1.png", "masks/1.png"], []),
        (["bare/1.png", "worn/1_mask.png"], []),
        (["bus/1.png", "gt/1.png", "train/1.png"], []),
        (["cloth_masks/1.png", "n95_masks/1.png", "none/1.png"], []),
        (["civic/img_1.png", "mustang_gt/img_1.png"], []),
        (["no_label/1.png", "test/a/1.png", "train/a/1.png"], []),
        (["frames/1.png"], ["masks/1.png"]),
    ],
)
def test_masks_are_told_from_classes_by_the_images_that_they_belong_to(images, masks, folder):
    assert scan(folder(*images, *masks), ()).left_out.get("masks", []) == masks


@pytest.mark.parametrize(
    ("paths", "readings"),
    [
        (
            [f"{kind}/{time}/x1.png" for kind in ("bus", "car", "train") for time in ("day", "night")],
            [
                {("bus", ""), ("car", ""), ("train", "")},
                {("day", ""), ("night", ""), ("day", "train"), ("night", "train")},
            ],
        ),
        (
            [f"all/{patient}/{kind}/x1.png" for patient in (91, 92) for kind in (0, 1)],
            [{("91", ""), ("92", "")}, {("0", ""), ("1", "")}],
        ),
        (
            [f"{person}/{sign}/x1.png" for person in ("00", "01") for sign in ("1_palm", "2_fist", "3_ok")],
            [{("00", ""), ("01", "")}, {("1_palm", ""), ("2_fist", ""), ("3_ok", "")}],
        ),
        (["patient1/x1.png", "patient2/x1.png"], [{("patient1", ""), ("patient2", "")}]),
        (
            [f"{site}/{kind}/x1.png" for site in ("north", "south") for kind in ("cat", "dog")],
            [{("north", ""), ("south", "")}, {("cat", ""), ("dog", "")}],
        ),
        (
            [f"{kind}/x1.png" for kind in ("bus", "car", "test", "train")],
            [{("bus", ""), ("car", ""), ("test", ""), ("train", "")}],
        ),
        (
            ["train/cat.1.jpg", "train/cat.2.jpg", "train/dog.1.jpg", "train/dog.2.jpg", "test1/1.jpg"],
            [{("cat", "train"), ("dog", "train"), ("", "test")}],
        ),
    ],
)
@pytest.mark.parametrize("pattern", [None, r"(?P<shot>\d)\.\w+$"])
def test_two_readings_are_a_question_whose_every_answer_works(paths, readings, pattern, folder, described):
    root = folder(*paths)
    with pytest.raises(UsageError) as asked:
        described(root, pattern=pattern)
    answers = [shlex.split(line)[1] for line in re.findall("--pattern .*", str(asked.value))]
    *labelled, unlabelled = (described(root, pattern=answer) for answer in answers)
    assert [set(zip(each["label"], each["split"], strict=True)) for each in labelled] == readings
    assert not any(unlabelled["label"])
    assert not pattern or all(all(each["shot"]) for each in labelled)
    assert len(scan_images(root)) == len(paths)


def test_the_names_that_cameras_give_are_no_classes(folder, described):
    root = folder(*(f"train/{camera}_{number}.jpg" for camera in ("IMG", "DSC") for number in (1, 2)))
    assert described(root)["label"].tolist() == [""] * 4


def test_classes_that_differ_in_case_stay_apart_where_both_are_folders(folder, described):
    root = folder("test/b/1.png", "train/A/1.png", "train/B/1.png", "train/a/1.png")
    assert described(root)["label"].tolist() == ["B", "A", "B", "a"]
    assert described(root, spellings="merge")["label"].tolist() == ["B", "A", "B", "A"]
    assert described(root, spellings="keep")["label"].tolist() == ["b", "A", "B", "a"]

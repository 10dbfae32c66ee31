import shutil
from dataclasses import replace

import pytest
from pydicom import examples

import featurestore as fs
from featurestore.datasets.patient_folders import folder_patients
from featurestore.datasets.patient_ids import PatientIds, read_patient_ids

PEOPLE = ["ann", "bob", "cat", "dan", "eve"]
FOLDERS = {
    "slides below classes": {"a/S1": "a s1", "a/S2": "a s2", "b/S3": "b s3"},
    "patients above classes": {"1/0": "0 1", "1/1": "1 1", "2/0": "0 2", "2/1": "1 2"},
    "one name is one patient": {"a/1": "a 1", "a/2": "a 2", "b/1": "b 1", "b/2": "b 2"},
    "studies of patients": {"train/p1/s1": "x p1", "train/p2/s1": "x p2", "val/p3/s1": "y p3", "val/p3/s2": "y p3"},
    "a patient named as a class": {"0": "0 0", "1": "0 1", "2": "1 2", "3": "1 3"},
    "among other levels": {"v1/a/cyst/A-1/40X": "a a-1", "v1/a/cyst/A-1/100X": "a a-1", "v1/a/wart/B-2/40X": "a b-2"},
    "unpacked twice": {"91/0": "0 91", "92/0": "0 92", "idx5/91/0": "0 91", "idx5/92/0": "0 92"},
    "years above patients": {
        "a/2019/patient1": "a patient1",
        "a/2020/patient1": "a patient1",
        "a/2020/patient2": "a patient2",
    },
    "loose images": {"a/p1": "a p1", "a/p2": "a p2", "b": "b "},
    "people": {f"a/{name}": f"a {name}" for name in PEOPLE},
    "times of day": {"a/day": "a ", "a/night": "a ", "b/day": "b ", "b/night": "b "},
    "many views": {f"a/{side}": "a " for side in ("front", "back", "left", "right", "top")},
    "magnifications": {"a/40X": "a ", "a/100X": "a "},
    "packaging": {"set_part_1": "a ", "set_part_2": "a ", "images_001/images": "a ", "train/images": "a "},
    "other names for the classes": {"n01": "a ", "n02": "b "},
    "kinds of a class": {"dog/beagle": "dog ", "dog/pug": "dog ", "cat/manx": "cat "},
}


@pytest.mark.parametrize("layout", FOLDERS.values(), ids=FOLDERS)
def test_folders_that_part_a_class_are_patients_unless_plainly_something_else(layout):
    rows = [(f"{folder}/{number}.png", *told.split(" ")) for folder, told in layout.items() for number in (1, 2)]
    paths, labels, patients = zip(*rows, strict=True)
    assert folder_patients(paths, labels) == list(patients)


def test_class_folders_whose_labels_a_table_corrects_are_no_patients():
    paths = [f"{folder}/{number}.png" for folder in ("n01", "n02") for number in range(3)]
    assert folder_patients(paths, list("aabbba")) == [""] * 6


def test_a_folder_for_each_image_is_no_patient():
    assert folder_patients(["a/1/x.png", "a/2/x.png"], ["a", "a"]) == ["", ""]


def test_folder_patients_are_announced_and_undone_for_good(fstore, folder, tmp_path):
    root = folder(*(f"{'ab'[slide % 2]}/S{slide}/{tile}.jpg" for slide in range(4) for tile in range(2)))
    printed = " ".join(fstore("add", root).stdout.split())
    assert "of 4 patients" in printed
    assert (
        "too few for 5 folds in: a (2), b (2). If other folders are the patients, name them with --pattern." in printed
    )
    fstore("add", root, "--group-column", "")
    assert "patients" not in fstore("add", root).stdout


def test_a_tile_that_all_slides_share_joins_none_of_them(folder, tmp_path):
    root = folder(*(f"a/S{slide}/1.jpg" for slide in range(20)), "a/S0/blank.jpg", "b/1.jpg")
    for slide in range(1, 20):
        shutil.copy(root / "a/S0/blank.jpg", root / f"a/S{slide}")
    assert fs.add(tmp_path / "store", root).to_json()["groups"] == 20


@pytest.fixture
def added(folder, tmp_path):
    root = folder("a/P1/1.jpg", "a/P1/2.jpg", "a/P2/3.jpg", "b/4.jpg")
    (tmp_path / "t.csv").write_text("file,label,who\n1.jpg,x,Ann\n2.jpg,x,ann\n3.jpg,y,Bob\n")
    return lambda **options: fs.add(tmp_path / "store", root, **options).dataset


def test_ids_are_read_again_from_the_stored_paths_alone(added):
    assert read_patient_ids(replace(added(), root="gone")) == PatientIds(["p1", "p1", "p2", ""], "folders")
    dataset = replace(added(pattern=r"P(?P<group>\d)"), root="gone")
    assert read_patient_ids(dataset) == PatientIds(["1", "1", "2", ""], "pattern")


def test_ids_are_read_from_the_table_while_it_agrees_or_from_a_kept_column(added, tmp_path):
    table = tmp_path / "t.csv"
    dataset, kept = added(labels=table, group_column="who"), added(keep_column="who")
    assert read_patient_ids(dataset) == PatientIds(["ann", "ann", "bob", ""], "table")
    for old, new in ("Bob", "Ann"), ("2.jpg,x,ann", "2.jpg,x,Cy"):
        table.write_text(table.read_text().replace(old, new))
        assert read_patient_ids(dataset) is None
    table.unlink()
    assert read_patient_ids(dataset) is None
    assert read_patient_ids(kept) == PatientIds(["ann", "ann", "bob", ""], "kept column")


def test_ids_are_read_from_dicom_tags_while_the_files_are_there(tmp_path):
    (root := tmp_path / "scans").mkdir()
    for number, patient in enumerate(["Ann", "Ann", "Bob", ""]):
        file = examples.mr
        file.PatientID, file.InstanceNumber = patient, number
        file.save_as(root / f"IM{number}")
    dataset = fs.add(tmp_path / "store", root).dataset
    assert read_patient_ids(dataset) == PatientIds(["ann", "ann", "bob", ""], "DICOM tags")
    shutil.rmtree(root)
    assert read_patient_ids(dataset) is None


@pytest.mark.parametrize("occasion", ["visit{}", "2020-01-0{}"])
def test_people_above_their_visits_are_the_patients(occasion):
    people = ["ann", "bob", "cy", "dee", "eve", "fay"]
    paths = [f"{label}/{label}{name}/{occasion.format(n)}/1.png" for label in "xy" for name in people for n in (1, 2)]
    assert folder_patients(paths, [path[0] for path in paths]) == [path.split("/")[1] for path in paths]

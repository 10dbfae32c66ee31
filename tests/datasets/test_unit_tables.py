import openpyxl
import pytest
from pydicom import examples

import featurestore as fs
from featurestore.datasets.patient_ids import PatientIds, read_patient_ids
from featurestore.errors import DataError, UsageError

NESTED = "007/1.jpg", "007/2.jpg", "012/1.jpg", "012/7.jpg", "030/1.jpg"
FLAT = "1.jpg", "2.jpg", "3.jpg", "4.jpg"
BY_FOLDER = r"^(?P<group>[^/]+)/"
PATIENTS = "Patient,diagnosis,age\n7,sick,61\n12.0,well,2\n99,well,70"


@pytest.fixture
def add(folder, tmp_path):
    """What `add` makes of some files and tables."""

    def run(paths, *tables, **options):
        files = [tmp_path / f"t{number}.csv" for number in range(len(tables))]
        for file, text in zip(files, tables, strict=True):
            file.write_text(text)
        return fs.add(tmp_path / "store", folder(*paths), **{"labels": files} | options)

    return run


def labels(added):
    return added.dataset["label"].tolist()


def patients(added):
    groups = added.dataset["group"].tolist()
    return [groups.index(group) if group else None for group in groups]


@pytest.mark.parametrize(
    ("options", "origin"),
    [({"pattern": BY_FOLDER, "group_column": "Patient"}, "--pattern"), ({}, "folders")],
)
def test_a_row_speaks_for_all_images_of_its_patient_and_the_rest_are_counted(options, origin, add):
    added = add(NESTED, PATIENTS, keep_column="age", **options)
    assert labels(added) == ["sick", "sick", "well", "well", ""]
    assert added.dataset["age"].tolist() == ["61", "61", "2", "2", ""]
    assert patients(added) == [0, 0, 2, 2, 4]
    assert added.notes == [
        f"t0.csv has a row for each patient, as given by {origin}: "
        "patient from 'Patient', age from 'age', label from 'diagnosis'.",
        "1 row with no image: 99 (row 4).",
        "1 patient with no row: 030.",
        "1 image with no row: 030/1.jpg.",
    ]
    assert read_patient_ids(added.dataset).ids == ["007", "007", "012", "012", "030"]


def test_adding_again_needs_no_options_and_labels_a_new_image(add):
    add(NESTED, PATIENTS.replace("Patient", "who"), group_column="who", pattern=BY_FOLDER)
    assert not add([]).is_new_version
    assert labels(add(["099/1.jpg"])) == ["sick", "sick", "well", "well", "", "well"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("names", ["path", "id"])
def test_a_table_of_images_says_whose_they_are_though_patients_and_ages_fit_the_files(names, order, add):
    suffix = ".jpg" * (names == "path")
    slices = f"{names},patient_id,bleed\n" + f"1{suffix},2,0\n2{suffix},2,1\n3{suffix},1,0\n4{suffix},1,0"
    tables = [slices, "PatientNumber,diagnosis,age\n1,well,2\n2,sick,3"][::order]
    added = add(FLAT, *tables, group_column="PatientNumber", keep_column="bleed")
    assert (labels(added), patients(added)) == (["sick", "sick", "well", "well"], [0, 0, 2, 2])
    assert added.dataset["bleed"].tolist() == ["0", "1", "0", "0"]
    added = add([], label_column="bleed", keep_column="age")
    assert (labels(added), added.dataset["age"].tolist()) == (["0", "1", "0", "0"], ["3", "3", "2", "2"])
    assert read_patient_ids(added.dataset) == PatientIds(["2", "2", "1", "1"], "table")


def test_a_table_of_few_patients_asks_nothing_of_the_table_of_images(add):
    slices = "file,patient,label\n1.jpg,a,x\n2.jpg,b,y\n3.jpg,c,x\n4.jpg,d,y"
    added = add(FLAT, slices, "patient,age\nB,50", keep_column="age")
    assert (labels(added), added.dataset["age"].tolist()) == (["x", "y", "x", "y"], ["", "50", "", ""])


def test_dicom_tags_say_whose_the_images_are_and_no_id_is_stored(add, tmp_path):
    (tmp_path / "xrays").mkdir()
    for number, patient in enumerate(["MRN-0042", "MRN-0042", "MRN-0077"]):
        file = examples.mr
        file.PatientID, file.InstanceNumber = patient, number
        file.save_as(tmp_path / f"xrays/IM{number}")
    added = add([], "who,label\nmrn-42,x\nmrn-77,y", group_column="who")
    assert (labels(added), patients(added)) == (["x", "x", "y"], [0, 0, 2])
    stored = [added.dataset.options, *(values.tolist() for values in added.dataset.columns.values())]
    assert "mrn" not in repr(stored).lower()
    assert read_patient_ids(added.dataset).ids == ["mrn-0042", "mrn-0042", "mrn-0077"]


def test_slides_join_on_their_own_group_and_lead_on_to_patients(add):
    slides = "Slide ID,patient,grade\nS1,Ann,2\nS2,Ann,3\nS3,Bob,2"
    paths = "s1_a.jpg", "s1_b.jpg", "s2_a.jpg", "s3_a.jpg", "s4_a.jpg"
    added = add(paths, "patient,sex\nann,f\nbob,m", slides, pattern=r"^(?P<slide>s\d)", keep_column="sex")
    assert (labels(added), patients(added)) == (["2", "2", "3", "2", ""], [0, 0, 0, 3, None])
    assert added.dataset["sex"].tolist() == ["f", "f", "f", "m", ""]
    assert "1 slide with no row: s4." in added.notes
    assert read_patient_ids(added.dataset).ids == ["ann", "ann", "ann", "bob", ""]


@pytest.mark.parametrize(
    ("folders", "rows", "expected"),
    [
        (["P007", "p8"], "p7,x\nP08,y", ["x", "y"]),
        (["007", "7"], "7,x\n007,y", ["y", "x"]),
        (["007", "7"], "7.0,x", ["", "x"]),
        (["7", "8"], "007,y\n7,x", ["x", ""]),
        (["A", "a"], "a,x\nA,y", ["y", "x"]),
        (["0", "10"], "000,x\n1,y", ["x", ""]),
    ],
)
def test_zeros_and_case_count_only_where_they_tell_patients_apart(folders, rows, expected, add):
    assert labels(add([f"{name}/x.jpg" for name in folders], f"patient,label\n{rows}", pattern=BY_FOLDER)) == expected


def test_rows_of_one_patient_must_agree_on_what_is_used(add):
    table = PATIENTS + "\n7,Sick,62"
    assert labels(add(NESTED, table))[:2] == ["sick", "sick"]
    with pytest.raises(DataError, match=r"patient 007 is given more than one age: '61' in row 2 .* '62' in row 5"):
        add([], keep_column="age")


def test_patient_folders_are_no_classes_where_the_table_gives_none(add):
    assert labels(add(NESTED, "patient,age\n7,61\n12,2", keep_column="age")) == [""] * 5


def test_a_workbook_gives_the_sheet_of_patients(add, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet()
    for row in ["Patient", "label"], [12, "x"], [30, "y"]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert labels(add(NESTED, labels=tmp_path / "t.xlsx")) == ["", "", "x", "x", "y"]


@pytest.mark.parametrize(
    ("paths", "table", "expected"),
    [
        (["1/a.jpg", "1/b.jpg", "2/c.jpg"], "name,patient,label\na,1,x\nc,2,y", ["x", "", "y"]),
        (["1/5.jpg", "1/6.jpg", "2/7.jpg"], "id,patient,label\n5,1,x\n7,2,y", ["x", "", "y"]),
        (["1/5.jpg", "1/6.jpg", "2/7.jpg"], "id,patient,label\n5,2,x\n6,2,x\n7,1,y", ["x", "x", "y"]),
        (["test/1.jpg", "train/1.jpg"], "id,patient,label,split\n1,a,x,train\n1,b,y,test", ["y", "x"]),
        (["P1.jpg", "P2.jpg", "P3.jpg"], "patient,label\nP1,x\nP2,y", ["x", "y", ""]),
        (["1.jpg", "2.jpg"], "patient,label\n1,x\n2,y", ["x", "y"]),
    ],
)
def test_a_table_of_images_is_not_taken_for_one_of_patients(paths, table, expected, add):
    assert labels(add(paths, table)) == expected


@pytest.mark.parametrize("paths", [FLAT, ("0/1.jpg", "0/2.jpg", "1/3.jpg", "1/4.jpg")])
def test_patient_numbers_label_numbered_files_only_when_asked_to(paths, add):
    with pytest.raises(UsageError, match=r"(?s)--path-column patient.*--pattern"):
        add(paths, "patient,label\n1,x\n2,y\n3,x")
    assert labels(add([], "patient,label\n1,x\n2,y\n3,x", path_column="patient")) == ["x", "y", "x", ""]


def test_ages_do_not_name_files_where_nothing_says_whose_the_images_are(add):
    with pytest.raises(UsageError, match="If 'age' names files"):
        add(FLAT, "patient,age,label\nAnn,3,x\nBob,4,y")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("patient,label\nA7,x\nA12,y", "ids in 'patient': A7, A12. By --pattern, the images are of 007, 012, 030"),
        ("scan,patient,label\nother.jpg,12,x", "Nothing in t0.csv names an image of the folder"),
    ],
)
def test_a_table_that_fits_nothing_is_refused(table, message, add):
    with pytest.raises(DataError, match=message):
        add(NESTED, table, pattern=BY_FOLDER)


@pytest.mark.parametrize("options", [{}, {"group_column": "patient"}])
@pytest.mark.parametrize("pattern", [r"^(?P<group>\d+)/v(?P<visit>\d)", r"/v(?P<visit>\d)"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("11,1,a\n11,2,b\n12,3,c", ["a", "b", "", "", "", "c"]),
        ("11,1,a\n12,1,b", ["a", "", "", "b", "", ""]),
        ("11,1,a\n11,2,b\n12,1,c\n12,2,d", ["a", "b", "", "c", "d", ""]),
    ],
)
def test_a_row_for_one_visit_labels_no_other_patient_and_no_other_visit(rows, expected, pattern, options, add):
    paths = [f"{patient}/v{visit}.jpg" for patient in (11, 12) for visit in (1, 2, 3)]
    assert labels(add(paths, f"patient,visit,label\n{rows}", pattern=pattern, **options)) == expected


def test_the_visits_of_other_patients_label_nothing(add):
    with pytest.raises(DataError, match="fits an image in 'visit' and 'patient' together"):
        add(["11/v1.jpg", "12/v1.jpg"], "patient,visit,label\n13,1,x", pattern=r"^(?P<group>\d+)/v(?P<visit>\d)")


def test_a_batch_that_is_numbered_as_a_patient_takes_no_label_from_the_slides(add):
    slides = "slide,patient,label\ns1,10,x\ns2,11,y\ns3,12,x"
    assert labels(add(["10/s1.jpg", "10/s2.jpg", "10/s3.jpg"], slides, pattern=r"(?P<slide>s\d)")) == ["x", "y", "x"]


@pytest.mark.parametrize("path", ["case_{patient}/{number}/a.jpg", "{number}/knee{patient}L.jpg"])
def test_folders_of_visits_or_grades_are_not_taken_for_the_first_patients(path, add):
    paths = [path.format(patient=patient, number=number) for patient in range(1, 5) for number in (1, 2)]
    with pytest.raises(UsageError, match="may be visits or grades"):
        add(paths, table := "patient,label\n1,x\n2,y\n3,y\n4,x")
    assert set(labels(add([], table, pattern=r"(?:case_|knee)(?P<group>\d)"))) == {"x", "y"}


def test_the_folders_that_are_visits_are_not_patients_too(add):
    pairs = [(visit, patient) for visit in (1, 2, 3) for patient in (1, 2, 3)]
    table = "patient,visit,label\n" + "\n".join(f"{patient},{visit},p{patient}v{visit}" for visit, patient in pairs)
    added = add([f"{visit}/{patient}/a.jpg" for visit, patient in pairs], table, pattern=r"^(?P<visit>\d)/")
    assert labels(added) == [f"p{patient}v{visit}" for visit, patient in pairs]

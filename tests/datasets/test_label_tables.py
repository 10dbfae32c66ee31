import csv
import gzip
import json
import re
import shlex
import shutil
from io import StringIO

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.datasets import sheets
from featurestore.datasets.describing import describe
from featurestore.datasets.file_index import FileIndex
from featurestore.datasets.scanning import scan
from featurestore.errors import DataError, UsageError
from featurestore.requests import Labelling
from featurestore.sources.kinds import file_at

CLEAN = "file,label,patient\na/1.jpg,NA,007\na/2.jpg,None,7\nb/é.jpg,Pneumonía,007\n"
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("í", "i\u0301").encode(),
    "titles": ("Chest study; 2024\nExported by,me,today\n\n" + CLEAN).encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "unnamed last column": CLEAN.replace("\n", ",\n").encode(),
    "stray spaces": CLEAN.replace(",", " ,\u00a0").encode(),
    "letter case": CLEAN.replace("file,label,patient", "File,LABEL,Patient ID").replace("jpg", "JPG").encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "spaces": CLEAN.replace(",", "  ").encode(),
    "spaces, quoted as by R": re.sub("([^,\n]+),?", r'"\1" ', CLEAN).encode(),
    "JSON lines": "\n".join(map(json.dumps, csv.DictReader(StringIO(CLEAN)))).encode(),
    "JSON": json.dumps(list(csv.DictReader(StringIO(CLEAN))), indent=1).encode(),
    "links": CLEAN.replace("é", "%C3%A9").replace("jpg", "jpg?raw=1").encode(),
    "two files joined": (CLEAN + CLEAN).encode(),
    "an absent image first": CLEAN.replace("\n", "\nc/9.jpg,NA,1\n", 1).encode(),
}


@pytest.fixture
def labelled(described, folder, tmp_path):
    """The dataset that a table gives for some files."""

    def read(table, *paths, **options):
        if isinstance(table, str | bytes):
            (tmp_path / "t.csv").write_bytes(table.encode() if isinstance(table, str) else table)
            table = tmp_path / "t.csv"
        return described(folder(*paths), labels=table, **options)

    return read


def workbook(path, *pages, merged=()):
    book = openpyxl.Workbook()
    for rows in pages:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize("table", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(table, labelled):
    dataset = labelled(table, "a/1.jpg", "a/2.jpg", "b/é.jpg")
    first, second, third = dataset["hash"]
    assert dataset["label"].tolist() == ["NA", "None", "Pneumonía"]
    assert dataset["group"].tolist() == [min(first, third), second, min(first, third)]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Infecção", "Não"]),
        ("cp1250", ["Zapalenie płuc", "Prawidłowy"]),
        ("cp1251", ["Пневмония", "Норма"]),
        ("cp1253", ["Πνευμονία", "Φυσιολογικό"]),
        ("cp1254", ["Zatürre", "Sağlıklı"]),
        ("cp1256", ["التهاب رئوي", "طبيعي"]),
        ("gbk", ["病毒性肺炎", "正常"]),
        ("cp932", ["ウイルス性肺炎", "正常"]),
        ("mac-roman", ["Lungenentzündung", "Unauffällig"]),
    ],
)
def test_a_code_page_gives_the_clean_labels_and_is_named_as_a_guess(encoding, labels, folder, tmp_path):
    (tmp_path / "t.csv").write_text("file,label\n1.jpg,{}\n2.jpg,{}\n".format(*labels), encoding)
    found = scan(folder("1.jpg", "2.jpg"), ())
    dataset, notes = describe(found.dataset, found.patients, Labelling(labels=tmp_path / "t.csv"))
    assert dataset["label"].tolist() == labels
    assert "its encoding was guessed" in notes[1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_table_is_read(encoding, tmp_path):
    (tmp_path / "t.csv").write_text("file,label\n" + "1.jpg,ER+PR-\n" * 30_000 + "2.jpg,Pneumonía", encoding)
    (sheet,) = sheets.read_sheets(file_at(tmp_path / "t.csv"), FileIndex(tmp_path, ["1.jpg"]))
    assert sheet.rows[-2:] == [["1.jpg", "ER+PR-"], ["2.jpg", "Pneumonía"]]


@given(
    cells=st.lists(st.text("aZ09é肺я,;|\t\n\"' ", max_size=8).map("x{}".format), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cell_survives_any_delimiter_and_unicode_encoding(tmp_path_factory, cells, delimiter, encoding):
    rows = [["file", "label"], *([f"{number}.png", cell] for number, cell in enumerate(cells))]
    csv.writer(text := StringIO(), delimiter=delimiter).writerows(rows)
    file = tmp_path_factory.getbasetemp() / "any.csv"
    file.write_bytes(text.getvalue().encode(encoding))
    assert sheets.read_sheets(file_at(file), FileIndex(file.parent, ["0.png"]))[0].rows == rows


def test_a_workbook_gives_whole_numbers_merged_cells_and_the_sheet_that_names_images(labelled, tmp_path):
    rows = [["Study"], [], ["id", "class"], [7, 1], ["007", 0], [8, None]]
    book = workbook(tmp_path / "t.xlsx", [["Read me"]], rows, merged=["B5:B6"])
    assert labelled(book, "007.jpg", "7.jpg", "8.jpg")["label"].tolist() == ["0", "1", "0"]
    with pytest.raises(DataError, match=r"Both .*Sheet1.* and .*Sheet2"):
        labelled(workbook(book, rows, rows))


def test_parquet_gives_text_and_no_label_for_a_null(labelled, tmp_path):
    pq.write_table(pa.table({"id": ["007", "7", "8"], "y": [1.0, None, float("nan")]}), tmp_path / "t")
    assert labelled(tmp_path / "t", "007.jpg", "7.jpg", "8.jpg")["label"].tolist() == ["1", "", ""]


@pytest.mark.parametrize(
    "cell",
    [
        "a/1.2.jpg",
        "./a/1.2.jpg",
        "1.2.jpg",
        "1.2",
        "a/1.2",
        "xrays/a/1.2.jpg",
        "C:\\old\\a\\1.2.jpg",
        "1.2.dcm",
        "z/1.2.jpg",
    ],
)
def test_a_row_finds_its_file_by_path_name_or_stem(cell, labelled):
    assert labelled(f"file,label\n{cell},x\n", "a/1.2.jpg", "a/1.jpg")["label"].tolist() == ["x", ""]


@pytest.mark.parametrize(
    ("rows", "paths"),
    [
        ("a/1.jpg,x\nc/2.jpg,y", ["a/1.jpg", "b/2.jpg"]),
        ("xrays/1.jpg,x\nother/1.jpg,y\nother/2.jpg,y", ["1.jpg", "2.jpg"]),
        ("1.jpg,x\n1.png,y", ["1.jpg", "2.jpg"]),
        ("1.jpg,x", ["1.jpg", "a/1.jpg"]),
        ("A.jpg,x", ["A.jpg", "a.jpg"]),
        ("007,x", ["007.jpg", "7.jpg"]),
    ],
)
def test_a_row_never_labels_a_namesake_of_its_file(rows, paths, labelled):
    assert labelled(f"file,label\n{rows}", *paths)["label"].tolist() == ["x", ""]


def test_unjoined_rows_and_images_and_merged_spellings_are_reported(folder, tmp_path):
    (tmp_path / "t.csv").write_text("file,label\n1,No Finding\n2,no  finding.\n3,No Finding\n9,x\n")
    found = scan(folder("1.jpg", "2.jpg", "3.jpg", "4.jpg"), ())
    dataset, notes = describe(found.dataset, found.patients, Labelling(labels=tmp_path / "t.csv"))
    assert dataset["label"].tolist() == ["No Finding"] * 3 + [""]
    assert notes == [
        "t.csv: path from 'file', label from 'label'.",
        "1 row with no image: 9 (row 5).",
        "1 image with no row: 4.jpg.",
        "Spellings of one label are merged, reading 'no finding.' as 'No Finding'.",
    ]


def test_only_named_columns_are_kept(labelled):
    table = "age,file,label,View,Split,notes\n1,2.jpg,x,PA,Testing,secret\n2,1.jpg,y,AP,train,secret\n"
    dataset = labelled(table, "1.jpg", "2.jpg", keep_column="view,split")
    assert list(dataset.columns) == ["hash", "path", "label", "group", "split", "view"]
    assert [dataset[name].tolist() for name in ("view", "split")] == [["AP", "PA"], ["train", "test"]]


def test_a_table_of_patients_alone_leaves_the_labels_to_the_folders(labelled):
    dataset = labelled("file,who,split\n1.jpg,p,test\n2.jpg,P,test\n", "a/1.jpg", "b/2.jpg", group_column="who")
    assert dataset["label"].tolist() == ["a", "b"]
    assert set(dataset["group"]) == {min(dataset["hash"])}


@pytest.mark.parametrize("options", [{"group_column": ""}, {"pattern": r"(?P<group>\d)"}])
def test_patient_ids_are_never_guessed_to_be_labels(options, labelled):
    dataset = labelled("file,patient\n1.jpg,p\n2.jpg,p\n", "a/1.jpg", "b/2.jpg", **options)
    assert dataset["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("table", "options", "error", "message"),
    [
        ("file,label\n1.jpg,x", {}, DataError, "Row 2 .* a/1.jpg, b/1.jpg"),
        ("file,label\n2.jpg,x\n\nb/2.jpg,y", {}, DataError, "'x' in row 2 of t.csv, 'y' in row 4"),
        ("file,label\n2.jpg,Pneumonia, viral\n3.jpg,x", {}, DataError, "Row 2 .* 3 cells"),
        ('file,label\n2.jpg,"x\n3.jpg,y', {}, DataError, "row 2 has a stray quotation"),
        ("2.jpg,x,p\n3.jpg,y,q", {}, UsageError, r"one of: column2 \(x\), column3 \(p\)"),
        ("file,label\n9.jpg,x", {}, DataError, "Nothing in t.csv names an image"),
        ("file,label\n9.jpg,x", {"path_column": "file"}, DataError, "It holds 9.jpg"),
        ("\n", {}, DataError, "is empty"),
        (b"PK\x03\x04broken", {}, DataError, "Cannot read"),
        (bytes(range(256)) * 9, {}, DataError, "not text"),
        (gzip.compress(b"file,label", mtime=0)[:-9], {}, DataError, "Cannot read"),
        ('{"file": "2.jpg"}\n{"file": ', {}, DataError, "line 2 is not JSON"),
        ('{"images": [{"file": "2.jpg"}]}', {}, DataError, "one flat record for each image"),
        ("file label site\n2.jpg  s\n3.jpg x s", {}, DataError, "Row 2 .* 2 cells.* Spaces separate"),
        ("2.jpg A300\n3.jpg Boeing 707", {}, DataError, "Row 2 .* 3 cells.* Spaces separate"),
        ("file,train,test\n2.jpg,1,0\n3.jpg,0,1", {}, UsageError, "several columns that could hold labels"),
        ('{"2.jpg": "x"}', {}, DataError, "one flat record for each image"),
        ("file,a,b\n2.jpg,1,2", {"label_column": "a,b"}, DataError, "row 2 of t.csv has '2' in 'b'"),
        (b"PAR1broken", {}, DataError, "Cannot read"),
        ("file,y,Y\n2.jpg,a,b", {"label_column": "y "}, DataError, "2 columns called"),
        ("file,a,b\n2.jpg,x,y", {}, UsageError, "--label-column with one of: a, b"),
        ("file,Patient Name\n2.jpg,Ann", {}, UsageError, "no column that clearly holds labels"),
        ("file,text\na/1.jpg,x\n2.jpg,y\n3.jpg,z", {}, UsageError, "--label-column '' for none, or with one of: text"),
        ("file,label,class\n2.jpg,x,y", {}, UsageError, "--label-column with one of: label, class"),
        ("left,right,label\n2.jpg,3.jpg,x", {}, UsageError, "--path-column with one of: left, right"),
        ("id,age,label\nA,2,x\nB,50,x\nC,60,x\nD,70,x", {}, UsageError, "no column that clearly names"),
        ("file,label\n2.jpg,x", {"group_column": "who"}, UsageError, "no column 'who'.*file, label"),
        ("file,label\n2.jpg,x", {"keep_column": "path"}, UsageError, "its own column 'path'"),
        ("file,y\n2.jpg,x", {"label_column": "y", "pattern": "(?P<label>.)"}, UsageError, "Both --pattern"),
    ],
)
def test_an_ambiguous_or_broken_table_is_an_error_that_names_the_cause(table, options, error, message, labelled):
    with pytest.raises(error, match=message):
        labelled(table, "a/1.jpg", "b/1.jpg", "b/2.jpg", "b/3.jpg", **options)


def test_a_table_past_the_limit_is_refused(labelled, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(sheets.MAX_BYTES + 1)
    with pytest.raises(DataError, match="limit of 256 MB"):
        labelled(tmp_path / "huge.csv", "1.jpg")


def answer(error):
    """The last option that an error offers, as a keyword."""
    option, value = shlex.split(re.findall(r"--[\w-]+ \S+$", str(error.value))[0])
    return {option[2:].replace("-", "_"): value}


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["0", "1", "0.0", "1.0"], ["0", "1", "0", "1"]),
        (["007", "7", "1.10", "1.1"], ["007", "7", "1.10", "1.1"]),
        (["Dent", "Rust | dent", "Dent|Rust", ""], ["Dent", "Dent|Rust", "Dent|Rust", ""]),
        (["['B', 'A']", '["A"]', "[]", "['A' 'B']"], ["A|B", "A", "(no finding)", "A|B"]),
        (["[0, 1]", "[1, 0]", "0|1", "1|0"], ["[0, 1]", "[1, 0]", "0|1", "1|0"]),
        (["16 0", "0 16", "5", "5 0"], ["0|16", "0|16", "5", "0|5"]),
        (["haze primary", "primary haze", "clear", ""], ["haze|primary", "haze|primary", "clear", ""]),
        (["No Finding", "Viral Pneumonia", "x", ""], ["No Finding", "Viral Pneumonia", "x", ""]),
        (["0 1", "1 0", "0 1", ""], ["0 1", "1 0", "0 1", ""]),
        (["0 1 0", "1 0 0", "0 0 1", ""], ["0 1 0", "1 0 0", "0 0 1", ""]),
        (["|", "l", "b|a", ""], ["|", "l", "a|b", ""]),
        (["['N']", "['D']", "['N']", ""], ["['N']", "['D']", "['N']", ""]),
    ],
)
def test_a_class_has_one_spelling(cells, labels, labelled):
    paths = [f"{name}.jpg" for name in "pqrs"]
    csv.writer(text := StringIO()).writerows([("file", "label"), *zip(paths, cells, strict=True)])
    assert labelled(text.getvalue(), *paths)["label"].tolist() == labels


def test_one_hot_columns_are_classes_and_other_ticks_are_findings_when_asked_for(labelled):
    assert labelled("image,A,B,C\np,1.0,0.0,0\nq,0.0,1.0,0\nTotal,1,1,0", "p.jpg", "q.jpg")["label"].tolist() == [
        "A",
        "B",
    ]
    table = "image,age,B,A\np,50,1,1\nq,60,0,0\nr,70,,"
    with pytest.raises(UsageError) as asked:
        labelled(table, "r.jpg")
    assert labelled(table, **answer(asked))["label"].tolist() == ["A|B", "(no finding)", ""]


def test_a_row_with_an_uncertain_finding_is_unlabelled_and_counted(labelled, folder, tmp_path):
    table = "Path,Sex,Clear,Edema,Effusion\np,Male,1.0,,0.0\nq,Male,,1.0,\nr,Male,,-1.0,1.0"
    with pytest.raises(UsageError, match="ignoring 'Sex', and leave 1 row with an uncertain -1 unlabelled") as asked:
        labelled(table, "p.jpg", "q.jpg", "r.jpg")
    found = scan(folder(), ())
    dataset, notes = describe(found.dataset, found.patients, Labelling(labels=tmp_path / "t.csv", **answer(asked)))
    assert dataset["label"].tolist() == ["Clear", "Edema", ""]
    assert notes[1] == (
        "1 row left unlabelled for an uncertain -1: row 4. To mask only those cells, add again with "
        "--keep-column Clear,Edema,Effusion and evaluate with --target Clear,Edema,Effusion"
    )


def test_minus_one_means_no_where_nothing_else_does(labelled):
    dataset = labelled("file,A,B\np,1,-1\nq,-1,-1\nr,,", "p.jpg", "q.jpg", "r.jpg", label_column="A,B")
    assert dataset["label"].tolist() == ["A", "(no finding)", ""]


def test_a_stray_cell_that_keeps_a_column_from_being_one_hot_is_named(labelled):
    with pytest.raises(UsageError, match=r"row 3 of t\.csv has 'NaN' in 'C'"):
        labelled("image,A,B,C\np,1,0,0\nq,0,1,NaN\nr,0,0,1\ns,0,0,1", "p.jpg", "q.jpg", "r.jpg", "s.jpg")


def test_a_row_counter_is_not_taken_for_the_name(labelled):
    table = "id,image,label\n1,/data/upload/7/0a1b2c3d-2.png,even\n2,/data/upload/7/1a1b2c3d-1.png,odd"
    assert labelled(table, "1.png", "2.png")["label"].tolist() == ["odd", "even"]
    with pytest.raises(UsageError, match="may only count the rows") as asked:
        labelled(table := table.replace("/data/upload/7/", ""))
    assert labelled(table, **answer(asked))["label"].tolist() == ["even", "odd"]
    with pytest.raises(UsageError, match="may just count the rows"):
        labelled(",label\n1,x\n2,y")


def test_a_counter_is_doubted_beside_names_that_hold_other_numbers_only(labelled):
    with pytest.raises(UsageError, match="'scan' holds names that do not fit"):
        labelled("No,scan,label\n1,s2,x\n2,s1,y", "001.png", "002.png")
    assert labelled("No,scan,label\n1,s01.jpg,x\n2,s02.jpg,y")["label"].tolist() == ["x", "y"]


def test_spaces_separate_only_where_nothing_else_names_the_images(labelled):
    paths = "a/x 1.png", "b/y.png", "b/z.png"
    assert labelled("file\n" + "a/x 1.png\n" * 4 + "b/y.png", *paths)["label"].tolist() == ["a", "b", "b"]
    assert labelled("file label\ny.png p|q\nz.png q|r")["label"].tolist() == ["", "p|q", "q|r"]


def test_a_column_of_splits_tells_numbered_files_apart(folder, labelled, described, tmp_path):
    root = folder("test/1.png", "test/2.png", "train/1.png")
    table = "file,label,split\n1,x,train\n2,x,train\n1,y,test"
    assert labelled(table)["label"].tolist() == ["y", "", "x"]
    assert described(root / "test", labels=tmp_path / "t.csv")["label"].tolist() == ["y", ""]
    assert labelled("file,label,split\n1,x,test\n2,y,test")["label"].tolist() == ["x", "y", ""]
    with pytest.raises(UsageError, match="seems to list the test split"):
        described(root / "train", labels=tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["train_test.csv", "test/t.csv"])
def test_a_name_that_does_not_single_out_a_split_chooses_no_file(name, folder, described, tmp_path):
    folder("../test/in/train/1.png", "../test/in/test/1.png")
    (tmp_path / name).write_text("file,label\n1.png,x")
    with pytest.raises(DataError, match="could be any of"):
        described(tmp_path / "test/in", labels=tmp_path / name)


def test_a_table_gives_labels_after_the_choice_of_no_classes(labelled):
    assert labelled("file,label\np,x", "a/p.png", pattern="^(?P<label>)")["label"].tolist() == ["x"]


def test_numbers_that_lost_their_zeros_find_files_that_are_padded_alike(labelled):
    assert labelled("id,label\n7,x\n10.0,y", "007.jpg", "010.jpg")["label"].tolist() == ["x", "y"]
    assert labelled("id,label\n7,x\n007,z\n010,y")["label"].tolist() == ["z", "y"]


def test_a_long_cell_and_a_missing_header_do_no_harm(labelled):
    assert labelled("file,label,runs\np.jpg,x," + "12 3 " * 40_000, "p.jpg")["label"].tolist() == ["x"]
    assert labelled("7 gone.jpg y\n8 p.jpg x", label_column="column3")["label"].tolist() == ["x"]


def test_lesions_are_groups_in_a_table_without_patients(labelled):
    dataset = labelled("lesion_id,image_id,dx\nL1,p,x\nL1,q,x\nL2,r,y", "p.jpg", "q.jpg", "r.jpg")
    assert dataset["group"].tolist() == [min(dataset["hash"][:2])] * 2 + [dataset["hash"][2]]


@pytest.mark.parametrize(
    ("name", "cell", "added", "message"),
    [
        ("t.csv", "train/1.png", "test", "another split"),
        ("t.csv", "north/1.png", "south", "another file than"),
        ("train.csv", "1.png", "test", "seems to list the train split"),
    ],
)
def test_the_rows_of_another_folder_label_nothing(name, cell, added, message, folder, described, tmp_path):
    root = folder("train/1.png", "test/1.png", "north/1.png", "south/1.png")
    (tmp_path / name).write_text(f"file,label\n{cell},x")
    with pytest.raises((DataError, UsageError), match=message):
        described(root / added, labels=tmp_path / name)


def test_exact_copies_share_a_row_and_other_twins_are_told_by_case(folder, labelled):
    root = folder("SET/p.jpg")
    shutil.copytree(root / "SET", root / "set")
    assert labelled("image_id,dx\np,x")["label"].tolist() == ["x", "x"]
    assert labelled("file,dx\nset/p.jpg,x\nSET/p.jpg,y", "set/p.jpg")["label"].tolist() == ["y", "x"]


@pytest.fixture
def tables(tmp_path):
    def write(texts):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        return [tmp_path / name for name in texts]

    return write


@pytest.mark.parametrize("names", [("train.csv", "valid.csv"), ("xrays/train/t.csv", "xrays/valid/t.csv")])
def test_each_table_labels_the_split_that_it_is_named_after_or_lies_in(names, folder, tables, labelled):
    folder("train/1.png", "valid/1.png")
    files = tables(dict(zip(names, ["file,label\n1.png,x", "image,class\n1,y"], strict=True)))
    assert labelled(files)["label"].tolist() == ["x", "y"]


def test_tables_give_different_columns_but_must_agree_and_cover_a_named_one(tables, labelled):
    texts = {"a.csv": "file,label\np,x\nq,y", "b.csv": "file,age,sex,who\np,1,f,Ann\nq,2,f,Ann"}
    dataset = labelled(tables(texts), "p.png", "q.png", "r.png", group_column="who")
    assert (dataset["label"].tolist(), len(set(dataset["group"][:2]))) == (["x", "y", ""], 1)
    with pytest.raises(UsageError, match=r"c\.csv has no column 'who'"):
        labelled(tables(texts | {"c.csv": "file,label\nr,x"}), group_column="who")
    with pytest.raises(DataError, match=r"'x' in row 2 of a\.csv, 'z' in row 2 of c\.csv"):
        labelled(tables(texts | {"c.csv": "file,label\np,z"}))


def test_a_test_table_without_labels_gives_none_of_its_other_columns_for_them(tables, labelled):
    files = tables({"train.csv": "file,sex,target\np,f,1\nq,m,0", "test.csv": "file,sex\nr,f"})
    assert labelled(files, "p.png", "q.png", "r.png")["label"].tolist() == ["1", "0", ""]


def test_folders_do_not_fill_in_for_a_table_that_overrules_them(labelled):
    paths = "test/sick/1.png", "train/sick/2.png", "train/well/3.png"
    assert labelled("file,label\n2.png,viral\n3.png,well", *paths)["label"].tolist() == ["", "viral", "well"]


def test_folders_label_a_split_that_no_table_reaches_if_they_name_the_same_classes(labelled):
    paths = "train/a/images/1.png", "train/b/images/2.png", "val/images/v.png"
    assert labelled("file,label\nv.png,b", *paths)["label"].tolist() == ["a", "b", "b"]
    assert labelled("file,label\nv.png,7")["label"].tolist() == ["", "", "7"]
    assert labelled("file,label\n1.png,a")["label"].tolist() == ["a", "", ""]


@pytest.mark.parametrize("count", ["", "2\n"])
def test_a_list_of_attributes_may_have_a_count_and_no_title_for_its_files(count, labelled):
    table = count + "Bald Male Young \n001.jpg -1  1  1\n002.jpg  1 -1 -1"
    with pytest.raises(UsageError, match="one of: Bald, Male, Young") as asked:
        labelled(table, "001.jpg", "002.jpg")
    assert labelled(table, **answer(asked))["label"].tolist() == ["Male|Young", "Bald"]


def test_a_value_with_a_space_is_not_taken_for_a_missing_title(labelled):
    with pytest.raises(DataError, match="Spaces separate"):
        labelled("photo label\np.jpg Boeing 707\nq.jpg Boeing 747", "p.jpg", "q.jpg")


@pytest.mark.parametrize(
    ("remarks", "column"),
    [
        ("#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37 Class ids\n#SPECIES: 1:Cat 2:Dog", "column3"),
        ("# photo class species breed", "species"),
        ("# Pets\n\n#file class species breed", "species"),
    ],
)
def test_comments_above_a_list_are_no_rows(remarks, column, labelled):
    dataset = labelled(f"{remarks}\ncat_1 5 1 1\npug_1 9 2 1", "cat_1.jpg", "pug_1.jpg", label_column=column)
    assert dataset["label"].tolist() == ["1", "2"]


def test_the_order_of_words_is_kept_when_asked_for(labelled):
    assert labelled("file,label\np,3 4\nq,4 3", "p.jpg", "q.jpg", spellings="keep")["label"].tolist() == ["3 4", "4 3"]


def test_kept_numbers_keep_their_values(labelled):
    cells = ["15", "15", "1.5", "1,5", "1 5", "-1", "1", "0.15", ".15", "1e5", "150", ""]
    paths = [f"{name}.jpg" for name in "abcdefghijkl"]
    table = "file;x\n" + "\n".join(map(";".join, zip(paths, cells, strict=True)))
    assert labelled(table, *paths, keep_column="x")["x"].tolist() == cells


def test_kept_numbers_of_typed_tables_read_as_their_owner_sees_them(labelled, tmp_path):
    paths, numbers = [f"{name}.jpg" for name in "abcdef"], [0.1, 1.5, 15.0, -1.0, 1e-7, None]
    files = [workbook(tmp_path / "t.xlsx", [("file", "x"), *zip(paths, numbers, strict=True)])]
    for kind in "float32", "float64":
        pq.write_table(pa.table({"file": paths, "x": pa.array(numbers, kind)}), tmp_path / kind)
        files.append(tmp_path / kind)
    for file in files:
        assert labelled(file, *paths, keep_column="x")["x"].tolist() == ["0.1", "1.5", "15", "-1", "1e-07", ""]


@pytest.mark.parametrize("kept", ["Weight, kg,Group", ["weight", "kg", "Group"]])
def test_a_kept_name_may_hold_a_comma_or_be_a_core_name_with_a_capital(kept, labelled):
    dataset = labelled('file,label,"Weight, kg",group\np,x,70,control', "p.jpg", keep_column=kept)
    assert [dataset[name][0] for name in ("Weight, kg", "Group", "group", "label")] == ["70", "control", "", "x"]

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import savemat

import featurestore as fs
from featurestore.importing import incoming
from featurestore.importing.readers import matlab_files, pieces

X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
PATHS = [f"{label}/scan {number}, é.png" for label in ("covid", "normal") for number in range(3)]
LABELS = ["covid"] * 3 + ["normal"] * 3


def frame(**columns):
    return pd.DataFrame(X).add_prefix("f").assign(filename=PATHS, **columns)


def files_in(store):
    return {path: path.read_bytes() for path in Path(store.location).rglob("*") if path.is_file()}


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/embeddings"], file["run/paths"], file["classes"] = X, PATHS, ["covid", "normal"]


def save_matlab_7_3(path):
    """MATLAB's layout: a text block first, arrays transposed, and a cell as references to UTF-16 codes."""

    def put(name, values, kind):
        file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    def codes(texts):
        return np.array([list(map(ord, text.ljust(max(map(len, texts))))) for text in texts], "u2").T

    with h5py.File(path, "w", userblock_size=512) as file:
        put("features", X.T.astype(float), "double")
        put("label", codes(LABELS), "char")
        cells = [put(f"#refs#/{row}", codes([text]), "char") for row, text in enumerate(PATHS)]
        put("path", np.array([cells], h5py.ref_dtype), "cell")


SAVERS = {
    "plain.npz": lambda path: np.savez(path, X=X, path=PATHS),
    "packed.npz": lambda path: np.savez_compressed(path, feats=np.asfortranarray(X, ">f8"), filenames=PATHS),
    "pooled.npz": lambda path: np.savez(path, X=X[:, :, None, None], path=[each.encode() for each in PATHS], seed=1),
    "nested.hdf5": save_hdf5,
    "old.mat": lambda path: savemat(path, {"F": X, "files": np.array(PATHS, object), "labels": LABELS}),
    "new.mat": save_matlab_7_3,
    "wide.parquet": lambda path: frame(age=range(6)).to_parquet(path),
    "lists.parquet": lambda path: pd.DataFrame({"embedding": list(X)}, pd.Index(PATHS, name="path")).to_parquet(path),
    "index.csv": lambda path: frame(age=range(6)).to_csv(path),
    "numbered.csv": lambda path: pd.DataFrame(X).assign(path=PATHS).to_csv(path, index=False),
    "untitled.csv": lambda path: pd.DataFrame(X, PATHS).to_csv(path),
    "shuffled.csv": lambda path: frame()[["f2", "filename", "f0", "f1"]].to_csv(path, index=False),
    "german.csv": lambda path: frame().to_csv(path, sep=";", decimal=",", encoding="utf-8-sig", index=False),
    "unicode.txt": lambda path: frame().to_csv(path, sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "titled.csv": lambda path: path.write_text(f"My features,,,\n\n{frame().to_csv(index=False)},,,\n  \n", "utf-8"),
}


@pytest.fixture
def store(tmp_path):
    return fs.Store(tmp_path / "new")


def assert_holds_the_sample(store):
    back = fs.export(store, "f")
    assert (back.X == X).all()
    assert (back.rows["path"].tolist(), back.rows["label"].tolist()) == (PATHS, LABELS)


@pytest.mark.parametrize("name", SAVERS)
def test_files_as_people_save_them_give_the_same_rows(store, tmp_path, name):
    SAVERS[name](tmp_path / name)
    fs.import_features(store, tmp_path / name, name="f")
    assert_holds_the_sample(store)


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(store, tmp_path, name):
    SAVERS[name](file := tmp_path / name)
    whole = file.read_bytes()
    half = [] if file.suffix in (".csv", ".txt") else [whole[: len(whole) // 2]]  # half a text may be a whole table
    for data in *half, b"", b"\x89PNG\r\n" + bytes(range(256)):
        file.write_bytes(data)
        with pytest.raises(fs.FstoreError):
            fs.import_features(store, file, name="f")
    assert not Path(store.location).exists()


@pytest.mark.parametrize("vectors", ["x.npy", "x.txt"])
@pytest.mark.parametrize("paths", ["list.txt", "column.csv", "table.csv", "paths.npy"])
def test_a_bare_matrix_takes_its_paths_from_a_list_or_a_table(store, tmp_path, vectors, paths):
    np.save(tmp_path / "x.npy", X), np.savetxt(tmp_path / "x.txt", X), np.save(tmp_path / "paths.npy", PATHS)
    (tmp_path / "list.txt").write_text("\r\n".join([*PATHS, ""]), "utf-8-sig")
    pd.DataFrame({"path": PATHS}).to_csv(tmp_path / "column.csv", index=False)
    pd.DataFrame({"Image": PATHS, "Diagnosis": LABELS}).to_csv(tmp_path / "table.csv")
    fs.import_features(store, tmp_path / vectors, tmp_path / paths, name="f")
    assert_holds_the_sample(store)


def test_numbers_that_describe_a_row_are_no_features_and_ids_are_not_stored(store, tmp_path):
    patients = [71001, 71001, 71002, 71003, 71003, 71004]
    frame(label=[0, 0, 0, 1, 1, 1], patient_id=patients, age=50, patient_name="Ada").to_csv(tmp_path / "t.csv")
    assert "patient_name" in str(fs.import_features(store, tmp_path / "t.csv", name="f"))
    back = fs.export(store, "f")
    assert (back.X == X).all()
    assert set(back.rows.columns) == {"hash", "path", "label", "group", "split", "age"}
    assert pd.factorize(back.rows["group"])[0].tolist() == [0, 0, 1, 2, 2, 3]
    assert set(back.rows["group"]) <= set(back.rows["hash"])


def test_columns_in_doubt_are_asked_for(store, tmp_path):
    table = pd.DataFrame(X, columns=["shape_imc1", "shape_imc2", "energy"]).assign(path=PATHS, covid=1)
    table.to_csv(tmp_path / "t.csv")
    with pytest.raises(fs.UsageError, match="--vectors"):
        fs.import_features(store, tmp_path / "t.csv", name="f")
    fs.import_features(store, tmp_path / "t.csv", name="f", vectors="energy,shape_*")
    assert_holds_the_sample(store)


@pytest.mark.parametrize(
    ("rows", "words"), [("a.png\t1\t2\nTotal\t1\t2", "sum up"), ("a.png\t1,200\t2", "invalid value '1,200'")]
)
def test_a_total_or_a_comma_that_may_mark_thousands_is_not_misread(store, tmp_path, rows, words):
    (tmp_path / "t.tsv").write_text(f"path\tf0\tf1\n{rows}\n")
    with pytest.raises(fs.DataError, match=words):
        fs.import_features(store, tmp_path / "t.tsv", name="f")


def test_equal_vectors_stay_together_and_names_do_not_move_the_folds(tmp_path):
    vectors = np.random.default_rng(1).normal(size=(30, 4))[np.arange(40) % 30]
    runs = []
    for store, step in ("up", 1), ("down", -1):
        paths = [f"{'ab'[row % 2]}/{500 + step * row}.png" for row in range(40)]
        fs.import_features(tmp_path / store, vectors, paths, name="f")
        assert [len(each) for each in fs.audit(tmp_path / store).duplicates] == [2] * 10
        runs.append(fs.evaluate(tmp_path / store, "f"))
    assert len(set(runs[0].arrays["group"])) == 30
    assert (runs[0].arrays["role"] == runs[1].arrays["role"]).all()


def test_rows_find_their_images_and_the_rest_is_counted(stocked):
    ours = fs.export(stocked, "lbp")
    paths = [f"D:\\work\\pictures\\{path}".replace("/", "\\") for path in ours.rows["path"]]
    imported = fs.import_features(stocked, ours.X[::-1][:88], [*paths[::-1][:87], "stray.png"], name="f")
    assert (imported.imported, imported.unmatched, imported.missing) == (87, ["stray.png"], [*ours.rows["path"][:3]])
    with pytest.raises(fs.MissingFeaturesError, match=r"(?s)87 of 90.*fstore import FILE --name f --dataset pictures"):
        fs.evaluate(stocked, "f")
    rest = fs.import_features(stocked, ours.X, paths, name="f")
    assert (rest.imported, rest.cached) == (3, 87)
    assert (fs.export(stocked, "f").X == ours.X).all()


def test_images_that_were_only_added_are_surveyed_so_that_copies_are_found(make_images, store, tmp_path):
    dataset = fs.add(store, make_images(tmp_path / "images", count=20)).dataset
    vectors = np.random.default_rng(0).normal(size=(40, 3)) + 9 * (dataset["label"] == "a")[:, None]
    fs.import_features(store, vectors, dataset["path"], name="f")
    assert "copies and near-copies stay on one side" in fs.evaluate(store, "f").findings.grouping


def changed(row, value):
    return np.where(np.arange(6)[:, None] == row, value, X.astype(float))


@pytest.mark.parametrize(
    ("vectors", "paths", "name", "words"),
    [
        (changed(4, np.nan), PATHS, "g", r"NaN.*scan 1, é.png \(row 5\)"),
        (changed(0, np.inf), PATHS, "g", "infinite"),
        (changed(0, 1e39), PATHS, "g", "too large for float32"),
        (X[:, :2], PATHS, "f", "has 3 columns, and these vectors have 2"),
        (changed(5, 0), PATHS, "f", "other values for normal/scan 2"),
        (X, PATHS[:5], "g", "6 vectors of 3 values, but 5"),
        (X, [*PATHS[:5], PATHS[0]], "g", "Rows 1 .* and 6 .* vectors differ"),
        (X, list("abcdef"), "g", "No row is of an image"),
        (X[:1], ["scan 0, é.png"], "g", "could be any of"),
        (X, None, "g", "--paths"),
        (X, {"hash": list("abcdef")}, "g", "not a SHA-256"),
        (X[:, 0], PATHS, "g", "must be a matrix"),
        (X.astype(complex), PATHS, "g", "real numbers"),
        (np.ones((6, 2, 2)), PATHS, "g", "must be a matrix"),
        (X[:0], [], "g", "no vectors"),
        (X, PATHS, "a+b", "cannot name"),
        (X, PATHS, "survey", "fstore computes"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(store, vectors, paths, name, words):
    fs.import_features(store, X, PATHS, name="f")
    before = files_in(store)
    with pytest.raises(fs.FstoreError, match=words):
        fs.import_features(store, vectors, paths, name=name)
    assert files_in(store) == before


def test_the_same_import_again_does_nothing_and_heals_damage(store):
    fs.import_features(store, X, PATHS, name="f")
    before = files_in(store)
    assert fs.import_features(store, X[::-1], PATHS[::-1], name="f").cached == 6
    assert files_in(store) == before
    next(Path(store.location).glob("features/*/*/values/c.*")).write_bytes(b"spoilt")
    assert "fstore import FILE --name f" in str(fs.verify(store))
    assert fs.import_features(store, X, PATHS, name="f").imported == 6
    assert_holds_the_sample(store)


def test_nothing_is_unpickled_or_taken_from_other_files(store, tmp_path):
    np.savez(tmp_path / "a.npz", X=X, path=np.array(PATHS, object))
    with pytest.raises(fs.DataError, match=r"path holds pickled objects.*astype\(str\)"):
        fs.import_features(store, tmp_path / "a.npz", name="f")
    X.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("X", X.shape, "f4", external=str(tmp_path / "raw"))
    with pytest.raises(fs.DataError, match="does not hold its own values"):
        fs.import_features(store, tmp_path / "a.h5", PATHS, name="f")


def test_a_mat_file_of_one_struct_says_how_to_save_it(store, tmp_path):
    savemat(tmp_path / "a.mat", {"data": {"X": X}})
    with pytest.raises(fs.DataError, match="a variable of its own"):
        fs.import_features(store, tmp_path / "a.mat", PATHS, name="f")


def test_an_old_mat_file_past_the_limit_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.setattr(matlab_files, "MOST_BYTES", X.nbytes - 1)
    savemat(tmp_path / "a.mat", {"X": X})
    with pytest.raises(fs.TooLargeError, match=r"-v7\.3"):
        fs.import_features(store, tmp_path / "a.mat", PATHS, name="f")


@pytest.mark.parametrize("kind", ["npz", "h5"])
def test_a_matrix_is_never_held_whole(store, tmp_path, monkeypatch, kind):
    large = np.random.default_rng(0).random((500, 10_000), np.float32)
    fs.import_features(tmp_path / "first", large, [f"{row:03}" for row in range(500)], name="f")
    fs.export(tmp_path / "first", "f", tmp_path / f"out.{kind}")
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2**20)
    monkeypatch.setattr(incoming, "BAND_BYTES", 2**20)
    tracemalloc.start()
    try:
        fs.import_features(store, tmp_path / f"out.{kind}", name="f")
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 2
    finally:
        tracemalloc.stop()
    assert np.array_equal(fs.export(store, "f").X, large)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, lambda table: table.set_index("filename")])
def test_a_table_in_memory_is_read_as_its_file_would_be(store, make):
    fs.import_features(store, make(frame(age=range(6))), name="f")
    assert_holds_the_sample(store)
    fs.import_features(store, -X, make(frame()[["filename"]]), name="g")
    assert (fs.export(store, "g").X == -X).all()


def test_the_label_in_a_frame_of_numbers_is_no_feature(store):
    fs.import_features(store, pd.DataFrame(X).assign(label=[0, 0, 0, 1, 1, 1]), PATHS, name="f")
    assert np.array_equal(fs.export(store, "f").X, X)


def test_a_title_that_ends_as_those_of_export_do_is_not_taken_for_the_vectors(store, tmp_path):
    frame(**{"score v1.0": range(6)}).to_csv(tmp_path / "t.csv")
    fs.import_features(store, tmp_path / "t.csv", name="f")
    assert_holds_the_sample(store)


def test_pixels_beside_the_vectors_are_not_read(store, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = X
        file.create_dataset("images", (6, 224, 224, 3), "u1")
    fs.import_features(store, tmp_path / "a.h5", PATHS, name="f")
    assert_holds_the_sample(store)


@pytest.mark.parametrize(
    ("shapes", "words"), [({"X": (6, 3), "label": (10**15,)}, "6 vectors"), ({"X": (10**9, 10**6)}, "larger disk")]
)
def test_a_small_file_that_declares_a_vast_array_is_refused_unread(store, tmp_path, shapes, words):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, shape in shapes.items():
            file.create_dataset(name, shape, "f4", chunks=True)
    with pytest.raises(fs.DataError, match=words):
        fs.import_features(store, tmp_path / "a.h5", PATHS, name="f")

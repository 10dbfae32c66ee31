import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import featurestore as fs
from featurestore.exporting import lazy_matrix
from featurestore.importing.readers import pieces

FORMATS = ["npz", "mat", "parquet", "csv", "h5"]


def assert_same_scores(first, second):
    for name in "hash", "label", "group", "role", "predicted", "scores":
        np.testing.assert_array_equal(first.arrays[name], second.arrays[name])
    assert first.results[0].intervals == second.results[0].intervals


@pytest.mark.parametrize("kind", FORMATS)
def test_export_then_import_gives_equal_scores_with_and_without_the_images(stocked, tmp_path, kind):
    file, bare = tmp_path / f"pictures.{kind}", fs.Store(tmp_path / "bare")
    exported = fs.export(stocked, "pixels", file)
    for store in stocked, bare:
        imported = fs.import_features(store, file, name="again")
        assert (imported.imported, imported.unmatched, imported.missing) == (90, [], [])
        assert (fs.export(store, "again").X == exported.X).all()
        for options in {}, {"cv": "split"}, {"cv": "by:site"}:
            assert_same_scores(fs.evaluate(stocked, "pixels", **options), fs.evaluate(store, "again", **options))
    ours, theirs = ({name: list(cells) for name, cells in s.datasets.load().columns.items()} for s in (stocked, bare))
    assert ours == theirs


@pytest.fixture(scope="module")
def with_copies(make_images, tmp_path_factory):
    """Six near-copies, one exact copy, and one blank file in both classes."""
    folder = make_images(tmp_path_factory.mktemp("copies") / "images", count=15, size=96)
    for path in sorted(folder.glob("a/*"))[:6]:
        Image.open(path).save(path.with_suffix(".jpg"), quality=95)
    shutil.copy(folder / "b/0-000.png", folder / "b/twin.png")
    for label in "ab":
        Image.new("L", (96, 96)).save(folder / label / "blank.png")
    fs.extract(folder.parent / "store", "pixels@8", images=folder)
    return folder.parent / "store"


@pytest.mark.parametrize("kind", FORMATS)
def test_near_copies_stay_together_where_the_images_did_not_travel(with_copies, tmp_path, kind):
    fs.export(with_copies, "pixels", tmp_path / f"out.{kind}")
    fs.import_features(tmp_path / "bare", tmp_path / f"out.{kind}", name="again")
    assert_same_scores(fs.evaluate(with_copies, "pixels"), fs.evaluate(tmp_path / "bare", "again"))
    assert fs.audit(tmp_path / "bare").duplicates == fs.audit(with_copies).duplicates
    assert len(fs.audit(with_copies).duplicates) == 8


def test_copies_are_known_across_files_that_were_exported_apart(with_copies, tmp_path):
    for name, where in ("one", "path=a/0-000.jpg"), ("rest", "path!=a/0-000.jpg"):
        fs.export(with_copies, "pixels", tmp_path / "out.npz", where=where)
        fs.import_features(tmp_path / "bare", tmp_path / "out.npz", name="again", dataset=name)
    assert [each.other_paths for each in fs.audit(tmp_path / "bare", "one", "rest").overlap] == [["a/0-000.png"]]


TEXTS = st.text(st.sampled_from("aB7 ,;\"'=-+@é肺\n."), max_size=6).map(str.strip)
VALUES = st.floats(-(2.0**100), 2.0**100, width=32)


@pytest.mark.parametrize("kind", FORMATS)
@given(data=st.data(), rows=st.integers(1, 7), width=st.integers(1, 5))
def test_any_values_and_texts_come_back_as_they_went(tmp_path_factory, kind, data, rows, width):
    folder, X = tmp_path_factory.mktemp("any"), data.draw(arrays("f4", (rows, width), elements=VALUES))
    columns = {name: data.draw(st.lists(TEXTS, min_size=rows, max_size=rows)) for name in ("label", "site")}
    columns |= {"path": [f"{row}.png" for row in range(rows)], "hash": [f"{row:064x}" for row in range(rows)]}
    columns |= {"group": [""] * rows, "split": [""] * rows}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_matrix, "BAND_BYTES", 24)
        patch.setattr(pieces, "PIECE_BYTES", 16)
        fs.import_features(folder / "first", X, columns, name="f")
        fs.export(folder / "first", "f", folder / f"out.{kind}")
        fs.import_features(folder / "second", folder / f"out.{kind}", name="f")
    back = fs.export(folder / "second", "f")
    assert (back.X == X).all()
    assert {name: back.rows[name].tolist() for name in columns} == columns


def test_every_command_works_with_no_images_and_none_claims_a_search(stocked, fstore, tmp_path):
    fs.export(stocked, "lbp", tmp_path / "lab.npz")
    bare = "--store", "bare"
    imported = json.loads(fstore("import", "lab.npz", "--name", "theirs", "--json", *bare).stdout)
    assert (imported["dataset"], imported["new_dataset"], imported["imported"]) == ("lab", True, 90)
    store = fs.Store(tmp_path / "bare")
    for copies, words in (False, "--no-copies lets near-copies cross"), (True, "copies could not be looked for"):
        run = fs.evaluate(store, "theirs", copies=copies)
        assert run.winner.beats_baseline and not run.findings.verdict.endorsed
        assert words in str(run) and "could not be probed for shortcuts" in str(run)
        assert "too few unrelated" not in str(run)
        assert len(set(run.arrays["group"])) == 45
    audit = str(fs.audit(store))
    assert "could not be looked for" in audit and "need the images" in audit and "No copies" not in audit
    page = fs.report(store, run, tmp_path / "report.html", pictures=True).files[0].read_text()
    assert "computed elsewhere" in page and "cannot be made" not in page
    assert [each.coverage for each in fs.ls(store).features] == [{"lab": 90}]
    assert fs.verify(store).sound and fs.sync(store, tmp_path / "other").complete
    assert_same_scores(run, fs.evaluate(tmp_path / "other", "theirs"))
    with pytest.raises(fs.FstoreError, match="fstore add IMAGES --dataset lab"):
        fs.extract(store, "hog@32")


def test_a_test_set_with_no_images_loses_its_twins_of_training_images(stocked, tmp_path):
    ours = fs.export(stocked, "lbp")
    fs.import_features(stocked, ours.X, ours.rows["path"], name="f")
    theirs = ours.X + np.where(np.arange(90) < 10, 0, 1e-3)[:, None]
    hashes = [*ours.rows["hash"][:10], *(f"{row:064x}" for row in range(80))]
    fs.import_features(stocked, theirs, {"hash": hashes, "label": ours.rows["label"]}, name="f", dataset="far")
    run = fs.evaluate(stocked, "f", dataset="pictures", test_dataset="far")
    assert (run.findings.left_out, run.findings.scored, run.findings.verdict.endorsed) == (10, 80, False)

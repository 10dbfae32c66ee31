import gc
import os
import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import featurestore as fs
from featurestore.exporting import lazy_matrix
from featurestore.storage.segments import Segment


@pytest.fixture(params=["one band", "several"])
def bands(request, monkeypatch):
    if request.param == "several":
        monkeypatch.setattr(lazy_matrix, "BAND_BYTES", 20_000)


@pytest.fixture
def expected(stocked):
    return fs.export(stocked, "pixels+lbp").X


def test_where_chooses_rows_and_kept_columns_come_along(stocked, fstore, tmp_path, expected):
    fstore("export", "--features", "pixels+lbp", "--where", "site=site1", "--where", "label!=a", "--out", "o.parquet")
    dataset, frame = stocked.datasets.load(), pd.read_parquet(tmp_path / "o.parquet")
    chosen = (dataset["site"] == "site1") & (dataset["label"] != "a")
    assert (frame.path.tolist(), set(frame.site)) == (dataset["path"][chosen].tolist(), {"site1"})
    assert (frame.filter(regex=r"\.\d+$").to_numpy() == expected[chosen]).all()
    assert set(fs.export(stocked, "lbp", where="label=c").y) == {2}
    with pytest.raises(fs.DataError, match="Loosen --where"):
        fs.export(stocked, "lbp", where=["label=a", "label!=a"])


def test_no_vector_is_read_until_it_is_asked_for(stocked, expected, bands, monkeypatch):
    read, chunk = [], Segment.chunk
    monkeypatch.setattr(Segment, "chunk", lambda self, name, number: read.append(name) or chunk(self, name, number))
    features = fs.export(stocked, "pixels+lbp")
    array, labelled = features.to_dask(), features.to_xarray()
    assert "90 rows" in str(features) and set(read) <= {"hash", "facts"}
    assert (array.compute() == expected).all()
    chosen = labelled[labelled.site == "site0"].sel(feature="lbp.0")
    assert (chosen.to_numpy() == expected[features.rows["site"] == "site0", features.widths["pixels"]]).all()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_data_loader_gets_every_row_with_its_class(stocked, expected, bands, workers):
    from torch.utils.data import DataLoader

    features, order = fs.export(stocked, "pixels+lbp"), np.random.default_rng(0).permutation(90).tolist()
    vectors, labels = map(
        np.concatenate, zip(*DataLoader(features, 32, sampler=order, num_workers=workers), strict=True)
    )
    assert (vectors == expected[order]).all()
    assert [features.classes[label] for label in labels] == features.rows["label"][order].tolist()


def test_a_pickle_holds_no_vectors_and_no_scratch_file_is_left(stocked, expected, bands):
    scratch = Path(os.environ["FSTORE_CACHE"], "scratch")
    gc.collect()
    before, features = set(scratch.glob("*")), fs.export(stocked, "pixels+lbp")
    assert (features[-1][0] == features.X[-1]).all()
    assert len(data := pickle.dumps(features)) < expected.nbytes / 2
    del features
    assert (np.array([vector for vector, _ in pickle.loads(data)]) == expected).all()
    gc.collect()
    assert set(scratch.glob("*")) == before


def test_no_way_out_serves_a_damaged_vector(stocked, tmp_path, bands):
    features, older = fs.export(stocked, "lbp"), tmp_path / "older.npz"
    older.write_bytes(b"older")
    for chunk in Path(stocked.location).glob("features/lbp-*/*/pool/c.*"):
        chunk.write_bytes(chunk.read_bytes()[::-1])
    ways = features.to_numpy, features.to_dask().compute, features.to_xarray().load, lambda: features[0]
    for way in *ways, lambda: features.save(older):
        with pytest.raises(fs.MissingFeaturesError):
            way()
    assert older.read_bytes() == b"older"


def test_a_kept_column_never_takes_the_place_of_the_matrix(tmp_path):
    fs.import_features(tmp_path / "store", np.eye(2), {"path": ["a", "b"], "X": ["left", "right"]}, name="f")
    with pytest.raises(fs.UsageError, match="'X' would take another's name"):
        fs.export(tmp_path / "store", "f", tmp_path / "out.npz")


def test_a_copy_of_the_dask_array_needs_only_the_store(stocked, expected, bands):
    data = cloudpickle.dumps(fs.export(stocked, "pixels+lbp").to_dask())
    gc.collect()
    assert (pickle.loads(data).compute() == expected).all()

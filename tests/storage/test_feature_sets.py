import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

from featurestore.errors import MissingFeaturesError, UsageError
from featurestore.expressions import parse_terms
from featurestore.specs import Spec
from featurestore.storage.hashes import Held, Wanted, packed
from featurestore.storage.root import Root
from featurestore.storage.store import Store
from featurestore.upkeep.compact import compact

NUMBERS = st.lists(st.integers(0, 25), min_size=1, max_size=20)


@given(st.lists(st.none() | NUMBERS, max_size=6), NUMBERS)
def test_each_image_keeps_its_first_vector_through_appends_and_compactions(sample, steps, asked):
    with tempfile.TemporaryDirectory() as location, pytest.MonkeyPatch.context() as patch:
        patch.setattr("featurestore.storage.segments.CHUNK_BYTES", 256)
        patch.setattr("featurestore.upkeep.compact.SEGMENT_BYTES", 2000)
        store, shifts = Store(location), {}
        for shift, numbers in enumerate([[0], *steps]):
            if numbers is None:
                compact(store)
            else:
                sample.append(store, numbers, shift=100 * shift)
                shifts = dict.fromkeys(numbers, 100 * shift) | shifts
        features = store.features[sample.spec]
        assert features.holds(sample.hashes(asked)).tolist() == [number in shifts for number in asked]
        assert features.count() == len(shifts)
        held = [number for number in asked if number in shifts]
        assert features.read(sample.hashes(held), "pool")[:, 0].tolist() == [n + shifts[n] for n in held]


def test_plain_zarr_reads_what_was_written(folder, sample, small_chunks):
    spec = replace(sample.spec, layers=("pool", "grey"))
    layers = {"pool": sample.layers(range(11))["pool"], "grey": np.zeros((11, 300), np.uint8)}
    folder.features[spec].append(sample.hashes(range(11)), layers, "test")
    ((_, features),) = zarr.open(folder.location, mode="r")["features"].groups()
    ((_, segment),) = features.groups()
    assert features.attrs["name"] == "net"
    assert [row.tobytes().hex() for row in segment["hash"][:]] == sample.hashes(range(11))
    for name, rows in layers.items():
        np.testing.assert_array_equal(segment[name][:], rows, strict=True)


def test_xarray_opens_a_segment_with_named_dimensions(folder, sample, small_chunks):
    features = folder.features[sample.spec]
    features.append(sample.hashes(range(11)), sample.layers(range(11)), "test")
    ((segment, _),) = features.segments()
    opened = xarray.open_zarr(f"{folder.location}/{segment.key}", consolidated=False)
    assert opened["pool"].dims == ("image", "pool_column")
    assert opened.sizes["image"] == 11
    np.testing.assert_array_equal(opened["pool"], sample.layers(range(11))["pool"], strict=True)
    assert [row.tobytes().hex() for row in opened["hash"].values] == sample.hashes(range(11))


def test_hashes_that_differ_only_in_their_zeros_are_told_apart(folder, sample):
    hashes = ["0" * 64, "0" * 63 + "1", "1" + "0" * 63, "10" + "0" * 60 + "01"]
    features = folder.features[sample.spec]
    features.append(hashes[:3], sample.layers(range(3)), "test")
    assert features.hashes() == hashes[:3]
    assert features.holds(hashes).tolist() == [True, True, True, False]


def test_rows_fill_a_given_block_of_a_wider_matrix(folder, sample):
    sample.append(folder, range(5))
    matrix = np.zeros((3, 4))
    folder.features[sample.spec].read(sample.hashes([4, 1, 4]), "logits", out=matrix[:, 1:3])
    assert matrix.tolist() == [[0, -4, -4, 0], [0, -1, -1, 0], [0, -4, -4, 0]]


def test_only_the_needed_chunks_are_fetched(folder, sample, small_chunks):
    sample.append(folder, range(12))
    for chunk in Path(folder.location).glob("features/*/*/pool/c.[02].0"):
        chunk.unlink()
    features = folder.features[sample.spec]
    assert features.read(sample.hashes([5, 6]), "pool")[:, 0].tolist() == [5, 6]
    assert not features.damaged


def test_missing_images_are_listed_also_across_processes(folder, sample):
    sample.append(folder, [1])
    with pytest.raises(MissingFeaturesError, match="2 of 3") as raised:
        folder.features[sample.spec].read(sample.hashes([9, 1, 7, 9]), "pool")
    assert pickle.loads(pickle.dumps(raised.value)).missing == sample.hashes([9, 7])


@pytest.mark.parametrize("logits", [np.zeros((2, 2)), np.zeros((3, 2), "f4"), np.zeros(2, "f4")])
def test_unfit_arrays_are_not_stored(folder, sample, logits):
    features = folder.features[sample.spec]
    with pytest.raises(UsageError):
        features.append(sample.hashes([1, 2]), sample.layers([1, 2]) | {"logits": logits}, "test")
    assert features.count() == 0


@pytest.mark.parametrize("moment", range(1, 10))
def test_a_compaction_at_any_moment_of_a_read_is_unseen(folder, sample, monkeypatch, caplog, moment):
    for number in range(3):
        sample.append(folder, [number])
    reads = iter(range(1, 1000))

    def read(key):
        if next(reads) == moment:
            assert compact(Store(folder.location)).merged
        return Root.read(folder.root, key)

    monkeypatch.setattr(folder.root, "read", read)
    assert sample.is_stored(folder, range(3))
    assert not caplog.text


def lbp(size=256, custom=(), **fields):
    fields = {"name": "lbp", "settings": {"radius": 1.0, "uniform": True}} | fields
    return Spec(extractor="lbp", size=size, layers=("pool", "logits"), custom=custom, **fields)


CATALOGUE = {
    "old": lbp(),
    "plain": lbp(recipe=2),
    "flipped": lbp(recipe=2, view="flip"),
    "small": lbp(64, ("size",)),
    "wide": lbp(custom=("radius",), settings={"radius": 2.0, "uniform": True}),
    "fold 0": lbp(name="mine", model="abc123", network="0"),
    "fold 1": lbp(name="mine", model="abc123", network="1"),
    "own a": lbp(name="own", custom=("weights",), weights="a"),
    "own b": lbp(name="own", custom=("weights",), weights="b"),
}


@pytest.fixture(scope="module")
def find(tmp_path_factory, sample):
    store = Store(tmp_path_factory.mktemp("catalogue"))
    for spec in CATALOGUE.values():
        sample.append(store, [1], spec)
    return lambda text: store.features.find(*parse_terms(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lbp", "plain"),
        ("lbp@256", "plain"),
        ("lbp(uniform=true)", "plain"),
        ("lbp@64", "small"),
        ("lbp(radius=2)", "wide"),
        *((CATALOGUE[name].full_name(), name) for name in ("old", "wide", "own a", "fold 0")),
    ],
)
def test_a_name_finds_the_only_or_the_default_set(find, text, expected):
    assert find(text) == (CATALOGUE[expected], "pool")


def test_the_networks_of_a_model_count_as_one_set(find):
    assert find("mine:logits")[1] == "logits"
    assert find("mine#abc")[0].model == "abc123"


def test_names_that_find_no_single_set_say_why(find):
    with pytest.raises(UsageError, match=CATALOGUE["own b"].digest[:8]):
        find("own")
    with pytest.raises(UsageError, match="Did you mean logits"):
        find("lbp:logit")
    for text in "hog", "lbp@32", "lbp(radius=wide)", "lbp(colour=1)", "lbp#000000":
        with pytest.raises(MissingFeaturesError):
            find(text)


@given(st.sets(st.integers(0, 400), min_size=1), st.lists(st.integers(0, 400), max_size=8))
def test_a_few_hashes_are_found_as_a_scan_would_find_them(stored, asked):
    def digests(numbers):
        """Five at a time begin alike."""
        return [f"{number // 5:016x}{number:048x}" for number in numbers]

    stored = [*stored, *range(500, 540)]
    rows, places = Held(packed(digests(stored))).locate(Wanted(digests(asked)))
    assert rows.tolist() == [row for row, number in enumerate(stored) if number in asked]
    assert [asked[place] for place in places] == [stored[row] for row in rows]

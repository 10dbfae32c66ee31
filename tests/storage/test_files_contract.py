"""What every place that keeps a store must do. Each test runs on a folder and on S3."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from featurestore.errors import StoreError, UsageError
from featurestore.storage.documents import group
from featurestore.storage.store import Store


def test_files_are_written_replaced_listed_and_deleted(store):
    root = store.root
    assert root.read("runs/a b%é#/x") is None
    for key, data in ("runs/a b%é#/x", b"old"), ("runs/a b%é#/x", b"new"), ("runs/a b%é#2/y", b""):
        root.write(key, data)
        assert root.read(key) == data
    assert root.names("runs") == ["a b%é#", "a b%é#2"]
    assert list(root.walk("runs/a b%é#")) == ["runs/a b%é#/x"]
    for _ in range(2):
        root.delete("runs/a b%é#")
    assert set(root.walk("runs")) == {"runs/zarr.json", "runs/a b%é#2/y"}
    root.delete("runs/a b%é#2/y")
    assert root.read("runs/a b%é#2/y") is None


def test_one_of_several_racing_creators_of_a_new_store_wins(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: Store(store.location).root.create("runs/x/y", b"%d" % n), range(8)))
    assert sum(won) == 1
    assert store.root.read("runs/x/y") == b"%d" % won.index(True)


def test_reading_creates_nothing(store, sample):
    assert store.datasets.names() == store.features.specs() == store.runs.ids() == []
    assert not store.features[sample.spec].holds(sample.hashes([1])).any()
    with pytest.raises(StoreError, match="no store at"):
        store.root.require()


def test_a_pickled_store_sees_the_same_rows(store, sample):
    sample.append(store, range(3))
    assert sample.is_stored(pickle.loads(pickle.dumps(store)), range(3))


@pytest.mark.parametrize(
    ("marker", "message"), [(group({"fstore_format": 3}), "Upgrade fstore"), (group({}), "not a store")]
)
def test_a_newer_or_foreign_store_is_refused_and_unharmed(store, sample, marker, message):
    sample.append(store, range(3))
    store.root.write("zarr.json", marker)
    before = store.root.walk("features")
    with pytest.raises(StoreError, match=message):
        Store(store.location).features.specs()
    with pytest.raises(StoreError, match=message):
        sample.append(Store(store.location), [4])
    assert store.root.walk("features") == before


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "..", "a/../../out", "a\\b", "a\0b", "", "x" * 300])
def test_no_name_leads_outside_the_store(store, sample, name):
    with pytest.raises(UsageError, match="cannot name"):
        store.datasets.save(sample.dataset([1], name))
    with pytest.raises(UsageError, match="cannot name"):
        store.models.save(name, {}, {})
    with pytest.raises(UsageError, match="cannot name"):
        store.models.save("model", {}, {name: b""})
    assert store.root.names("") == []


def test_features_are_read_by_hash_from_all_segments(store, sample, small_chunks):
    sample.append(store, range(10))
    sample.append(store, range(5, 23))
    assert sample.is_stored(store, [22, 3, 3, 7, 0, 22])
    assert store.features[sample.spec].holds(sample.hashes([30, 2, 30, 22])).tolist() == [0, 1, 0, 1]


def test_racing_writers_of_a_record_all_see_the_same_whole_one(store):
    def save(number):
        files = {"a": b"%d" % number, "b": b"%d" % number}
        record = Store(store.location).models.save("m/0", {"writer": number}, files)
        return record.meta["writer"], record.read("a"), record.read("b")

    with ThreadPoolExecutor(6) as pool:
        ((writer, a, b),) = set(pool.map(save, range(6)))
    assert a == b == b"%d" % writer
    assert save(99) == (writer, a, b)
    assert store.models.ids("m/") == ["m/0"]
    assert len(store.root.walk("models/m")) == 3


def test_datasets_failures_and_claims_are_shared(store, sample):
    saved = store.datasets.save(sample.dataset(range(4)))
    store.failures.record({"ab" * 32: "truncated"})
    assert store.claims.take("job")
    other = Store(store.location)
    assert other.datasets.load(None).version == saved.version
    assert other.failures.load() == {"ab" * 32: "truncated"}
    assert len(other.root.names("claims")) == 1
    store.claims.release("job")
    assert other.root.names("claims") == []

import os

import pytest
from obstore.store import S3Store

import featurestore as fs
from featurestore.errors import StoreError, UsageError
from featurestore.machine import cache_folder
from featurestore.storage.store import Store
from featurestore.upkeep.compact import compact
from featurestore.upkeep.sync import sync
from featurestore.upkeep.verify import verify


@pytest.fixture
def downloads(monkeypatch):
    """The keys whose bodies the server sent."""
    keys, get = [], S3Store.get

    def counted(self, key, **options):
        response = get(self, key, **options)
        keys.append(key)
        return response

    monkeypatch.setattr(S3Store, "get", counted)
    return keys


def test_a_second_read_downloads_nothing(bucket, sample, downloads):
    sample.append(bucket, range(9))
    bucket.datasets.save(sample.dataset(range(9)))
    for is_first in True, False:
        downloads.clear()
        store = Store(bucket.location)
        assert len(store.datasets.load(None)) == 9
        assert sample.is_stored(store, range(9))
        assert bool(downloads) == is_first


def test_a_spoilt_cache_costs_only_a_download(bucket, sample, caplog):
    sample.append(bucket, range(9))
    assert sample.is_stored(bucket, range(9))
    for file in cache_folder("s3").glob("*/*"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert sample.is_stored(Store(bucket.location), range(9))
    assert not caplog.text


def test_the_cache_does_not_hide_damage_in_the_bucket(bucket, sample):
    sample.append(bucket, range(9))
    assert sample.is_stored(bucket, range(9))
    (chunk,) = (key for key in bucket.root.walk("features") if key.endswith("pool/c.0.0"))
    bucket.root.write(chunk, b"spoilt")
    assert not bucket.features[sample.spec].holds(sample.hashes(range(9))).any()
    assert not verify(bucket).sound


def test_a_store_survives_a_trip_through_a_bucket(bucket, folder, sample, tmp_path):
    bucket.datasets.save(sample.dataset(range(9)))
    for numbers in range(5), range(5, 9):
        sample.append(bucket, numbers)
    assert [(each.before, each.after) for each in compact(bucket).merged] == [(2, 1)]
    sync(bucket, folder)
    sync(folder, copy := Store(f"{bucket.location}-copy"))
    assert sample.is_stored(copy, range(9))
    assert verify(copy).sound
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"dummy-secret" not in stored


def test_a_reader_keeps_runs_in_their_own_cache(bucket, sample, monkeypatch):
    sample.append(bucket, range(3))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    store = Store(bucket.location)
    store.runs.save("mine", {}, {"scores": b"1"})
    assert store.runs.load("last").read("scores") == b"1"
    assert store.runs.shared.ids() == []
    with pytest.raises(StoreError, match="access was refused"):
        sample.append(store, [5])


def test_a_missing_bucket_is_named(bucket, fstore):
    assert "no such bucket" in fstore("ls", "--store", "s3://absent/store", status=1).stderr


def test_refused_keys_are_not_shown(bucket, fstore, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-stranger")
    done = fstore("ls", "--store", bucket.location, status=1)
    assert "access was refused" in done.stderr
    assert "dummy" not in done.stdout + done.stderr


@pytest.mark.parametrize("endpoint", ["127.0.0.1:9", "http://me:dummy@127.0.0.1:9"])
def test_a_malformed_endpoint_is_explained_but_not_shown(monkeypatch, endpoint):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    with pytest.raises(StoreError, match="must look like") as raised:
        Store("s3://team/store").features.specs()
    assert "dummy" not in str(raised.value)


def test_a_server_that_is_down_is_explained():
    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    with pytest.raises(StoreError, match="no server gave a usable answer"):
        Store("s3://team/store").features.specs()


@pytest.mark.parametrize("location", ["s3://me:dummy@team/store", "s3://", "ftp://dummy/store"])
def test_other_urls_are_refused_but_not_shown(location):
    with pytest.raises(UsageError, match="s3://bucket/prefix") as raised:
        Store(location)
    assert "dummy" not in str(raised.value)


def test_a_folder_and_a_bucket_give_the_same_predictions(bucket, folder, make_images, tmp_path):
    images, predictions = make_images(tmp_path / "images"), []
    for store in folder, bucket:
        fs.extract(store, "pixels@8", images=images)
        predictions.append(fs.load_run(store, fs.evaluate(store, "pixels", "lda").id).predictions())
    assert predictions[0].num_rows == 20
    assert predictions[0].equals(predictions[1])

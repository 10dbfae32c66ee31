import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from distributed import LocalCluster

import featurestore as fs
from featurestore.datasets.scanning import scan
from featurestore.errors import DataError
from featurestore.s3 import connect_to
from featurestore.sources.kinds import source_at


def test_a_cluster_needs_no_disk_that_it_shares(in_s3, pictures, tmp_path):
    store = fs.Store(f"s3://team/{secrets.token_hex(4)}/store")
    elsewhere = {"FSTORE_CACHE": str(tmp_path / "worker")}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, threads_per_worker=2, local_directory=tmp_path, env=elsewhere, **loopback
    ) as cluster:
        done = fs.extract(store, "hog@32", images=in_s3(pictures), scheduler=cluster.scheduler_address)
    assert done.features[0].computed == 20
    assert fs.extract(store, "hog@32").features[0].cached == 20


def test_a_table_may_name_objects_and_lie_in_s3_itself(in_s3, pictures, tmp_path):
    location = in_s3(pictures | {"t.csv": b"path,label\na/0-000.png,x\nb/0-001.png,y\nb/gone.png,y\n"})
    (tmp_path / "t.csv").write_text(f"path,label\n{location}/a/0-000.png,x\n{location}/b/0-001.png,y\n")
    remote = fs.add(tmp_path / "store", f"{location}/t.csv", dataset="two")
    assert remote.dataset["label"].tolist() == ["x", "y"]
    assert remote.left_out == {"no such file": ["b/gone.png"]}
    assert not fs.add(tmp_path / "store", tmp_path / "t.csv", dataset="two").is_new_version
    assert fs.extract(tmp_path / "store", "hog@32").images == 2


def test_a_closing_slash_and_a_neighbouring_prefix_change_nothing(in_s3, pictures):
    connect_to(f"{in_s3(pictures)}-old").put("a/1.png", b"x")
    assert scan(f"{in_s3({})}/").dataset["path"].tolist() == list(pictures)


def test_an_object_that_changes_under_its_listing_is_not_cached_under_the_old_tag(in_s3):
    source = source_at(in_s3({"1.png": b"one"}))
    source.walk()
    in_s3({"1.png": b"six"})
    with pytest.raises(OSError, match="changed while"):
        source.read("1.png", 9)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("s3://team/nothing", "no folder or file"),
        ("s3://absent/xrays", "no such bucket|no folder or file"),
        ("s3://absent", "no such bucket|no folder or file"),
        ("s3://", "Check the location"),
    ],
)
def test_a_wrong_location_is_named(in_s3, location, message):
    with pytest.raises(DataError, match=message):
        scan(location)


@pytest.fixture
def listing(monkeypatch):
    """The sizes by key that a server lists. SeaweedFS cannot hold the odd keys that S3 can."""
    sizes = {}

    class Lister(BaseHTTPRequestHandler):
        def do_GET(self):
            stamp = "<LastModified>2024-01-01T00:00:00Z</LastModified><ETag>1</ETag>"
            rows = "".join(f"<Contents><Key>{key}</Key><Size>{sizes[key]}</Size>{stamp}</Contents>" for key in sizes)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"<ListBucketResult>{rows}</ListBucketResult>".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Lister) as server:
        Thread(target=server.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield sizes
        server.shutdown()


def test_the_objects_that_stand_for_folders_are_no_files(listing):
    listing |= {"xrays/": 0, "xrays/a/": 0, "xrays/a/1.png": 5}
    assert source_at("s3://team/xrays").walk().paths == ["a/1.png"]
    assert source_at("s3://team/xrays").exists()


def test_a_key_that_is_no_path_is_named_as_the_cause(listing):
    listing["xrays/a//1.png"] = 5
    with pytest.raises(DataError, match="a key there has"):
        scan("s3://team/xrays")


def test_a_zip_in_s3_must_be_fetched(in_s3):
    with pytest.raises(DataError, match="must lie on a disk"):
        scan(in_s3({"all.zip": b"PK"}) + "/all.zip")


def test_refused_keys_stop_the_work_and_cost_no_image(in_s3, pictures, tmp_path, monkeypatch):
    store = fs.Store(tmp_path / "store")
    fs.extract(store, "hog@32", images=(location := in_s3(pictures)))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "expired-secret")
    for call in lambda: fs.extract(store, "pixels@4"), lambda: source_at(location).read("a/0-000.png", 9999):
        with pytest.raises(DataError, match="access was refused") as refusal:
            call()
        assert "expired-secret" not in str(refusal.value)
    assert not store.failures.load()
    assert fs.extract(store, "hog@32").features[0].cached == 20

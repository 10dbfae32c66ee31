import hashlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from featurestore.datasets.dataset import Dataset
from featurestore.specs import Spec
from featurestore.storage.store import Store

ACCOUNTS = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
SERVER = (
    "server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none"
    " -master.volumeSizeLimitMB=64 -volume.max=50 -volume.preStopSeconds=0"
    " -s3 -s3.port.iceberg=0 -s3.iam=false"
)


class Sample:
    """Numbered images whose vectors follow from their numbers, so that any wrong row shows."""

    spec = Spec(name="net", extractor="timm", size=8, layers=("pool", "logits"))

    @staticmethod
    def hashes(numbers):
        return [hashlib.sha256(b"%d" % number).hexdigest() for number in numbers]

    @staticmethod
    def layers(numbers):
        column = np.array(numbers, np.float32).reshape(-1, 1)
        return {"pool": column + np.arange(16, dtype=np.float32) / 16, "logits": -column.repeat(2, axis=1)}

    def append(self, store, numbers, spec=None, shift=0):
        layers = {name: rows + shift for name, rows in self.layers(numbers).items()}
        store.features[spec or self.spec].append(self.hashes(numbers), layers, "test")

    def is_stored(self, store, numbers):
        features, layers = store.features[self.spec], self.layers(numbers)
        return all(np.array_equal(features.read(self.hashes(numbers), name), layers[name]) for name in layers)

    def dataset(self, numbers, name="chest", **fields):
        columns = {
            "hash": self.hashes(numbers),
            "path": [f"{'ab'[number % 2]}/{number}é.png" for number in numbers],
            "label": ["ab"[number % 2] for number in numbers],
            "group": [""] * len(numbers),
            "split": [""] * len(numbers),
        }
        return Dataset(name, {key: np.array(values, object) for key, values in columns.items()}, **fields)


@pytest.fixture(scope="session")
def sample():
    return Sample()


@pytest.fixture
def small_chunks(monkeypatch):
    """Four rows of the sample's pool layer to a chunk."""
    monkeypatch.setattr("featurestore.storage.segments.CHUNK_BYTES", 256)


@pytest.fixture(autouse=True)
def dummy_account(monkeypatch):
    """With no keys an S3 client asks a cloud's metadata address, and with no endpoint it asks AWS."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "writer")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def free_ports(names):
    with ExitStack() as held:
        servers = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: server.getsockname()[1] for name, server in servers.items()}


def wait_for(server, action):
    for _ in range(600):
        assert server.poll() is None, "SeaweedFS stopped"
        try:
            return action().close()
        except OSError:
            time.sleep(0.1)
    pytest.fail("SeaweedFS did not start")


@pytest.fixture(scope="session")
def s3_endpoint():
    """A SeaweedFS server on loopback, with the bucket `team`."""
    if not shutil.which("weed"):
        pytest.skip("the S3 half of the store's tests needs SeaweedFS (`weed`) on PATH")
    services = ("master", "volume", "filer", "s3")
    ports = free_ports([f"{service}.{port}" for service in services for port in ("port", "port.grpc")])
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": "dummy-secret"}], "actions": actions}
        for name, actions in ACCOUNTS.items()
    ]
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too deep for a socket's name
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        paths = {"dir": "", "s3.config": "s3.json", "s3.localSocket": "s.sock", "filer.localSocket": "f.sock"}
        options = ports | {name: Path(folder, file) for name, file in paths.items()}
        command = ["weed", *SERVER.split(), *(f"-{name}={value}" for name, value in options.items())]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as server:
            try:
                bucket = Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/team/", method="POST")
                wait_for(server, lambda: build_opener(ProxyHandler({})).open(bucket))
                wait_for(server, lambda: socket.create_connection(("127.0.0.1", ports["s3.port"])))
                yield f"http://127.0.0.1:{ports['s3.port']}"
            finally:
                server.kill()


@pytest.fixture
def bucket(s3_endpoint, dummy_account, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return Store(f"s3://team/{secrets.token_hex(4)}/store")


@pytest.fixture
def folder(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)

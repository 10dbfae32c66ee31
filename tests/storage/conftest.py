import hashlib
import secrets

import numpy as np
import pytest

from featurestore.datasets.dataset import Dataset
from featurestore.specs import Spec
from featurestore.storage.store import Store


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
def no_real_account(dummy_account):
    """No test here can reach a server other than its own."""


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

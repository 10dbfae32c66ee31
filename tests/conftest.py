import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from benchmarks.s3_server import seaweedfs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before fstore does
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never touch the user's own cache, store or dataset."""
    os.environ["FSTORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("FSTORE_STORE", None)
    os.environ.pop("FSTORE_DATASET", None)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real X-ray sets are not beside the checkout")
    return folder


@pytest.fixture
def fstore(tmp_path):
    """Run the command in a scratch folder, and check its exit status."""

    def run(*arguments, status=0):
        command = [Path(sys.executable).with_name("fstore"), *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def make_images():
    """Fill class folders with distinct grey PNGs, whose stripes tell the class."""

    def make(folder, classes=("a", "b"), count=10, size=48, seed=0):
        random = np.random.default_rng(seed)
        for number, label in enumerate(classes):
            (folder / label).mkdir(parents=True, exist_ok=True)
            stripes = 40 * np.sin(np.arange(size) * (0.5 + 0.6 * number))
            for index in range(count):
                blobs = Image.fromarray(random.integers(50, 200, (16, 16), np.uint8)).resize((size, size))
                pixels = np.clip(np.asarray(blobs) + stripes, 0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / label / f"{seed}-{index:03}.png")
        return folder

    return make


@pytest.fixture(scope="session")
def stock(make_images, tmp_path_factory):
    """A store of 90 images in three classes: two per patient, in train and test splits, from two sites."""
    import featurestore as fs

    folder = tmp_path_factory.mktemp("stock")
    for seed, split in enumerate(["train", "train", "test"]):
        make_images(folder / "pictures" / split, "abc", count=10, seed=seed)
    for path in sorted(folder.glob("pictures/*/*/*.png")):
        batch, index = map(int, path.stem.split("-"))
        path.rename(path.with_name(f"{path.parent.name}{batch}{index // 2}-site{index // 2 % 2}-{index}.png"))
    fs.extract(
        fs.Store(folder / "store"),
        "lbp@32,hog@32,pixels@8",
        images=folder / "pictures",
        pattern=r"(?P<group>\w+)-(?P<site>site\d)",
        dataset="pictures",
        views="flip,rotate",
    )
    return folder


@pytest.fixture
def stocked(stock, tmp_path):
    """A copy of that store to work in, where the `fstore` fixture finds it too."""
    import featurestore as fs

    return fs.Store(shutil.copytree(stock / "store", tmp_path / "store"))


@pytest.fixture
def put_features():
    """Store a matrix, whose rows are in the dataset's order, as a feature group."""
    from featurestore.specs import Spec

    def put(store, name, matrix, dataset=None):
        spec = Spec(name=name, extractor="made", size=1, layers=("values",))
        rows = {"values": np.asarray(matrix, np.float32)}
        store.features[spec].append(store.datasets.load(dataset)["hash"], rows, "test")

    return put


@pytest.fixture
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


@pytest.fixture(scope="session")
def s3_endpoint():
    """A SeaweedFS server on loopback, with the bucket `team`."""
    if not shutil.which("weed"):
        pytest.skip("the tests of S3 need SeaweedFS (`weed`) on PATH")
    with seaweedfs() as port:
        yield f"http://127.0.0.1:{port}"

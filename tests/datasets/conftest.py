import pytest

from featurestore.datasets.describing import describe
from featurestore.datasets.scanning import scan
from featurestore.requests import Labelling


@pytest.fixture
def folder(tmp_path):
    """A folder of distinct files that pass for JPEGs. Scanning decodes nothing."""

    def make(*paths):
        for path in paths:
            file = tmp_path / "xrays" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"\xff\xd8\xff" + path.encode(errors="replace") + b"\xff\xd9")
        return tmp_path / "xrays"

    return make


@pytest.fixture
def described():
    """The labelled rows of a folder."""

    def read(root, **options):
        found = scan(root, ())
        return describe(found.dataset, found.patients, Labelling(**options))[0]

    return read

import secrets
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from featurestore.s3 import connect_to


@pytest.fixture(autouse=True)
def no_real_account(dummy_account):
    """No test here can reach a server other than its own."""


@pytest.fixture
def in_folder(tmp_path):
    def put(files):
        for path, data in files.items():
            (tmp_path / "disk" / "xrays" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "disk" / "xrays" / path).write_bytes(data)
        return str(tmp_path / "disk" / "xrays")

    return put


@pytest.fixture
def in_zip(tmp_path):
    def put(files, top="", method=ZIP_DEFLATED):
        with ZipFile(tmp_path / "xrays.zip", "w", method) as archive:
            for path, data in files.items():
                archive.writestr(top + path, data)
        return str(tmp_path / "xrays.zip")

    return put


@pytest.fixture
def in_wrapped_zip(in_zip):
    """As Finder makes it."""
    return lambda files: in_zip({"xrays/": b"", "__MACOSX/xrays/._a": b"x"} | {f"xrays/{p}": files[p] for p in files})


@pytest.fixture
def in_s3(s3_endpoint, no_real_account, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    location = f"s3://team/{secrets.token_hex(4)}/xrays"

    def put(files):
        client = connect_to(location)
        for path, data in files.items():
            client.put(path, data)
        return location

    return put


@pytest.fixture(params=["folder", "zip", "wrapped_zip", "s3"])
def put(request):
    """Puts files, as bytes by their paths, in each kind of source, and gives its location. A new kind belongs here."""
    return request.getfixturevalue(f"in_{request.param}")


@pytest.fixture(scope="session")
def pictures(make_images, tmp_path_factory):
    """Twenty PNGs in two classes."""
    folder = make_images(tmp_path_factory.mktemp("pictures"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(folder.glob("*/*"))}

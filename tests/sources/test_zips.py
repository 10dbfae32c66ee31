import struct
import tracemalloc
import warnings
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import pytest

import featurestore as fs
from featurestore.datasets.scanning import scan
from featurestore.errors import DataError
from featurestore.sources import archive
from featurestore.sources.kinds import source_at

FLAGS, PACKED_SIZE, SIZE = (8, "<H"), (20, "<I"), (24, "<I")


def rewrite(location, field, value):
    """Change a field of the first member in a zip's directory."""
    data = bytearray(Path(location).read_bytes())
    struct.pack_into(field[1], data, data.index(b"PK\x01\x02") + field[0], value)
    Path(location).write_bytes(data)
    return location


@pytest.fixture(params=["at once", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(archive, "_AT_ONCE", 0)


@pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])
def test_members_are_read_as_zipfile_reads_them(in_zip, pictures, method, either_way):
    source = source_at(location := in_zip(pictures | {"empty": b"", "long": b"abc" * 2**20}, method=method))
    with ZipFile(location) as file:
        assert all(source.read(name, 2**22) == file.read(name) for name in file.namelist())


def test_no_name_leads_outside(in_zip, pictures, tmp_path):
    (tmp_path / "secret.png").write_bytes(picture := pictures["a/0-000.png"])
    names = ["../secret.png", "a/../../secret.png", "..\\secret.png", str(tmp_path / "secret.png"), "C:/secret.png"]
    location = in_zip(pictures | dict.fromkeys(names, picture))
    link = ZipInfo("a/link.png")
    link.external_attr = 0o120777 << 16
    with ZipFile(location, "a") as file:
        file.writestr(link, "../../secret.png")
    found = scan(location)
    assert found.dataset["path"].tolist() == list(pictures)
    assert len(found.left_out["name leads outside the zip"]) == len(names)
    assert found.left_out["broken link or special file"] == ["a/link.png"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["secret.png", "xrays.zip"]


def test_windows_slashes_and_a_leading_dot_are_read_as_paths(in_zip, pictures):
    location = in_zip({path.replace("/", "\\"): data for path, data in pictures.items()}, top="./")
    assert scan(location).dataset["path"].tolist() == list(pictures)


@pytest.mark.parametrize(("encoding", "stand_in"), [("utf-8", "XX"), ("cp437", "X")])
def test_names_that_are_not_marked_as_unicode_keep_their_letters(in_zip, pictures, encoding, stand_in):
    file = Path(in_zip({f"b{stand_in}nin/1.png": pictures["a/0-000.png"], "malin/2.png": pictures["b/0-000.png"]}))
    file.write_bytes(file.read_bytes().replace(f"b{stand_in}nin".encode(), "bénin".encode(encoding)))
    assert scan(file).dataset["path"].tolist() == ["bénin/1.png", "malin/2.png"]


def test_a_folder_within_a_zip_can_be_added(in_zip, pictures, tmp_path):
    added = fs.add(tmp_path / "store", in_zip(pictures, top="chest/train/") + "/chest/train")
    assert (added.dataset.name, added.dataset["path"].tolist()) == ("chest-train", list(pictures))


def test_an_encrypted_member_says_so(in_zip, pictures):
    reason = "encrypted; unpack the zip with its password"
    assert scan(rewrite(in_zip(pictures), FLAGS, 1)).left_out == {reason: ["a/0-000.png"]}
    with pytest.raises(DataError, match=reason):
        scan(rewrite(in_zip({"1.png": b"x"}), FLAGS, 1))


def test_a_damaged_member_says_so_and_is_not_held_against_its_image(in_zip, pictures, tmp_path, either_way):
    file, store = Path(in_zip(pictures)), fs.Store(tmp_path / "store")
    fs.add(store, file)
    file.write_bytes(file.read_bytes()[:200] + b"damage" + file.read_bytes()[206:])
    assert scan(file).left_out == {"damaged in the zip; download it again": ["a/0-000.png"]}
    with pytest.raises(DataError, match="1 file changed, went or cannot be opened"):
        fs.extract(store, "hog@32")
    assert not store.failures.load()


def test_a_zip_that_is_cut_short_says_so(in_zip, pictures):
    file = Path(in_zip(pictures))
    file.write_bytes(file.read_bytes()[:9000])
    with pytest.raises(DataError, match="If its download broke off"):
        scan(file)


def test_inflation_is_limited_whatever_a_member_declares(in_zip, pictures, monkeypatch, either_way):
    files = {"a/bomb.png": b"\x89PNG" + bytes(2**26)} | pictures
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    location = in_zip(files)
    assert scan(location).left_out == {"inflates past the limit of 1 MB": ["a/bomb.png"]}
    rewrite(location, SIZE, 1000)
    tracemalloc.start()
    try:
        assert scan(location).left_out == {"damaged in the zip; download it again": ["a/bomb.png"]}
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_members_that_share_their_bytes_are_refused(in_zip, pictures):
    location = in_zip(pictures)
    with pytest.raises(DataError, match="claim more bytes than it has"):
        scan(rewrite(location, PACKED_SIZE, Path(location).stat().st_size))


def test_other_methods_and_ambiguous_names_are_left_out(in_zip, pictures):
    with warnings.catch_warnings(action="ignore"), ZipFile(location := in_zip(pictures), "a", ZIP_DEFLATED) as file:
        file.writestr("a/0-000.png", pictures["a/0-000.png"])
        file.writestr("a/0-001.png", pictures["b/0-001.png"])
        file.writestr("a/packed.png", b"x", ZIP_BZIP2)
    assert scan(location).left_out == {
        "different files of one name in the zip": ["a/0-001.png"],
        "packed by another method than deflate; unpack the zip": ["a/packed.png"],
    }


def test_a_zip_that_has_moved_is_asked_for_only_when_images_are_needed(in_wrapped_zip, pictures, tmp_path, fstore):
    fstore("extract", location := in_wrapped_zip(pictures), "--backbone", "hog@32")
    Path(location).rename(tmp_path / "moved.zip")
    fstore("extract", "--backbone", "hog@32")
    assert "fstore add IMAGES --dataset xrays" in fstore("extract", "--backbone", "pixels@4", status=1).stderr
    assert "unchanged" in fstore("add", "moved.zip").stdout

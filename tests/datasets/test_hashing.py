import hashlib
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from featurestore.datasets import file_cache
from featurestore.datasets.hashing import hash_files, inspect_files
from featurestore.sources.image_source import KEY
from featurestore.sources.local import STAMP, LocalFolder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def opened(monkeypatch):
    paths, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *rest, **more: paths.append(path) or real(path, *rest, **more))
    return paths


def write(folder, sizes):
    folder.mkdir(exist_ok=True)
    contents = [np.random.default_rng(size).bytes(size) for size in sizes]
    for size, content in zip(sizes, contents, strict=True):
        (folder / str(size)).write_bytes(content)
    return [str(folder / str(size)) for size in sizes], [hashlib.sha256(each).hexdigest() for each in contents]


def test_hashes_are_sha256_and_empty_for_what_cannot_be_read(tmp_path):
    paths, expected = write(tmp_path, [0, 1, 2**20, 2**21 + 5, *range(2, 600)])
    for _ in "first", "from the cache":
        assert hash_files([*paths, str(tmp_path / "absent"), str(tmp_path)]) == [*expected, "", ""]
    assert hash_files([]) == []


def test_unchanged_files_are_not_read_again_even_after_their_folder_is_renamed(tmp_path, opened):
    paths, expected = write(tmp_path / "before", range(20))
    hash_files(paths)
    assert sorted(opened) == sorted(paths)
    (tmp_path / "before").rename(tmp_path / "after")
    assert hash_files([str(tmp_path / "after" / str(size)) for size in range(20)]) == expected
    assert len(opened) == 20


def test_an_edit_is_seen_at_once_though_it_keeps_the_size_and_mtime(tmp_path):
    file = tmp_path / "image"
    for content in b"one", b"two", b"six":
        file.write_bytes(content)
        os.utime(file, ns=(1, 1))
        assert hash_files([str(file)]) == [hashlib.sha256(content).hexdigest()]


def test_a_fresh_file_on_a_coarse_clock_is_not_trusted(tmp_path):
    stamps = np.ones(3, STAMP)
    stamps["ctime"] = (int(time.time()) + np.array([-5, 0, 60])) * 10**9
    assert LocalFolder(str(tmp_path)).settle(stamps.view(KEY)).tolist() == [True, False, False]


def test_a_file_that_was_passed_over_is_hashed_once_it_is_wanted(tmp_path):
    paths, expected = write(tmp_path, [50])
    assert inspect_files(LocalFolder(""), paths, images_only=True).hashes.tolist() == [""]
    assert hash_files(paths) == expected


def test_a_damaged_or_unwritable_cache_changes_no_hash(tmp_path, cache, monkeypatch):
    paths, expected = write(tmp_path, range(9))
    hash_files(paths)
    (file,) = (cache / "hashes").iterdir()
    for content in file.read_bytes()[:-30], b"junk" * 500, b"":
        file.write_bytes(content)
        assert hash_files(paths) == expected
    monkeypatch.setenv("FSTORE_CACHE", paths[0])
    assert hash_files(paths) == expected


def test_the_cache_forgets_its_oldest_entries(tmp_path, monkeypatch, opened):
    monkeypatch.setattr(file_cache, "MAX_ENTRIES", 2)
    paths, _ = write(tmp_path, range(4))
    for path in paths:
        hash_files([path])
    opened.clear()
    hash_files(paths)
    assert opened == paths[:1]


def test_several_processes_share_the_cache(tmp_path):
    paths, expected = write(tmp_path, range(30))
    script = (
        "import sys; from featurestore.datasets.hashing import hash_files;"
        "print(*[hash_files([path])[0] for path in sys.argv[1:]])"
    )
    runs = [subprocess.Popen([sys.executable, "-c", script, *paths], stdout=subprocess.PIPE) for _ in range(3)]
    assert [run.communicate()[0].decode().split() for run in runs] == [expected] * 3
    assert hash_files(paths) == expected

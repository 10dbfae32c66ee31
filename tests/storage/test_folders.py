import errno
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner
from featurestore.cli.app import app

from featurestore.errors import StoreError
from featurestore.storage.store import Store
from featurestore.upkeep.verify import verify

TEAM, ANN, BOB, GUEST = 61000, 61001, 61002, 61003


def test_the_default_store_comes_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Store().location == str(tmp_path / "store")
    monkeypatch.setenv("FSTORE_STORE", "other")
    assert Store().location == str(tmp_path / "other")


def test_a_folder_with_only_a_readme_becomes_a_store(tmp_path, sample):
    (tmp_path / "README.md").write_text("The default store")
    sample.append(Store(tmp_path), [1])
    assert sample.is_stored(Store(tmp_path), [1])


def test_a_folder_of_other_files_is_left_alone(tmp_path, sample):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(StoreError, match="not a store"):
        sample.append(Store(tmp_path), [1])
    with pytest.raises(StoreError, match="Give --store a folder"):
        sample.append(Store(tmp_path / "thesis.tex"), [1])
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


def test_links_lead_nothing_outside_the_store(folder, sample, tmp_path):
    sample.append(folder, [1])
    (outside := tmp_path / "outside").mkdir()
    (outside / "precious").touch()
    Path(folder.location, "runs").symlink_to(outside)
    Path(folder.location, folder.features[sample.spec].key, "link").symlink_to(outside)
    for action in folder.root.read, folder.root.delete, lambda key: folder.root.write(key, b"x"):
        for key in "runs/precious", "features/../../outside/precious":
            with pytest.raises(StoreError):
                action(key)
    folder.root.delete(folder.features[sample.spec].key)
    assert [(file.name, file.read_bytes()) for file in outside.iterdir()] == [("precious", b"")]


def test_a_full_disk_is_explained_and_harms_nothing(folder, sample, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sample.append(folder, range(3))
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="free some space"):
        patch.setattr(os, "fsync", fail)
        sample.append(folder, range(3, 6))
    assert sample.is_stored(folder, range(3))
    assert verify(folder).sound
    assert not verify(folder).leftovers


def test_reading_and_saving_a_run_import_no_heavy_library(folder, sample):
    sample.append(folder, range(3))
    folder.datasets.save(sample.dataset(range(3)))
    script = f"""
import sys
from featurestore.upkeep.ls import Store, ls
store = Store({folder.location!r})
dataset = store.datasets.save(store.datasets.load(None))
store.features[store.features.specs()[0]].read(dataset["hash"], "pool")
store.runs.save("run", {{}}, {{"a": b""}})
ls(store)
print(*{{"zarr", "obstore", "pandas", "pyarrow.dataset", "dask"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.fixture
def home():
    """A scratch folder that other Unix users can enter."""
    if os.geteuid():
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@contextmanager
def acting_as(user):
    """Real ids and a strict umask, taken on in this process: the user may have no right to start Python."""
    groups, group, umask = os.getgroups(), os.getegid(), os.umask(0o077)
    os.setgroups([] if user == GUEST else [TEAM])
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)
        os.umask(umask)


def test_two_users_of_a_group_write_and_a_guest_evaluates_without_the_images(home, make_images):
    def run(user, *arguments):
        cache = {"FSTORE_CACHE": str(home / str(user))}
        invoke = partial(CliRunner().invoke, app, env=cache, catch_exceptions=False)
        # A rehearsal as root imports what the command needs.
        invoke([*arguments, "--store", str(home / "rehearsal")], env={})
        with acting_as(user):
            result = invoke([*arguments, "--store", str(home / "store")])
        assert result.exit_code == 0
        return result.stdout

    (store := home / "store").mkdir()
    os.chown(store, ANN, TEAM)
    store.chmod(0o775)
    for seed, user in enumerate([ANN, BOB]):
        images = make_images(home / "images", count=5, seed=seed)
        run(user, "extract", str(images), "--backbone", "pixels@8")
    run(BOB, "compact")
    assert {file.stat().st_gid for file in store.rglob("*")} == {TEAM}
    assert len(list(store.glob("features/pixels-*/*/zarr.json"))) == 1

    shutil.rmtree(images)
    assert "nb" in run(GUEST, "evaluate", "--features", "pixels", "--clf", "nb")
    assert "Runs" in run(GUEST, "ls")
    assert "Runs" not in run(ANN, "ls")
    with pytest.raises(StoreError, match="Ask its owner"):
        run(GUEST, "rm", "pixels", "--yes")

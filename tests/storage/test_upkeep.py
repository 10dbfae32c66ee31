import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

import featurestore as fs
from featurestore.errors import StoreError, UsageError
from featurestore.specs import Spec
from featurestore.storage.folder import Folder
from featurestore.storage.store import Store
from featurestore.upkeep.compact import compact
from featurestore.upkeep.ls import ls
from featurestore.upkeep.rm import rm
from featurestore.upkeep.sync import sync
from featurestore.upkeep.verify import verify


@pytest.fixture
def team(folder, sample):
    """Two datasets, a set with a view, a trained model of two networks, and a run on each dataset."""
    for name, numbers in ("chest", range(6)), ("knee", range(6, 10)):
        folder.datasets.save(sample.dataset(numbers, name))
        meta = {"created": name, "dataset": name, "summary": "<lda>", "score": 0.75}
        folder.runs.save(f"run-{name}", meta, {"scores": b"1"})
    for numbers in range(4), range(2, 8):
        sample.append(folder, numbers)
    sample.append(folder, range(6), replace(sample.spec, view="flip"))
    folder.models.save("abc/plan", {"name": "mine", "dataset": "chest", "summary": "2 folds"}, {})
    for network in "01":
        folder.models.save(f"abc/{network}", {}, {"weights": network.encode()})
        sample.append(folder, range(6), replace(sample.spec, name="mine", model="abc", network=network))
    folder.failures.record(dict.fromkeys(sample.hashes([9]), "empty"))
    return folder


def names(store):
    return sorted(spec.name for spec in store.features.specs())


def test_ls_shows_one_line_per_family_with_its_coverage(team):
    mine, net = ls(team).features
    assert (net.widths, net.views, net.images) == ({"pool": 16, "logits": 2}, ["flip"], 8)
    assert (net.coverage, mine.coverage) == ({"chest": 6, "knee": 2}, {"chest": 6, "knee": 0})
    assert (mine.name, mine.networks) == ("mine@8#abc", ["0", "1"])
    chunks = Path(team.location).glob("features/net-*/*/*/c.*")
    assert net.bytes == sum(chunk.stat().st_size - 4 for chunk in chunks)
    assert "chest 6/6, knee 2/4" in ls(team)._repr_html_()
    assert "&lt;lda&gt;" in ls(team)._repr_html_()


def test_ls_of_one_dataset_leaves_out_the_rest(team):
    listing = ls(team, dataset="knee")
    assert [entry.spec.name for entry in listing.features] == ["net"]
    assert ([run.id for run in listing.runs], listing.models) == (["run-knee"], [])


def test_every_command_prints_a_table_or_json(team, fstore):
    assert "75.00%" in fstore("ls").stdout
    assert "is empty" in fstore("ls", "--store", "new").stdout
    assert json.loads(fstore("ls", "--json").stdout)["datasets"][0]["classes"] == {"a": 3, "b": 3}
    assert json.loads(fstore("sync", "store", "copy", "--json").stdout)["complete"]
    assert json.loads(fstore("compact", "--json").stdout)["merged"][0]["after"] == 1
    assert json.loads(fstore("rm", "knee", "--yes", "--json").stdout)["removed"]
    assert "The store is sound." in fstore("verify", "--store", "copy").stdout
    assert "no store at" in fstore("verify", "--store", "typo", status=1).stderr


@pytest.mark.parametrize(("answer", "left"), [("y\n", ["chest"]), ("n\n", ["chest", "knee"]), ("", ["chest", "knee"])])
def test_rm_shows_what_goes_and_asks(team, answer, left):
    command = [Path(sys.executable).with_name("fstore"), "rm", "knee", "--store", team.location]
    done = subprocess.run(command, input=answer, capture_output=True, text=True)
    assert "To be removed" in done.stderr
    assert (team.datasets.names(), done.returncode) == (left, len(left) - 1)


def test_rm_takes_views_networks_and_weights_along(team):
    assert not rm(team, "net").removed
    rm(team, "mine", yes=True)
    assert (names(team), team.models.ids()) == (["net", "net"], [])
    rm(team, "net", yes=True)
    rm(team, "last", yes=True)
    assert (names(team), team.runs.ids(), team.datasets.names()) == ([], ["run-chest"], ["chest", "knee"])


@pytest.mark.parametrize(
    "what",
    ["", "run", "ne", "features", "features/", "features/..", "../store", "/", "runs/zarr.json", "chest@"],
)
def test_rm_refuses_what_names_no_one_thing(team, what):
    before = sorted(Path(team.location).rglob("*"))
    with pytest.raises(UsageError):
        rm(team, what, yes=True)
    assert sorted(Path(team.location).rglob("*")) == before


def test_rm_does_not_guess_between_a_dataset_and_features(team, sample):
    team.datasets.save(sample.dataset([1], "net"))
    with pytest.raises(UsageError, match="datasets/net"):
        rm(team, "net", yes=True)
    assert rm(team, "datasets/net", yes=True).removed


def test_rm_for_one_dataset_spares_features_that_others_use(team):
    with pytest.raises(UsageError, match="serves chest, knee"):
        rm(team, "net", dataset="chest", yes=True)
    assert rm(team, "mine", dataset="chest", yes=True).removed


def test_sync_copies_everything_once_even_after_compaction(team, sample, tmp_path):
    copy = Store(tmp_path / "copy")
    sample.append(copy, [50])
    sync(team, copy)
    assert sample.is_stored(copy, [*range(8), 50])
    assert (ls(copy).runs, ls(copy).models) == (ls(team).runs, ls(team).models)
    assert copy.failures.load() == team.failures.load()
    compact(team)
    assert not any(item.copied for item in sync(team, copy).items)


@pytest.fixture
def all_whole(monkeypatch):
    monkeypatch.setattr("featurestore.upkeep.sync._LEAST_WHOLE_BYTES", 0)


def contents(store):
    """Of each file of each segment's arrays."""
    return sorted(file.read_bytes() for file in Path(store.location).glob("features/*/*/*/*"))


def test_sync_copies_whole_segments_file_by_file(folder, sample, tmp_path, monkeypatch, all_whole, small_chunks):
    for numbers in range(9), range(9, 14):
        sample.append(folder, numbers)
    monkeypatch.delattr("featurestore.storage.segments._encode")
    (item,) = sync(folder, copy := Store(tmp_path / "copy")).items
    assert (item.copied, item.present) == (14, 0)
    assert contents(copy) == contents(folder)
    assert sample.is_stored(copy, range(14))
    assert (verify(copy).damage, verify(copy).leftovers) == ([], [])


def test_sync_takes_no_row_twice_and_changes_no_vector(folder, sample, tmp_path, all_whole):
    copy = Store(tmp_path / "copy")
    sample.append(copy, [8])
    sample.append(folder, range(4))
    sample.append(folder, range(2), shift=1)
    sample.append(folder, [8], shift=1)
    sample.append(folder, range(3, 8))
    assert [(item.copied, item.present) for item in sync(folder, copy).items] == [(8, 1)]
    assert sample.is_stored(copy, range(9))
    assert [len(hashes) for _, hashes in copy.features[sample.spec].segments()] == [1, 4, 4]


def test_sync_merges_small_segments(folder, sample, tmp_path):
    for number in range(5):
        sample.append(folder, [number])
    sync(folder, copy := Store(tmp_path / "copy"))
    assert len(copy.features[sample.spec].segments()) == 1


def test_sync_gives_the_first_releases_arrays_names_for_their_dimensions(tmp_path, all_whole):
    sync(Path(__file__).with_name("format-1"), tmp_path / "copy")
    arrays = [json.loads(file.read_text()) for file in tmp_path.glob("copy/features/*/*/*/zarr.json")]
    assert {array["dimension_names"][0] for array in arrays} == {"image"}


def test_sync_of_one_dataset_reveals_nothing_of_another(team, sample, tmp_path, all_whole):
    sync(team, copy := Store(tmp_path / "copy"), dataset="chest")
    assert copy.features[sample.spec].hashes() == sample.hashes(range(6))
    assert (copy.datasets.names(), copy.runs.ids(), copy.failures.load()) == (["chest"], ["run-chest"], {})


def test_sync_of_one_dataset_leaves_behind_a_run_that_was_tested_on_another(stocked, make_images, tmp_path):
    fs.extract(stocked, "pixels@8", images=make_images(tmp_path / "other", "abc", count=3, seed=9))
    own = fs.evaluate(stocked, "pixels", dataset="pictures")
    fs.evaluate(stocked, "pixels", dataset="pictures", test_dataset="other")
    sync(stocked, copy := Store(tmp_path / "copy"), dataset="pictures")
    assert copy.runs.ids() == [own.id]


@pytest.mark.parametrize(("features", "models"), [("net", []), ("mine", ["abc/0", "abc/1", "abc/plan"])])
def test_sync_of_features_takes_views_networks_and_weights_along(team, tmp_path, features, models):
    sync(team, copy := Store(tmp_path / "copy"), features=features)
    assert (names(copy), copy.models.ids(), copy.runs.ids()) == ([features] * 2, models, [])


def test_sync_into_its_own_source_is_refused(team):
    with pytest.raises(UsageError, match="inside"):
        sync(team, f"{team.location}/features/copy")


def fail_from(patch, method, call):
    """Stands in for a kill: that call of the folder's method and all later ones do nothing."""
    calls, real = count(), getattr(Folder, method)

    def failing(*arguments):
        if next(calls) >= call:
            raise OSError("interrupted")
        return real(*arguments)

    patch.setattr(Folder, method, failing)


@pytest.mark.parametrize("call", range(0, 40, 7))
def test_an_interrupted_sync_leaves_a_sound_store_and_resumes(team, sample, tmp_path, monkeypatch, call, all_whole):
    copy = Store(tmp_path / "copy")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="interrupted"):
        fail_from(patch, "write", call)
        sync(team, copy)
    assert verify(copy).damage == []
    assert sync(team, copy).complete
    assert sample.is_stored(copy, range(8))


@pytest.mark.parametrize(("method", "call"), [("write", 0), ("write", 6), *(("delete", n) for n in range(4))])
def test_an_interrupted_compaction_loses_nothing(team, sample, monkeypatch, method, call):
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="interrupted"):
        fail_from(patch, method, call)
        compact(team)
    assert sample.is_stored(team, range(8))
    assert verify(team).damage == []


def test_leftovers_go_only_on_request_and_when_over_a_day_old(team, sample):
    features = team.features[sample.spec].key
    old = [f"{features}/old", "runs/old/1234", "runs/run-knee/1234", "datasets/chest/.partial-1"]
    for key in [f"{key}/file" for key in old[:3]] + old[3:]:
        team.root.write(key, b"x")
    for file in Path(team.location).rglob("*"):
        os.utime(file, (0, 0))
    team.root.write(f"{features}/new/pool/c.0.0", b"x")
    assert compact(team).pruned == []
    assert sorted(compact(team, prune=True).pruned) == sorted(old)
    report = verify(team)
    assert (report.damage, report.leftovers, report.checked["runs"]) == ([], [f"{features}/new"], 2)


def test_a_store_of_format_1_still_opens(sample):
    store = Store(Path(__file__).with_name("format-1"))
    assert store.features.specs() == [Spec(name="net", extractor="timm", size=8, layers=("pool", "logits"))]
    assert sample.is_stored(store, range(6))
    assert store.datasets.load(None)["hash"].tolist() == sample.hashes(range(6))
    assert store.runs.load("run").read("scores") == b"0.75"
    assert store.models.load("abc/plan").meta["name"] == "mine"
    assert store.failures.load() == dict.fromkeys(sample.hashes([9]), "empty")
    assert verify(store).damage == []


def test_the_documented_plain_zarr_reader_works(sample, tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "store-format.md"
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    example = page.read_text().split("```python")[1].split("```")[0]
    version = Store("store").datasets.load(None).version
    exec(example.replace("resnet50", "net").replace("VERSION", version), names := {})
    assert names["X"].tolist() == sample.layers(range(6))["pool"].tolist()

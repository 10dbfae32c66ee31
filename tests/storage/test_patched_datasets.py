"""Versions of large datasets, which are stored as patches. Here every dataset counts as large."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import featurestore as fs
from featurestore.errors import DamageError
from featurestore.storage import versions
from featurestore.storage.root import Root
from featurestore.storage.store import Store


@pytest.fixture(scope="module", autouse=True)
def all_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(versions, "_LEAST_PATCHED_ROWS", 0)
        yield


def save_line(store, datasets):
    saved = []
    for dataset in datasets:
        saved.append(store.datasets.save(replace(dataset, parents=tuple(each.version for each in saved[-1:]))))
    return saved


@pytest.fixture
def line(folder, sample):
    return save_line(folder, [sample.dataset(range(start, 1000 + 3 * start), root="/images") for start in range(4)])


def facts(dataset):
    return vars(dataset) | {"columns": [(name, values.tolist()) for name, values in dataset.columns.items()]}


def are_stored(store, datasets):
    return all(facts(Store(store.location).datasets.read(each.name, each.version)) == facts(each) for each in datasets)


def file_of(store, dataset):
    return Path(store.location, store.datasets.key(dataset.name, dataset.version))


def format_of(store):
    return json.loads(store.root.read("zarr.json"))["attributes"]["fstore_format"]


def meanwhile(monkeypatch, method, dataset, action):
    """Act once, just before the store first calls a method on that version's file."""
    real = getattr(Root, method)

    def late(root, key, *arguments):
        if dataset.version in key:
            monkeypatch.setattr(Root, method, real)
            action()
        return real(root, key, *arguments)

    monkeypatch.setattr(Root, method, late)


@given(st.lists(st.tuples(*[st.sets(st.integers(0, 39), max_size=4)] * 2, st.booleans()), min_size=2, max_size=5))
def test_any_history_comes_back_as_saved(sample, steps):
    datasets = []
    for absent, relabelled, is_swapped in steps:
        numbers = [number for number in range(40) if number not in absent]
        numbers[:2] = numbers[1::-1] if is_swapped else numbers[:2]
        dataset = sample.dataset(numbers)
        datasets.append(dataset.labelled(np.where(np.isin(numbers, list(relabelled)), "c", dataset["label"])))
    with tempfile.TemporaryDirectory() as location:
        assert are_stored(Store(location), save_line(Store(location), datasets))


def test_adding_a_few_files_stores_only_their_rows(folder, make_images, tmp_path):
    fs.add(folder, images := make_images(tmp_path / "images", count=20, size=8))
    second = fs.add(folder, make_images(images, count=1, size=8, seed=1)).dataset
    assert pq.read_table(file_of(folder, second))["+path"].to_pylist() == ["a/1-000.png", "b/1-000.png"]
    assert facts(folder.datasets.load()) == facts(second)


def test_no_older_reader_takes_a_patch_for_a_dataset(folder, sample):
    (first,) = save_line(folder, [sample.dataset(range(9))])
    assert format_of(folder) == 1
    second = folder.datasets.save(sample.dataset(range(10), parents=(first.version,)))
    assert format_of(folder) == 2
    assert "hash" not in pandas.read_parquet(file_of(folder, second))
    origin = pq.read_metadata(file_of(folder, second)).metadata[b"fstore"].splitlines()[0]
    assert json.loads(origin)["version"] != second.version


def test_the_documented_reader_of_patches_works(folder, line):
    page = Path(__file__).parents[2] / "docs" / "store-format.md"
    exec(page.read_text().split("### Patches")[1].split("```python")[1].split("```")[0], names := {})
    for each in line:
        rows = names["read_version"](f"{folder.location}/datasets/chest", each.version)
        assert list(rows.to_dict("list").items()) == facts(each)["columns"]


def test_small_datasets_and_large_changes_stay_whole(folder, sample, monkeypatch):
    save_line(folder, [sample.dataset(range(size), "doubled") for size in (10, 20)])
    monkeypatch.setattr(versions, "_LEAST_PATCHED_ROWS", 100)
    save_line(folder, [sample.dataset(range(size)) for size in (98, 99)])
    assert format_of(folder) == 1


def test_a_long_history_is_read_from_a_few_files(folder, sample, monkeypatch):
    monkeypatch.setattr(versions, "_MOST_PATCHES", 3)
    saved = save_line(folder, [sample.dataset(range(100 + size)) for size in range(12)])
    assert are_stored(folder, saved)
    keys, read = [], Root.read
    monkeypatch.setattr(Root, "read", lambda root, key: keys.append(key) or read(root, key))
    for each in saved:
        keys.clear()
        folder.datasets.read(each.name, each.version)
        assert len(keys) <= 4


@pytest.mark.parametrize("gone", range(4))
@pytest.mark.parametrize("form", ["chest@{}", "datasets/chest/{}.parquet"])
def test_rm_of_a_version_keeps_all_others(folder, line, gone, form):
    assert len(fs.rm(folder, form.format(line.pop(gone).version), yes=True).items) == 1
    assert folder.datasets.versions("chest") == sorted(each.version for each in line)
    assert are_stored(folder, line)


def test_two_people_who_add_at_once_keep_both_versions(store, sample):
    (first,) = save_line(store, [sample.dataset(range(20))])
    both = [store.datasets.save(sample.dataset([*range(20), new], parents=(first.version,))) for new in (20, 21)]
    fs.rm(store, f"chest@{first.version}", yes=True)
    assert store.datasets.head_versions("chest") == sorted(each.version for each in both)
    assert are_stored(store, both)


def test_an_add_outlives_the_rm_of_its_base_whichever_comes_first(folder, sample, line, tmp_path, monkeypatch):
    new = sample.dataset(range(3, 1020), parents=(line[-1].version,))
    new = Store(tmp_path / "elsewhere").datasets.save(new)
    fs.sync(folder, other := Store(tmp_path / "other"))
    meanwhile(monkeypatch, "write", new, lambda: folder.datasets.remove("chest", line[-1].version))
    folder.datasets.save(new)
    meanwhile(monkeypatch, "delete", line[-1], lambda: other.datasets.save(new))
    other.datasets.remove("chest", line[-1].version)
    assert are_stored(folder, [new]) and are_stored(other, [new])


def test_a_reader_outlives_the_rm_of_a_base(folder, line, monkeypatch):
    meanwhile(monkeypatch, "read", line[1], lambda: folder.datasets.remove("chest", line[1].version))
    assert are_stored(folder, line[-1:])


def test_sync_copies_patches_as_they_are_and_after_their_bases(folder, line, tmp_path):
    copy = Store(tmp_path / "copy")
    copy.datasets.copy_from(folder.datasets, "chest", line[2].version)
    assert are_stored(copy, line[:3])
    assert [(item.copied, item.present) for item in fs.sync(folder, copy).items] == [(1, 3)]
    assert all(file_of(copy, each).read_bytes() == file_of(folder, each).read_bytes() for each in line)
    assert format_of(copy) == 2


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[1:])])
def test_a_spoilt_base_is_named_and_healed_or_removed_with_what_needs_it(folder, line, tmp_path, harm):
    fs.sync(folder, tmp_path / "backup")
    harm(file_of(folder, line[1]))
    assert not fs.verify(folder).sound
    assert not fs.sync(folder, tmp_path / "partial").complete
    assert fs.verify(tmp_path / "partial").sound
    fs.sync(tmp_path / "backup", folder)
    assert are_stored(folder, line)

    harm(file_of(folder, line[1]))
    with pytest.raises(DamageError, match=line[1].version) as raised:
        folder.datasets.load()
    fs.rm(folder, raised.value.cure.split("'")[1], yes=True)
    assert fs.verify(folder).sound
    assert facts(folder.datasets.load()) == facts(line[0])


def test_rm_of_a_sound_patch_on_a_damaged_base_takes_nothing_that_a_sync_would_heal(folder, line):
    name = line[0].name
    Path(folder.location, folder.datasets.key(name, line[0].version)).write_bytes(b"spoilt")
    with pytest.raises(DamageError, match=line[0].version):
        fs.rm(folder, f"{name}@{line[1].version}")
    assert len(folder.datasets.versions(name)) == 4


def test_a_whole_version_that_only_moves_stays_whole(folder, sample, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(versions, "_LEAST_PATCHED_ROWS", 10**6)
        head = save_line(folder, [sample.dataset(range(1000 + more)) for more in (0, 3)])[-1]
    folder.datasets.save(replace(head, root="/elsewhere"))
    assert folder.datasets.load().root == "/elsewhere"
    assert json.loads(Path(folder.location, "zarr.json").read_text())["attributes"]["fstore_format"] == 1

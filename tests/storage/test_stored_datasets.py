import tempfile
from dataclasses import replace

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.errors import FstoreError, UsageError
from featurestore.storage.store import Store


@given(st.lists(st.text(), max_size=5))
def test_any_text_comes_back_as_saved(sample, notes):
    dataset = sample.dataset(range(len(notes)), root="/images", options={"keep_column": ["note"]})
    dataset = replace(dataset, columns={**dataset.columns, "note": np.array(notes, object)})
    with tempfile.TemporaryDirectory() as location:
        saved = Store(location).datasets.save(dataset)
        loaded = Store(location).datasets.load("chest")
    assert loaded["note"].tolist() == notes
    assert (loaded.root, loaded.options, loaded.version) == ("/images", dataset.options, saved.version)


def test_a_version_is_plain_parquet(folder, sample):
    saved = folder.datasets.save(sample.dataset(range(3)))
    table = pandas.read_parquet(f"{folder.location}/datasets/chest/{saved.version}.parquet")
    assert table["label"].tolist() == ["a", "b", "a"]


def test_a_version_depends_on_rows_and_parents_alone(folder, sample):
    def version(*arguments, **fields):
        return folder.datasets.save(sample.dataset(*arguments, **fields)).version

    assert version([1], root="/here") == version([1], root="/there")
    assert len({version([1]), version([2]), version([1], parents=("ab",))}) == 3


def test_the_newest_version_is_loaded_and_older_ones_by_name(folder, sample):
    assert folder.datasets.heads("chest") == []
    first = folder.datasets.save(sample.dataset([1]))
    folder.datasets.save(sample.dataset([1, 2], parents=(first.version,)))
    assert len(folder.datasets.load("chest")) == 2
    assert len(folder.datasets.load(f"chest@{first.version[:6]}")) == 1


def test_heads_that_disagree_are_named_until_a_version_joins_them(folder, sample):
    versions = tuple(folder.datasets.save(sample.dataset([number])).version for number in (1, 2))
    with pytest.raises(FstoreError) as raised:
        folder.datasets.load("chest")
    assert all(f"--dataset chest@{version}" in str(raised.value) for version in versions)
    folder.datasets.save(sample.dataset([1, 2], parents=versions))
    folder.datasets.save(sample.dataset([1, 2], parents=versions[:1]))
    assert len(folder.datasets.heads("chest")) == 2
    assert len(folder.datasets.load("chest")) == 2


def test_a_dataset_that_cannot_be_chosen_says_how_to(folder, sample):
    with pytest.raises(UsageError, match="fstore add"):
        folder.datasets.load(None)
    for name in "chest", "knee":
        folder.datasets.save(sample.dataset([1], name))
    for name, message in (None, "chest, knee"), ("chests", "Did you mean chest"), ("knee@zz", "version"):
        with pytest.raises(UsageError, match=message):
            folder.datasets.load(name)

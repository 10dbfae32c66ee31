import json
import pickle
from dataclasses import dataclass
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest

from featurestore.errors import DataError, UsageError
from featurestore.prediction.model_file import read_tree, write_tree


@dataclass(frozen=True)
class Leaf:
    values: object
    name: str = ""


@pytest.fixture
def file(tmp_path):
    write_tree(Leaf(np.arange(6, dtype=np.float32).reshape(2, 3), "six"), [Leaf], tmp_path / "tree")
    return tmp_path / "tree"


def rewritten(file, change):
    with ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with ZipFile(file, "w") as archive:
        for name, data in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, data)
    return file


def test_a_tree_comes_back_as_it_was_and_always_gives_the_same_bytes(tmp_path):
    plain = (None, True, 3, 0.1, -np.inf, "größe", b"\0\1", {"array": ("a",)})
    matrix = np.asfortranarray(np.random.default_rng(0).random((300, 4)))
    tree = Leaf((plain, Leaf(matrix), Leaf(matrix.copy("F")), np.float32(0.5)))
    for name in "first", "second":
        write_tree(tree, [Leaf], tmp_path / name)
    found = read_tree(tmp_path / "first", [Leaf]).values
    assert (found[0], found[3]) == (plain, 0.5)
    np.testing.assert_array_equal(found[2].values, matrix, strict=True)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (tmp_path / "first").stat().st_size < 1.5 * matrix.nbytes


def test_no_damaged_byte_and_no_cut_changes_the_values_in_silence(file):
    whole, refused = file.read_bytes(), 0
    for place in range(len(whole)):
        for damaged in whole[:place], whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :]:
            file.write_bytes(damaged)
            try:
                found = read_tree(file, [Leaf])
                assert (found.name, found.values.tolist()) == ("six", [[0, 1, 2], [3, 4, 5]])
            except DataError:
                refused += 1
    assert refused > 1.7 * len(whole)


@pytest.mark.parametrize(
    "change",
    [
        lambda document, _: document.update(fstore_model=2),
        lambda document, _: document.update(tree={"Branch": {}}),
        lambda document, _: document["tree"]["Leaf"].update(colour="green"),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(file, change):
    with pytest.raises(DataError, match="Upgrade fstore"):
        read_tree(rewritten(file, change), [Leaf])


def test_nothing_is_pickled_or_unpickled(file, tmp_path):
    for value in np.array([{}]), object(), Leaf(1):
        with pytest.raises((TypeError, ValueError), match=r"cannot (hold|be saved)"):
            write_tree(value, [], tmp_path / "other")
    np.save(objects := BytesIO(), np.array([{}]))
    with pytest.raises(DataError, match="damaged"):
        read_tree(rewritten(file, lambda _, members: members.update({"0.npy": objects.getvalue()})), [Leaf])


def test_a_foreign_or_missing_file_is_named_as_such(file):
    file.write_bytes(pickle.dumps([1]))
    with pytest.raises(DataError, match="is no model of fstore's"):
        read_tree(file, [Leaf])
    with pytest.raises(UsageError, match="no model file at"):
        read_tree(file.with_name("absent"), [Leaf])

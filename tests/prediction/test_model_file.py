import json
import pickle
import shutil
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from onnx import TensorProto, helper

import featurestore as fs
from featurestore.errors import DataError, UsageError, WeightsError
from featurestore.extractors.portable import Portable
from featurestore.prediction.model_file import read_tree, write_tree
from featurestore.specs import ONNX_FILE, Spec

KEPT = Path(__file__).with_name("format-1.fstore")
"""Fitted by `anova` and `lda` on `hog+pixels` of made-up images. Never write it again: users have such files."""


@dataclass(frozen=True)
class Leaf:
    values: object
    name: str = ""


@pytest.fixture
def file(tmp_path):
    write_tree(Leaf(np.arange(6, dtype=np.float32).reshape(2, 3), "six"), [Leaf], tmp_path / "tree")
    return tmp_path / "tree"


def rewritten(file, change, compression=ZIP_STORED):
    with ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with ZipFile(file, "w", compression) as archive:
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


def test_a_small_file_cannot_unfold_into_a_large_tree(file):
    many = rewritten(file, lambda document, _: document["tree"]["Leaf"].update(values=[{"array": "0.npy"}] * 9))
    assert len(set(map(id, read_tree(many, [Leaf]).values))) == 1
    with pytest.raises(DataError, match="compressed"):
        read_tree(rewritten(file, lambda *_: None, ZIP_DEFLATED), [Leaf])
    np.lib.format.write_array_header_1_0(vast := BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    with pytest.raises(DataError, match="shorter than its shape"):
        read_tree(rewritten(file, lambda _, members: members.update({"0.npy": vast.getvalue()})), [Leaf])


def test_a_file_cannot_ask_for_vast_images(tmp_path):
    def enlarge(document, _):
        document.update(json.loads(json.dumps(document).replace('"size": 4,', '"size": 100000,')))

    with pytest.raises(DataError, match="over 4096 pixels"):
        fs.load_model(rewritten(shutil.copy(KEPT, tmp_path), enlarge))


def test_a_carried_graph_reads_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("private").write_bytes(bytes(4 * 192))
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1, 3, 8, 8], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="private")
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 8, 8])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Max", ["w", "x"], ["y"])], "", *ends, [tensor])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    specs = (Spec(name="net", extractor=ONNX_FILE, size=8, layers=("pool",)),)
    with pytest.raises(WeightsError, match="cannot run"):
        Portable(specs, (0,) * 3, (1,) * 3, model.SerializeToString()).engines()
    with pytest.raises(TypeError, match="named by a path"):
        Portable(specs, (0,) * 3, (1,) * 3, "private")


def test_a_file_of_the_first_format_still_gives_its_numbers():
    rows, columns = np.mgrid[:16, :16]
    predicted = fs.load_model(KEPT).predict([((rows * 7 + columns * step) % 256).astype(np.uint8) for step in (3, 90)])
    np.testing.assert_allclose(predicted.scores, [[1, 0], [0.1725, 0.8275]], atol=1e-3)
    np.testing.assert_allclose(predicted.columns["novelty"], [1.9372, 0.64071], rtol=1e-3)

import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from skimage import data

import featurestore as fs
from featurestore.errors import DataError, UsageError, WeightsError
from featurestore.expressions import parse_terms
from featurestore.extraction.kits import with_weights
from featurestore.extractors import portable
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.graphs import Exporter
from featurestore.prediction import new_features
from featurestore.prediction.new_features import Layer, NewFeatures, in_parts
from featurestore.prediction.newcomers import Newcomers
from featurestore.storage.feature_set import FeatureSet


def layers_of(store, group):
    return [Layer(spec, spec.layers[0]) for spec in store.features.sets_of(parse_terms(group)[0])]


def matrix(features, images):
    return np.vstack([matrices[0] for _, matrices in features.of(Newcomers.of(images), {})])


@pytest.fixture
def pixels(stocked):
    return NewFeatures([layers_of(stocked, "pixels")], stocked, ())


def test_vectors_are_those_of_extract_in_parts_of_any_size(stocked, stock, monkeypatch):
    monkeypatch.setattr(new_features, "_ROWS_AT_ONCE", 32)
    features = NewFeatures([layers_of(stocked, name) for name in ("lbp", "hog")], stocked, ())
    parts = list(features.of(Newcomers.of(stock / "pictures"), {}))
    assert [len(rows) for rows, _ in parts] == [32, 32, 26]
    found = np.vstack([np.hstack(matrices) for _, matrices in parts])
    np.testing.assert_array_equal(found, fs.export(stocked, "lbp+hog").X)


@pytest.mark.parametrize(("most_bytes", "reads"), [(2**20, 1), (2 * 16 * 64 * 4, 3)])
def test_one_read_of_stored_vectors_serves_many_parts(stocked, stock, monkeypatch, most_bytes, reads):
    (layer,), expected = layers_of(stocked, "pixels"), fs.export(stocked, "pixels").X
    monkeypatch.setattr(new_features, "_ROWS_AT_ONCE", 16)
    monkeypatch.setattr(new_features, "_BYTES_AT_ONCE", most_bytes)
    calls, read = [], FeatureSet.read
    monkeypatch.setattr(FeatureSet, "read", lambda *arguments: calls.append(arguments) or read(*arguments))
    np.testing.assert_array_equal(matrix(NewFeatures([[layer]], stocked, [layer.spec]), stock / "pictures"), expected)
    assert len(calls) == reads


def test_no_part_divides_a_unit(monkeypatch):
    monkeypatch.setattr(new_features, "_ROWS_AT_ONCE", 2)
    assert [part.tolist() for part in in_parts(np.array([1, 0, 1, 1, 2, 1, 3]))] == [[1], [0, 2, 3, 5, 4], [6]]


def test_stored_vectors_are_read_and_the_others_computed(stocked, stock, make_images, tmp_path):
    (layer,) = layers_of(stocked, "pixels")
    old, new = sorted(make_images(tmp_path / "new", "a", count=2, seed=9).glob("*/*"))
    stocked.features[layer.spec].append(Newcomers.of(old).rows["hash"], {"pool": np.full((1, 64), -7, "f4")}, "test")
    found = matrix(NewFeatures([[layer]], stocked, [layer.spec]), [new, old, old.read_bytes()])
    assert (found[1:] == -7).all()
    np.testing.assert_array_equal(found[:1], matrix(NewFeatures([[layer]], stocked, ()), new))


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "1", "I;16"])
def test_bytes_pil_images_and_arrays_give_the_vectors_of_their_file(pixels, mode, tmp_path):
    image = Image.fromarray(data.chelsea())
    image = Image.fromarray(data.coins().astype(np.uint16) * 9) if mode == "I;16" else image.convert(mode)
    if mode == "RGBA":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(file := tmp_path / "one.png")
    with Image.open(file) as opened:
        forms = [file, file.read_bytes(), opened, np.asarray(image.convert("RGB") if mode == "P" else image)]
        found = np.vstack([matrix(pixels, forms), *(matrix(pixels, form) for form in forms)])
    assert found.shape == (8, 64)
    assert np.ptp(found[0]) > 0
    assert (found == found[0]).all()


def test_a_pil_image_is_turned_upright_and_floats_are_stretched_like_a_tiff(pixels, tmp_path, caplog):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(data.chelsea()).save(turned := BytesIO(), "JPEG", exif=exif)
    np.testing.assert_array_equal(*matrix(pixels, [turned.getvalue(), Image.open(turned)]))
    tifffile.imwrite(tmp_path / "deep.tif", floats := data.coins().astype(np.float32) - 1000)
    np.testing.assert_array_equal(*matrix(pixels, [tmp_path / "deep.tif", floats]))
    assert "give uint8" in caplog.text


def test_a_list_keeps_its_order_and_repeats_and_its_columns_follow_it(stock):
    first, second = sorted(stock.glob("pictures/train/a/*"))[:2]
    given = [second, first.with_name("absent.png"), np.zeros((8, 8), np.uint8), first, second]
    rows = Newcomers.of(given).with_columns({"age": [50, 60, None, 70.5, 80], "sex": "F"}).rows
    assert rows["path"].tolist() == [second.name, "2", first.name, second.name]
    assert (rows["age"].tolist(), set(rows["sex"])) == (["50", "", "70.5", "80"], {"F"})
    with pytest.raises(UsageError, match="age has 2 values for 5 images"):
        Newcomers.of(given).with_columns({"age": [1, 2]})


def test_a_table_of_paths_keeps_its_order_so_that_its_columns_meet_their_images(stock, tmp_path):
    first, second = sorted(stock.glob("pictures/train/a/*"))[:2]
    frame = pd.DataFrame({"path": list(map(str, [second, first.with_name("absent.png"), first]))})
    frame.to_csv(tmp_path / "new.csv", index=False)
    for table in frame, tmp_path / "new.csv":
        rows = Newcomers.of(table).with_columns({"age": [50, 60, 70]}).rows
        assert list(zip(rows["path"], rows["age"], strict=True)) == [(second.name, "50"), (first.name, "70")]


def test_an_open_file_is_one_image_and_a_mask_may_have_channels(pixels):
    Image.fromarray(mask := data.coins() > 100).save(file := BytesIO(), "PNG")
    expected = matrix(pixels, file.getvalue())
    for form in BytesIO(file.getvalue()), [BytesIO(file.getvalue())], np.dstack([mask] * 3):
        np.testing.assert_array_equal(matrix(pixels, form), expected)


def test_a_stack_of_arrays_is_several_images_and_any_other_shape_is_refused():
    for shape, count in ((5, 9, 9, 3), 5), ((5, 9, 9), 5), ((9, 9, 3), 1), ((9, 9, 1), 1):
        assert len(Newcomers.of(np.zeros(shape, np.uint8)).rows) == count
    for shape in (9,), (2, 3, 9, 9), (0, 9):
        with pytest.raises(UsageError, match="channels last"):
            Newcomers.of(np.zeros(shape, np.uint8))


def test_unreadable_images_are_skipped_unless_they_are_all(pixels, caplog):
    assert len(matrix(pixels, [b"no picture", data.coins()])) == 1
    assert "Skipped 0: not a JPEG" in caplog.text
    with pytest.raises(DataError, match=r"No image can be read\. 0: the file is empty"):
        matrix(pixels, b"")


@pytest.mark.parametrize("exports", [True, False])
def test_a_carried_network_needs_no_cache_and_is_held_to_its_reference(exports, make_images, tmp_path, monkeypatch):
    import timm
    import torch

    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    if not exports:
        monkeypatch.setattr(Exporter, "_exported", lambda self: None)
    torch.save(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "own.pt")
    store, images = fs.Store(tmp_path / "store"), make_images(tmp_path / "images", count=2)
    fs.extract(store, "test_resnet@32:stages", images=images, weights=weights, name="own")
    group = layers_of(store, "own:stages")
    (network,) = portable.packed_networks([with_weights(store, Kit(layer.spec)) for layer in group])
    assert (bool(network.graph), bool(network.weights)) == (exports, not exports)
    weights.unlink()
    shutil.rmtree(tmp_path / "cache" / "graphs")
    found = matrix(NewFeatures([group], fs.Store(tmp_path / "absent"), (), [network]), images)
    np.testing.assert_allclose(found, fs.export(store, "own:stages").X, atol=1e-4)
    network.reference[0][:] += 1
    with pytest.raises(WeightsError, match="other numbers here"):
        network.engines()

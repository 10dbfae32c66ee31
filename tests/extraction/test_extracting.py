import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageOps

from featurestore.adding.add import add
from featurestore.datasets import pictures
from featurestore.datasets.scanning import scan_images
from featurestore.errors import DataError, FstoreError, MissingFeaturesError, UsageError, WeightsError
from featurestore.expressions import Term, parse_terms
from featurestore.extraction.extract import extract
from featurestore.extraction.gaps import fill
from featurestore.extraction.kits import check_backbones
from featurestore.images.formats import MAX_BYTES
from featurestore.requests import AddRequest, ExtractRequest
from featurestore.specs import SURVEY, SURVEYS
from featurestore.storage.store import Store
from featurestore.upkeep.verify import verify


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def images(tmp_path, make_images):
    return make_images(tmp_path / "scans")


@pytest.fixture
def save_weights(tmp_path):
    import timm
    from safetensors.torch import save_file

    def save():
        save_file(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "own.safetensors")
        return {"weights": tmp_path / "own.safetensors", "name": "own"}

    return save


def counts(store, backbone="pixels", **options):
    extracted = extract(store, ExtractRequest(backbone, **options))
    return [(group.computed, group.cached) for group in extracted.features]


def stored(store, group, files, view=""):
    spec, layer = store.features.find(parse_terms(group)[0])
    hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    return store.features[replace(spec, view=view)].read(hashes, layer)


def pixels(files, change=lambda image: image):
    return np.float32([np.asarray(change(Image.open(file)).resize((32, 32))).ravel() / 255 for file in files])


def test_each_vector_is_stored_under_the_hash_of_its_file(store, images):
    assert counts(store, "pixels+lbp,hog", images=images) == [(20, 0)] * 3
    files = sorted(images.rglob("*.png"))
    np.testing.assert_array_equal(stored(store, "pixels", files), pixels(files))
    assert stored(store, "survey:facts", files)[:, 4].tolist() == [file.stat().st_size for file in files]


def test_renamed_shuffled_and_copied_images_are_not_extracted_again(store, images, tmp_path):
    counts(store, images=images)
    moved = images.rename(tmp_path / "moved")
    for number, file in enumerate(sorted(moved.rglob("*.png"), reverse=True)):
        file = file.rename(moved / "ab"[number % 2] / f"{number}.png")
    shutil.copy(file, moved / "a" / "copy.png")
    assert counts(store, images=moved) == [(0, 20)]


def test_ten_new_images_cost_ten(store, images, make_images):
    counts(store, images=images)
    make_images(images, count=5, seed=1)
    assert counts(store, images=images) == [(10, 20)]


def test_another_size_setting_or_view_is_another_set(store, images):
    counts(store, images=images)
    assert counts(store, "pixels,pixels@8", size=[32, 16]) == [(0, 20), (20, 0), (20, 0)]
    assert counts(store, normalise="minmax") == [(20, 0)]
    assert counts(store, views="flip,rotate") == [(0, 20), (20, 0), (20, 0), (20, 0)]
    files = sorted(images.rglob("*.png"))
    np.testing.assert_array_equal(stored(store, "pixels", files, "flip"), pixels(files, ImageOps.mirror))


def test_all_groups_share_one_decode(store, images, monkeypatch):
    decoded = []
    monkeypatch.setattr(pictures, "decode", lambda data, decode=pictures.decode: decoded.append(data) or decode(data))
    counts(store, "pixels,hog", images=images, size=[32, 64], views="flip")
    assert len(decoded) == 20


def test_an_edited_file_is_never_served_its_old_vector(store, images):
    counts(store, images=images)
    file = next(images.rglob("*.png"))
    ImageOps.invert(Image.open(file)).save(file)
    with pytest.raises(DataError, match=rf"1 edited .*{file.name}.*\n.*fstore add .*scans --dataset scans"):
        counts(store)
    assert counts(store, images=images) == [(1, 19)]
    np.testing.assert_array_equal(stored(store, "pixels", [file]), pixels([file]))


def test_a_dataset_of_one_file_is_held_against_that_file_alone(store, images, caplog):
    counts(store, images=(file := images / "a" / "0-000.png"))
    assert (counts(store), caplog.text) == ([(0, 1)], "")
    Image.new("L", (9, 9)).save(file)
    with pytest.raises(DataError, match=r"1 edited .*\n.*fstore add \S*0-000.png"):
        counts(store)


def test_a_file_that_changes_during_the_work_is_not_stored_under_its_old_hash(store, images):
    counts(store, images=images, dataset="first")
    (spec,) = set(store.features.specs()) - set(SURVEYS)
    dataset, other = scan_images(images), Store(images.parent / "other")
    Image.new("L", (9, 9)).save(images / dataset["path"][0])
    with pytest.raises(DataError, match=dataset["path"][0]):
        fill(other, dataset, [spec])
    assert other.features[spec].holds(dataset["hash"]).tolist() == [False] + [True] * 19


def test_new_files_are_mentioned_and_not_added_unasked(store, images, make_images, caplog):
    counts(store, images=images)
    make_images(images, count=1, seed=1)
    assert counts(store) == [(0, 20)]
    assert "2 added" in caplog.text
    assert "fstore add" in caplog.text


def test_images_are_needed_only_for_what_is_missing(store, images):
    counts(store, images=images)
    shutil.rmtree(images)
    assert counts(store) == [(0, 20)]
    with pytest.raises(DataError, match="fstore add IMAGES --dataset scans"):
        counts(store, "hog")


def test_unreadable_files_are_named_and_the_rest_is_kept(fstore, store, images):
    whole = next(images.rglob("*.png")).read_bytes()
    for name, data in ("empty", b""), ("cut", whole[: len(whole) // 2]), ("text", b"hello"):
        (images / "a" / f"{name}.png").write_bytes(data)
    done = fstore("extract", images, "--backbone", "pixels", "--size", 8, "--json")
    result = json.loads(done.stdout)
    assert done.stderr == ""
    assert (result["dataset"], result["images"]) == ("scans", 23)
    assert [file["path"] for file in result["skipped"]] == ["a/cut.png", "a/empty.png", "a/text.png"]
    assert result["features"][0].items() >= {"name": "pixels@8", "computed": 20, "cached": 0}.items()
    assert set(store.failures.load().values()) == {file["reason"].partition(":")[0] for file in result["skipped"]}
    assert "a/empty.png  the file is empty" in fstore("extract", "--backbone", "pixels@8").stdout
    assert "a/cut.png" in fstore("extract", "--backbone", "pixels@8", "--strict", status=1).stderr


def test_a_reason_that_quotes_a_damaged_file_keeps_the_patient_out_of_the_store(store, images, tmp_path):
    data = (Path(pydicom.__file__).parent / "data" / "test_files" / "MR_small.dcm").read_bytes()
    (images / "a" / "scan.dcm").write_bytes(data.replace(b"MONOCHROME2 ", b"SMITH^JOANNA"))
    (skipped,) = extract(store, ExtractRequest("pixels", images=images)).skipped
    assert "SMITH" in skipped.reason
    assert not any(b"SMITH" in file.read_bytes() for file in tmp_path.glob("store/**/*") if file.is_file())


def test_a_file_past_the_size_limit_is_skipped_unread(store, images, monkeypatch):
    with (images / "a" / "slide.tif").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    read_bytes, read = Path.read_bytes, []
    monkeypatch.setattr(Path, "read_bytes", lambda file: read.append(file.name) or read_bytes(file))
    (skipped,) = extract(store, ExtractRequest("pixels", images=images)).skipped
    assert "limit of 512 MB" in skipped.reason
    assert "0-000.png" in read
    assert "slide.tif" not in read


def test_files_that_are_left_out_are_mentioned(store, images, caplog):
    shutil.copy(images / "a" / "0-000.png", images / "a" / "0-000_mask.png")
    assert counts(store, images=images) == [(20, 0)]
    assert "Left out 1 file (masks): a/0-000_mask.png" in caplog.text


def test_a_recorded_failure_is_tried_again(store, images):
    dataset = add(store, AddRequest(images)).dataset
    store.failures.record({dataset["hash"][0]: "a codec was missing"})
    assert counts(store) == [(20, 0)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk.write_bytes(b"?" + chunk.read_bytes()[1:]),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:100]),
        lambda chunk: chunk.unlink(),
        lambda chunk: shutil.rmtree(chunk.parent),
        lambda chunk: [shutil.rmtree(array) for array in chunk.parents[1].glob("*/")],
    ],
    ids=["flipped", "truncated", "deleted", "half copied", "only the marker copied"],
)
@pytest.mark.parametrize("array", ["pool", "hash"])
def test_damage_is_healed(store, images, tmp_path, array, damage):
    counts(store, images=images)
    parts = tmp_path.glob(f"store/features/pixels-*/*/{array}/**/*")
    damage(next(file for file in parts if file.is_file() and file.name != "zarr.json"))
    assert not verify(store).sound
    with pytest.raises(MissingFeaturesError):
        stored(store, "pixels", images.rglob("*.png"))
    assert counts(store) == [(20, 0)]
    assert counts(store) == [(0, 20)]
    assert verify(store).sound
    files = sorted(images.rglob("*.png"))
    np.testing.assert_array_equal(stored(store, "pixels", files), pixels(files))


def test_a_changed_weights_file_is_never_served_the_old_vectors(store, images, save_weights):
    own = save_weights()
    assert counts(store, "test_resnet@32", images=images, **own) == [(20, 0)]
    assert counts(store, "test_resnet@32", **own) == [(0, 20)]
    assert counts(store, "test_resnet@32", **save_weights()) == [(20, 0)]


def test_own_weights_serve_new_images_while_their_file_is_at_hand(store, images, make_images, save_weights):
    counts(store, "test_resnet@32", images=images, **save_weights())
    spec, _ = store.features.find(Term("own"))
    new = scan_images(make_images(images.parent / "new", count=2, seed=1))
    assert fill(store, new, [spec]) == []
    assert store.features[spec].holds(new["hash"]).all()
    assert store.features[SURVEY].holds(new["hash"]).all()
    assert counts(store, "own", images=make_images(images, count=1, seed=2)) == [(2, 20)]
    save_weights()
    with pytest.raises(WeightsError, match=r"--backbone test_resnet\S*@32 --weights FILE --name own"):
        counts(store, "own", images=make_images(images, count=1, seed=3))


@pytest.mark.parametrize("options", [{"normalise": "minmax"}, {"precision": "int8"}, {"size": 64}])
def test_a_stored_name_never_stands_in_for_other_settings(store, images, options):
    counts(store, "test_resnet@32", images=images, weights="random", name="dice")
    assert counts(store, "dice", normalise="none", precision="float32") == [(0, 20)]
    with pytest.raises(UsageError, match="dice was not made with this size and these settings"):
        counts(store, "dice", **options)


def test_a_set_of_another_recipe_is_not_mixed_with_new_numbers(store, images):
    counts(store, images=images)
    older = replace(store.features.find(Term("pixels"))[0], recipe=0)
    with pytest.raises(FstoreError, match="other versions"):
        fill(store, scan_images(images), [older])


def test_random_weights_say_so(store, images):
    extracted = extract(store, ExtractRequest("test_resnet@32", images=images, weights="random", name="dice"))
    assert "Random, untrained weights: dice@32" in extracted._repr_html_()


def test_nothing_slow_is_imported_without_need(store, images, make_images, save_weights):
    def imported():
        script = f"""
import sys
from featurestore.cli.app import app
options = ["--weights", {str(file)!r}, "--name", "own", "--device", "cpu", "--store", {store.location!r}]
app(["extract", {str(images)!r}, "--backbone", "test_resnet@32,lbp", *options], standalone_mode=False)
print(*sys.modules)
"""
        modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
        return {"torch", "timm", "onnx", "onnxruntime", "numba"}.intersection(modules)

    file = save_weights()["weights"]
    (images / "a" / "broken.png").write_bytes(b"no picture")
    for seed in 1, 2:
        counts(
            store,
            "test_resnet@32,lbp",
            images=make_images(images, count=1, seed=seed),
            weights=file,
            name="own",
        )
    assert imported() == set()
    make_images(images, count=1, seed=3)
    assert imported() == {"onnxruntime", "numba"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "test_resnet", "weights": "random"}, "--weights and --name go together"),
        ({"backbone": "lbp", "weights": "random", "name": "x"}, "one network"),
        ({"backbone": "test_resnet", "weights": "random", "name": "../x"}, "cannot name features"),
        ({"backbone": "lbp", "precision": "int8"}, "--precision applies to networks"),
        ({"backbone": "lbp", "device": "gpu"}, "--device takes"),
        ({"backbone": "lbp", "views": "flop"}, "Did you mean flip"),
        ({"backbone": "lbp", "size": 0}, "A size runs"),
        ({"backbone": "lbp#abc"}, "No stored feature set"),
        ({"backbone": []}, "Say what to extract"),
    ],
)
def test_a_wrong_call_leaves_no_trace(store, images, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        extract(store, ExtractRequest(images=images, **options))
    assert not (tmp_path / "store").exists()


def test_check_passes_what_needs_no_weights_and_names_a_typo():
    check_backbones(parse_terms("lbp,rescnn@64"))
    with pytest.raises(UsageError, match="Did you mean alexnet"):
        check_backbones(parse_terms("lbp,alexnett"))

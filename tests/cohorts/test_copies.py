import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from sklearn.datasets import load_digits

import featurestore as fs
from featurestore.cohorts.copies import finding, matching
from featurestore.errors import AccessError
from featurestore.specs import SKETCH
from featurestore.storage.root import Root

RELEASED = Path(__file__).parents[1] / "storage" / "format-1-real"


def scene(seed, size=160):
    """Clouds with detail at every scale, as a photo has."""
    noise = np.random.default_rng(seed).normal(size=(3, size, size))
    clouds = sum(sigma * ndimage.gaussian_filter(each, sigma) for each, sigma in zip(noise, (1.5, 3, 8), strict=True))
    return Image.fromarray(np.clip(128 + 80 * clouds, 0, 255).astype(np.uint8))


def captioned(image):
    ImageDraw.Draw(image := image.copy()).text((4, 4), "St Mary's AP ERECT", 255, font_size=16)
    return image


def blacked_out(image):
    ImageDraw.Draw(image := image.rotate(5, Image.Resampling.BILINEAR)).rectangle((30, 40, 80, 90), 0)
    return image


ALTERATIONS = {
    "cropped": lambda image: image.crop((30, 10, 145, 140)),
    "turned": lambda image: image.rotate(23, Image.Resampling.BILINEAR),
    "turned on white": lambda image: image.rotate(-40, Image.Resampling.BILINEAR, fillcolor=255),
    "on its side": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "upside down": ImageOps.flip,
    "shifted and reflected": lambda image: Image.fromarray(ndimage.shift(image, (22, -25), mode="reflect")),
    "sheared": lambda image: image.transform(image.size, Image.Transform.AFFINE, (1, 0.2, -16, 0, 1, 0)),
    "zoomed out": lambda image: ImageOps.expand(image, 20),
    "mirrored and darkened": lambda image: ImageOps.mirror(image.rotate(8)).point(lambda level: level**2 / 400),
    "blacked out": blacked_out,
    "shrunk": lambda image: image.resize((48, 40)),
}


def stored(tmp_path, images, dataset="set", **options):
    """The store, once images are added under their names. Those that end in `.jpg` lose detail."""
    for name, image in images.items():
        (path := tmp_path / dataset / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    fs.extract(store := fs.Store(tmp_path / "store"), "pixels@8", images=tmp_path / dataset, **options)
    return store


def twins(seeds):
    pairs = ({f"{seed}.png": scene(seed), f"{seed}t.jpg": ALTERATIONS["turned"](scene(seed))} for seed in seeds)
    return {f"{'ab'[number % 2]}/{name}": image for number, pair in enumerate(pairs) for name, image in pair.items()}


def sets_of(images):
    names = list(images)
    return sorted(names[start : start + 2] for start in range(0, len(names), 2))


@pytest.fixture
def searched(monkeypatch):
    """How many images each search took for new."""
    counts, compare = [], finding.compare_pictures
    monkeypatch.setattr(finding, "compare_pictures", lambda *given: counts.append(given[1].sum()) or compare(*given))
    return counts


def test_every_kind_of_copy_is_linked_to_its_source_alone(tmp_path):
    images = {}
    for seed, (name, alter) in enumerate(ALTERATIONS.items()):
        images |= {f"a/{name}-1.png": scene(seed), f"a/{name}-2.jpg": alter(scene(seed))}
    others = {f"b/{seed}.png": scene(seed) for seed in range(100, 130)}
    assert fs.audit(stored(tmp_path, images | others)).duplicates == sets_of(images)


@pytest.mark.parametrize("processes", [False, True])
def test_fifty_copies_of_a_source_end_in_one_group(tmp_path, monkeypatch, processes):
    if processes:
        monkeypatch.setattr(matching, "_IMAGES_PER_PROCESS", 10)
    moves = np.random.default_rng(0).uniform(-15, 15, (3, 50, 3)).tolist()
    images = {
        f"{source}/{number}.jpg": scene(source).rotate(angle, Image.Resampling.BILINEAR, translate=shift)
        for source in range(3)
        for number, (angle, *shift) in enumerate(moves[source])
    }
    found = fs.audit(stored(tmp_path, images)).duplicates
    assert [(len(each), len({path[0] for path in each})) for each in found] == [(50, 1)] * 3


def test_a_shared_frame_caption_or_fill_links_nothing(tmp_path):
    images = {}
    for seed in range(12):
        (framed := scene(999)).paste(scene(seed, 120), (20, 20))
        images |= {f"a/{seed}.png": framed, f"b/{seed}.png": captioned(scene(100 + seed))}
        images[f"c/{seed}.png"] = scene(200 + seed).rotate(45)
    assert fs.audit(stored(tmp_path, images)).duplicates == []


def test_frames_of_one_camera_are_no_copies_unless_they_are_the_same_frame(tmp_path):
    noise = np.random.default_rng(0).normal(0, 5, (40, 160, 160))
    frames = np.clip(np.asarray(scene(0)) + noise, 0, 255).astype(np.uint8)
    images = {f"{'ab'[number % 2]}/{number}.png": Image.fromarray(frame) for number, frame in enumerate(frames)}
    audit = fs.audit(stored(tmp_path, images | {"a/mirrored.png": ImageOps.mirror(images["a/0.png"])}))
    assert audit.duplicates == [["a/0.png", "a/mirrored.png"]]
    assert "as a fixed camera's frames" in str(audit)


def test_digits_keep_their_score(tmp_path):
    digits, labels = (each[:600] for each in load_digits(return_X_y=True))
    pixels = (digits.reshape(-1, 8, 8) * 255 / 16).astype(np.uint8)
    store = stored(tmp_path, {f"{label}/{row}.png": Image.fromarray(pixels[row]) for row, label in enumerate(labels)})
    assert len(set(fs.evaluate(store, "pixels", "knn").arrays["group"])) > 580


def test_a_blank_tile_links_no_slides(tmp_path):
    blanks = {f"{'ab'[slide % 2]}/S{slide}/blank.png": Image.new("L", (16, 16), 255) for slide in range(20)}
    tiles = {name.replace("blank", "tile"): scene(seed, 16) for seed, name in enumerate(blanks)}
    run = fs.evaluate(stored(tmp_path, blanks | tiles, pattern=r"(?P<group>S\d+)"), "pixels")
    assert len(set(run.arrays["group"])) == 20
    assert "20 patients" in run.findings.grouping


def test_only_new_images_are_searched_whatever_rows_are_chosen(tmp_path, searched):
    store = stored(tmp_path, first := twins(range(10)))
    fs.evaluate(store, "pixels", where="path!=a/0.png")
    assert fs.audit(store).duplicates == sets_of(first)
    stored(tmp_path, {"b/late.jpg": ALTERATIONS["cropped"](scene(0)), "b/other.png": scene(50)})
    assert fs.audit(store).duplicates[0] == ["a/0.png", "a/0t.jpg", "b/late.jpg"]
    assert searched == [20, 2]


def test_copies_stay_linked_when_the_image_between_them_goes(tmp_path):
    images = {f"a/{size}.png": scene(0).resize((size, size)) for size in (100, 120, 140)}
    store = stored(tmp_path, images)
    fs.audit(store)
    rows = store.datasets.load()
    (tmp_path / "set" / rows["path"][rows["hash"].argmin()]).unlink()
    assert [len(each) for each in fs.audit(stored(tmp_path, {})).duplicates] == [2]


def test_a_repeat_reads_no_picture_and_imports_no_opencv(tmp_path):
    store = stored(tmp_path, twins(range(10)))
    fs.evaluate(store, "pixels")
    for chunk in tmp_path.glob("store/features/survey*/*/*/c.*"):
        if chunk.parent.name != "hash":
            chunk.unlink()
    script = "import sys, featurestore as fs; print(len(set(fs.evaluate(sys.argv[1], 'pixels').arrays['group'])))"
    command = [sys.executable, "-c", f"{script}; print('cv2' in sys.modules)", store.location]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["10", "False"]


def test_twins_are_found_across_datasets_and_sync_carries_one_datasets_links(tmp_path, searched):
    stored(tmp_path, twins(range(10)))
    store = stored(tmp_path, {"a/crop.jpg": ALTERATIONS["cropped"](scene(2)), "b/own.png": scene(50)}, "other")
    (overlap,) = fs.audit(store, "set", against="other").overlap
    assert (sorted(overlap.paths), overlap.other_paths) == (["a/2.png", "a/2t.jpg"], ["a/crop.jpg"])
    fs.sync(store, laptop := fs.Store(tmp_path / "laptop"), dataset="set", features="pixels")
    assert [len(search.hashes) for search in laptop.searches.all()] == [20]
    assert len(fs.audit(laptop).duplicates) == 10
    assert searched == [20, 2, 2]


def test_a_reader_pays_for_the_search_once(tmp_path, monkeypatch, searched):
    store, writing = stored(tmp_path, images := twins(range(6))), Root._writing

    def refuse(root, key):
        if root.location == store.location:
            raise AccessError("Read-only.")
        return writing(root, key)

    monkeypatch.setattr(Root, "_writing", refuse)
    assert [fs.audit(store.location).duplicates for _ in range(2)] == [sets_of(images)] * 2
    assert (searched, store.root.names("links")) == ([12], [])


@pytest.mark.parametrize("file", ["*/zarr.json", "*/*/links.npz"])
def test_damaged_links_are_reported_and_searched_again(tmp_path, file):
    fs.audit(store := stored(tmp_path, images := twins(range(6))))
    (path,) = (tmp_path / "store" / "links").glob(file)
    path.write_bytes(path.read_bytes()[:-9])
    assert not fs.verify(store).sound
    assert fs.audit(store).duplicates == sets_of(images)
    assert fs.verify(store).damage == []


def test_damaged_sketches_are_owned_up_to_until_they_are_extracted_again(tmp_path):
    store = stored(tmp_path, images := twins(range(6)))
    next(tmp_path.glob("store/features/survey-sketch*/*/sketch/c.0.0")).write_bytes(b"spoilt")
    assert "were not looked for" in str(fs.audit(store))
    fs.extract(store, "survey")
    assert fs.audit(store).duplicates == sets_of(images)


def test_an_old_store_says_what_it_missed_and_gains_sketches(tmp_path):
    store = fs.Store(shutil.copytree(RELEASED / "store", tmp_path / "store"))
    store.datasets.save(fs.Dataset(**vars(store.datasets.load()) | {"root": str(tmp_path / "gone")}))
    cure = "fstore extract --dataset kinds --backbone survey"
    assert fs.extract(store, "lbp@32").features[0].computed == 0
    assert any(text.endswith(cure) for text in fs.evaluate(store, "lbp@32").findings.notes)
    assert cure in str(fs.audit(store))
    assert "No cop" not in str(fs.audit(store))
    fs.add(store, RELEASED / "images", dataset="kinds")
    computed = {group.name: group.computed for group in fs.extract(store, "survey").features}
    assert computed == {"survey@32": 8, SKETCH.short_name: 28}  # the first release read 8 of its files otherwise
    assert fs.audit(store).caveats == []

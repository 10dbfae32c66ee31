"""The search for copies: what it finds, what it must not, and what it costs."""

import hashlib
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components

import featurestore as fs
from benchmarks import stores
from benchmarks.harness import fstore, measure
from featurestore.cohorts.copies.finding import find_copies
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.extractors.survey import SURVEYORS
from featurestore.images.picture import Picture

NETWORK = stores.SMALL
PATIENTS = {
    "kermany-224": stores.PATIENTS,
    "odir-224": r"(?P<group>\d+)_(?:left|right)",
    "ct-224": r"(?P<group>\d+)/\d+\.jpg",
    "kather-150": r"(?P<group>HE-\d+)",
}
SEARCH = """
import sys, psutil, featurestore as fs
from featurestore.cohorts.copies.finding import find_copies
store, process = fs.Store(sys.argv[1]), psutil.Process()
rows = store.datasets.load()
before = sum(process.cpu_times()[:2])
groups = find_copies(store, [rows]).groups
spent = sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(recursive=True)]) - before
planted = len(groups) // 10
print(1000 * spent / len(groups), (groups[:planted] == groups[-planted:]).mean())
"""


def augmented(pixels, random):
    """Turned, zoomed, sheared, shifted and re-exposed; perhaps also mirrored, on its side and partly blacked out."""
    height, width = pixels.shape[:2]
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-25, 25), random.uniform(0.9, 1.3))[:, :2]
    linear, middle = turn @ [[1, random.uniform(-0.1, 0.1)], [0, 1]], np.array([width, height]) / 2
    affine = np.column_stack([linear, middle * random.uniform(0.8, 1.2, 2) - linear @ middle])
    mode, fill = [(cv2.BORDER_CONSTANT, 0), (cv2.BORDER_CONSTANT, 255), (cv2.BORDER_REFLECT, 0)][random.integers(3)]
    moved = cv2.warpAffine(pixels, affine, (width, height), borderMode=mode, borderValue=[fill] * 3)
    moved = cv2.LUT(moved, np.uint8(255 * np.linspace(0, 1, 256) ** random.uniform(0.7, 1.4)))
    if random.random() < 0.3:
        x, y = random.integers(width * 4 // 5, size=2)
        moved[y : y + height // 5, x : x + width // 5] = 0
    return Image.fromarray(np.rot90(moved[:, :: random.choice([1, -1])], random.choice([0, 0, 0, 1, 2, 3])))


def pictures_in(folder):
    return sorted(folder.rglob("*.jp*g"))


def pair_count(keys):
    sizes = np.unique(keys, return_counts=True, axis=0)[1]
    return (sizes * (sizes - 1) // 2).sum()


def joined(groups, sources):
    """The share of the images whose group holds another source's too."""
    return (np.bincount(groups, sources != sources[groups])[groups] > 0).mean()


def score(groups, sources):
    recall = pair_count(np.column_stack([groups, sources])) / pair_count(sources)
    return f"pair recall {recall:.1%}, {joined(groups, sources):.1%} of images joined with another source"


def by_cosine(features):
    """The usual method, with groups named by their first row."""
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    labels = connected_components(unit @ unit.T >= 0.9, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def cases(bench):
    def dealt(name, copies):
        """Score (source, image) pairs under names that say nothing, and labels dealt at random by source."""
        folder, random, labels, source_of = bench.fresh("dealt"), np.random.default_rng(12), {}, {}
        for number, (source, image) in enumerate(copies):
            path = f"{labels.setdefault(source, random.choice(['a', 'b']))}/{number}.jpg"
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            image.save(folder / path, quality=int(random.integers(70, 96)))
            source_of[path] = list(labels).index(source)
        fs.extract(store := fs.Store(bench.fresh("dealt-store")), NETWORK, images=folder)
        rows = store.datasets.load()
        sources = np.array([source_of[path] for path in rows["path"]])
        ours = find_copies(store, [rows]).groups
        (spec,) = (each for each in store.features.specs() if each.name == NETWORK)
        usual = by_cosine(store.features[spec].read(rows["hash"], "pool"))
        grouped, leaky = (fs.evaluate(store, NETWORK, "knn(k=1)", groups=flag).results[0] for flag in (True, False))
        bench.fact(
            f"{name}, {len(rows):,} images: {score(ours, sources)}; by a cosine of 0.9, {score(usual, sources)}; "
            f"knn(k=1) {grouped.accuracy:.1%}, and ungrouped {leaky.accuracy:.1%}"
        )

    def plant(name):
        random, paths = np.random.default_rng(12), pictures_in(bench.folder(name))
        chosen = (np.asarray(Image.open(path).convert("RGB")) for path in random.choice(paths, 600, replace=False))
        dealt(name, ((source, augmented(each, random)) for source, each in enumerate(chosen) for _ in range(3)))

    def recall_flowers():
        paths = pictures_in(bench.folder("flowers-augmented"))
        dealt("flowers-augmented", ((path.name.partition(".rf.")[0], Image.open(path)) for path in paths))

    def recall_kermany():
        plant("kermany-224")

    def recall_odir():
        plant("odir-224")

    def recall_kather():
        plant("kather-150")

    def across_patients():
        for name, pattern in PATIENTS.items():
            fs.extract(store := fs.Store(bench.scratch / f"surveyed-{name}"), "survey", images=bench.folder(name))
            rows = store.datasets.load()
            patients = np.array([re.search(pattern, path)["group"] for path in rows["path"]])
            share = joined(find_copies(store, [rows]).groups, patients)
            bench.fact(f"{name}: links between different patients or slides join {share:.2%} of the images")

    def look_alikes():
        made = bench.fresh("cases")
        subprocess.run([sys.executable, bench.folder("../cases") / "make.py", made], check=True, capture_output=True)
        for folder in *sorted((made / "look-alikes").iterdir()), made / "slides":
            store, pattern = fs.Store(bench.fresh("alike-store")), r"(?P<group>S\d+)" * (folder.name == "slides")
            fs.extract(store, "pixels@16", images=folder, pattern=pattern or None)
            grouped, plain = (fs.evaluate(store, "pixels", "knn", groups=flag) for flag in (True, False))
            groups = grouped.arrays["group"]
            bench.fact(
                f"{folder.name}: {len(groups):,} images in {len(set(groups)):,} groups, "
                f"{grouped.results[0].accuracy:.1%}, and ungrouped {plain.results[0].accuracy:.1%}"
            )

    def chests(count):
        """A store of distinct chests, each a real one bent out of shape, of which the last tenth copy the first."""
        store = fs.Store(bench.scratch / f"chests-{count}")
        if store.datasets.names():
            return store
        real = [np.asarray(Image.open(path).convert("L")) for path in pictures_in(bench.folder("kermany-224"))]
        grid = np.stack(np.meshgrid(np.arange(224), np.arange(224)), axis=2).astype(np.float32)

        def chest(row):
            random = np.random.default_rng(row)
            if row >= count * 9 // 10:
                return augmented(np.asarray(chest(row - count * 9 // 10)), random)
            bend = cv2.resize(random.normal(0, 6, (9, 9, 2)).astype(np.float32), (224, 224))
            return Image.fromarray(cv2.remap(real[row % len(real)], grid + bend, None, 1, None, cv2.BORDER_REFLECT))

        hashes = np.array([hashlib.sha256(b"%d" % row).hexdigest() for row in range(count)], object)
        (glance,) = {engine.prepare for engine in SURVEYORS.values()}
        for part in np.split(np.arange(count), count // 5000):
            glances = [glance(Picture(chest(row), "PNG", "L", 224, 224, 0), "") for row in part]
            for spec, engine in SURVEYORS.items():
                layers = dict(zip(spec.layers, engine.compute(glances), strict=True))
                store.features[spec].append(hashes[part], layers, "benchmark")
        columns = {name: np.full(count, "", object) for name in CORE_COLUMNS}
        paths = np.array([f"{row:06}.png" for row in range(count)], object)
        store.datasets.save(Dataset("chests", columns | {"hash": hashes, "path": paths}))
        return store

    def cost(count):
        store = chests(count)
        bench.fresh(f"{store.location}/links")
        timing = measure([sys.executable, "-c", SEARCH, store.location])
        bench.record(f"search {count:,} images for copies", {"find_copies": timing}, {})
        spent, found = map(float, timing.output.split())
        bench.fact(f"{count:,} images: {spent:.2f} ms of CPU each, and {found:.1%} of the planted copies found")

    def cost_10k():
        cost(10_000)

    def cost_100k():
        cost(100_000)

    def first_evaluate():
        for name in "raikote-640", "kermany-224":
            fs.extract(store := fs.Store(bench.scratch / f"first-{name}"), NETWORK, images=bench.folder(name))
            shutil.rmtree(f"{store.location}/links", ignore_errors=True)
            command = fstore("evaluate", "--features", NETWORK, "--store", store.location)
            bench.record(f"evaluate {name}", {"first": measure(command), "again": measure(command)}, {})

    recalls = [recall_flowers, recall_kermany, recall_odir, recall_kather]
    return [*recalls, across_patients, look_alikes, cost_10k, cost_100k, first_evaluate]

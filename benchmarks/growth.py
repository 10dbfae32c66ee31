"""Every command on 20,000 and on 200,000 tiny images. Ten times the images may take 13 times as long."""

import numpy as np
from PIL import Image

from benchmarks.harness import fstore, measure
from featurestore.specs import Spec
from featurestore.storage.store import Store
from featurestore.upkeep.compact import compact

SIZES = 20_000, 200_000
FEATURES = "pixels@8"
SEARCH = "evaluate, searching for copies"
CLASSES = 10


def tiny_images(bench, count):
    """Distinct grey PNGs of 16 x 16: noise, over a faint pattern that tells the class."""
    folder = bench.scratch / f"tiny-{count}"
    paths = [folder / f"class-{number % CLASSES}" / f"{number:06}.png" for number in range(count)]
    if not paths[-1].exists():
        random = np.random.default_rng(0)
        patterns = random.integers(0, 32, (CLASSES, 16, 16), np.uint8)
        for number, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = patterns[number % CLASSES] + random.integers(0, 224, (16, 16), np.uint8)
            Image.fromarray(pixels).save(path, compress_level=0)
    return folder


def scatter(store):
    """Leave `compact` one set to merge at either size, in segments of 1,000 rows, as a slow network writes them."""
    compact(store)
    hashes, random = store.datasets.load()["hash"], np.random.default_rng(0)
    features = store.features[Spec(name="scattered", extractor="made", size=1, layers=("pool",))]
    for part in np.array_split(hashes, -(-len(hashes) // 1000)):
        features.append(part, {"pool": random.random((len(part), 64), np.float32)}, "benchmark")


def commands(images, work):
    """The name and the words of each command. Each must have run before the next is asked for."""
    exported, model = work / "features.npz", work / "model.fstore"
    yield "add", ["add", images]
    yield "add again", ["add", images]
    yield "extract", ["extract", "--backbone", FEATURES]
    yield "extract again", ["extract", "--backbone", FEATURES]
    yield "ls", ["ls"]
    yield "evaluate --no-copies", ["evaluate", "--features", FEATURES, "--clf", "lda", "--no-copies"]
    yield SEARCH, ["evaluate", "--features", FEATURES, "--clf", "lda,nb"]
    yield "export", ["export", "--features", FEATURES, "--out", exported]
    yield "import", ["import", exported, "--name", "imported"]
    yield "audit", ["audit"]
    yield "report", ["report", "last", "--out", work / "report.html"]
    yield "compare", ["compare", "last:1", "last:2"]
    yield "fit", ["fit", "last", "--out", model]
    yield "predict with a model file", ["predict", model, images, "--out", work / "predicted.csv"]
    yield "predict with a run", ["predict", "last", images, "--out", work / "predicted.csv"]
    yield "similar", ["similar", images / "class-0" / "000000.png", "--features", FEATURES]
    yield "verify", ["verify"]
    yield "sync", ["sync", work / "store", work / "copy"]
    scatter(Store(work / "store"))
    yield "compact", ["compact"]
    yield "rm", ["rm", FEATURES, "--yes"]


def cases(bench):
    def timings(count):
        work = bench.fresh("growth")
        work.mkdir()
        env = {"FSTORE_STORE": str(work / "store"), "FSTORE_CACHE": str(work / "cache")}
        found = {name: measure(fstore(*words), env) for name, words in commands(tiny_images(bench, count), work)}
        bench.fresh(work.name)
        return found

    def every_command():
        timings(200)  # compiles, so that the smaller size is not slowed by that
        few, many = map(timings, SIZES)
        for name in few:
            bench.fact(
                f"{name}: {few[name].seconds:.2f} s and {few[name].megabytes:,.0f} MB at {SIZES[0]:,} images, "
                f"{many[name].seconds:.2f} s and {many[name].megabytes:,.0f} MB at {SIZES[1]:,}: "
                f"{many[name].seconds / few[name].seconds:.1f} times as long (at most {20 if name == SEARCH else 13})"
            )

    yield every_command

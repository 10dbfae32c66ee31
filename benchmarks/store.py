"""Reading from a store, beside `np.load` of the same numbers with no check at all."""

import hashlib
import sys
import timeit

import numpy as np

from benchmarks.harness import fstore
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.specs import Spec
from featurestore.storage.store import Store

SPEC = Spec(name="net", extractor="timm", size=224, layers=("pool",))
READ = """
import sys
from featurestore.storage.store import Store
store = Store(sys.argv[1])
store.features[store.features.specs()[0]].read(store.datasets.load(None)["hash"], "pool")
"""
LOAD = "import sys, numpy; numpy.load(sys.argv[1])"


def prepare(bench, segments, rows, width, dataset_rows):
    """A store whose dataset is its last rows, in hash order, and an .npy file of their vectors."""
    folder = bench.scratch / f"store-{segments}x{rows}x{width}"
    store, matrix = Store(folder / "store"), folder / "matrix.npy"
    if not matrix.exists():
        bench.fresh(folder.name)
        random = np.random.default_rng(0)
        hashes = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(segments * rows)]
        for start in range(0, len(hashes), rows):
            vectors = random.random((rows, width), np.float32)
            store.features[SPEC].append(hashes[start : start + rows], {"pool": vectors}, "benchmark")
        chosen = np.array(sorted(hashes[-dataset_rows:]), object)
        paths = np.array([f"{'ab'[number % 2]}/{number:06}.png" for number in range(dataset_rows)], object)
        columns = dict.fromkeys(CORE_COLUMNS, np.full(dataset_rows, "", object))
        store.datasets.save(Dataset("images", columns | {"hash": chosen, "path": paths}))
        np.save(matrix, store.features[SPEC].read(chosen, "pool"))
    return store.location, matrix


def read_rows(store, hashes):
    return Store(store).features[SPEC].read(hashes, "pool")


def fastest(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=7))


def cases(bench):
    def compare(work, store, matrix):
        ours = {"dataset and features, digests checked": [sys.executable, "-c", READ, store]}
        bench.compare(work, ours, {"np.load": [sys.executable, "-c", LOAD, matrix]}, repeats=3)

    def read():
        store, matrix = prepare(bench, segments=20, rows=5000, width=2048, dataset_rows=100_000)
        orders = {
            "in stored order": Store(store).features[SPEC].hashes(),
            "shuffled": Store(store).datasets.load(None)["hash"],
        }
        for order, hashes in orders.items():
            ours, theirs = fastest(read_rows, store, hashes), fastest(np.load, matrix)
            bench.fact(
                f"100,000 x 2,048 {order}, within one process: {ours:.3f} s with digests checked, "
                f"np.load {theirs:.3f} s ({ours / theirs:.2f}x)"
            )
        compare("read 100,000 x 2,048", store, matrix)

    def million():
        store, matrix = prepare(bench, segments=1000, rows=1000, width=256, dataset_rows=1000)
        compare("read 1,000 of 1,000,000 x 256, in 1,000 segments", store, matrix)
        bench.compare("ls of that store", {"fstore ls": fstore("ls", "--store", store)}, {}, repeats=3)

    yield from (read, million)

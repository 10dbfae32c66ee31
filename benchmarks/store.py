"""Reading and copying a store beside `np.load` and `cp`; extracting to a far one; what a dataset's history costs."""

import hashlib
import secrets
import shutil
import sys
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import s3_server, stores
from benchmarks.growth import FEATURES, tiny_images
from benchmarks.harness import LacksData, api, fstore, measure
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.specs import Spec
from featurestore.storage.store import Store

SPEC = Spec(name="net", extractor="timm", size=224, layers=("pool",))
FAR_IMAGES = 20_000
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

    def sync():
        store, copy = stores.made(bench, 100_000, 2048, 3).location, bench.scratch / "copy"
        peers = {"cp, sync, diff": ["sh", "-c", 'cp -r "$0" "$1" && sync -f "$1" && diff -r "$0" "$1"', store, copy]}
        ours = {"fstore sync": fstore("sync", store, copy), "Python": api(f"fs.sync(store, {str(copy)!r})", store)}
        bench.compare("sync, 100,000 x 2,048", ours, peers, lambda: bench.fresh(copy.name), repeats=5)
        bench.fresh(copy.name)

    def far_bucket():
        """Tiny images, so that the round trips are all that there is to wait for."""
        if not shutil.which("weed"):
            raise LacksData("SeaweedFS's weed on PATH")
        images = tiny_images(bench, FAR_IMAGES)

        def extract(port):
            env = s3_server.account(port) | {"FSTORE_STORE": f"s3://team/{secrets.token_hex(4)}"}
            env["FSTORE_CACHE"] = str(bench.fresh("far-cache"))
            measure(fstore("add", images), env)
            return measure(fstore("extract", "--backbone", FEATURES), env)

        with s3_server.seaweedfs() as port, s3_server.delayed(port, 0.03) as far_port:
            near, far = extract(port), extract(far_port)
        bench.record(f"extract {FAR_IMAGES:,} tiny images to S3", {"30 ms away": far}, {"on loopback": near})
        bench.fact(f"Extracting to S3 with 30 ms of latency: {FAR_IMAGES / far.seconds:,.0f} images a second")

    def history():
        store, rows, adds = Store(bench.fresh("history")), 200_000, 32
        everything = stores.made(bench, rows, 1, 10).datasets.load()
        arrival, parents = np.random.default_rng(0).permutation(rows), ()
        for left in range(adds, -1, -1):
            parents = (store.datasets.save(replace(everything.take(arrival >= 5 * left), parents=parents)).version,)
            if left == adds:
                at_first = fastest(store.datasets.load)
        *patches, whole = sorted(file.stat().st_size for file in Path(store.location).glob("datasets/*/*.parquet"))
        bench.fact(
            f"A dataset of {rows:,} files takes {whole / 1e6:.1f} MB, and each of {adds} versions that add five files "
            f"{np.mean(patches) / 1e3:.1f} kB. It loads in {at_first:.2f} s before them and "
            f"{fastest(store.datasets.load):.2f} s after"
        )

    yield from (read, million, sync, far_bucket, history)

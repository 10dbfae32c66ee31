"""`evaluate` on many rows: real features up to 60,000, and made-up ones beyond."""

import json
from pathlib import Path

import numpy as np
import psutil

import featurestore as fs
from benchmarks import stores
from benchmarks.crops import NETWORK, store_of_crops
from benchmarks.harness import api, fstore, measure, peer
from featurestore.learning.kernels import LANDMARKS

MILLION, WIDTH = 1_000_000, 1280


def evaluate(store, features, clf, *options):
    """The crops are copies by design, and their groups say so. The made-up stores have had their search."""
    return fstore(
        "evaluate",
        "--features",
        features,
        "--clf",
        clf,
        *["--no-copies"] * (features == NETWORK),
        *options,
        "--store",
        store.location,
    )


def plain_matrix(store):
    path = Path(f"{store.location}.npy")
    if not path.exists():
        features = store.features[next(spec for spec in store.features.specs() if spec.name == "made")]
        hashes = features.hashes()
        matrix = np.lib.format.open_memmap(path, "w+", np.float32, (len(hashes), WIDTH))
        features.read(hashes, "pool", matrix)
    return path


def cases(bench):
    def made(rows):
        return stores.searched(stores.made(bench, rows, WIDTH, 10))

    def versus(clf, rows):
        store, dataset = store_of_crops(bench), f"crops-{rows}"
        if not (file := bench.scratch / f"{dataset}.npz").exists():
            rows_of, features = store.datasets.load(dataset), store.features.specs()
            X = store.features[next(each for each in features if each.name == NETWORK)].read(rows_of["hash"], "pool")
            np.savez(file, X=X, label=rows_of["label"].astype(str))
        ours = {
            "evaluate": evaluate(store, NETWORK, clf, "--dataset", dataset),
            "Python": api(
                f"fs.evaluate(store, {NETWORK!r}, {clf!r}, dataset={dataset!r}, copies=False)", store.location
            ),
        }
        peers = {"scikit-learn": peer("evaluate_loop.py", clf, "all", "plain", file)}
        bench.compare(f"{clf}, {rows:,} x {WIDTH:,} real features", ours, peers)

    def logreg():
        versus("logreg", 60_000)

    def knn():
        versus("knn", 60_000)

    def kelm():
        versus("kelm", 15_000)

    def landmarks():
        clf = f"kelm,kelm(landmarks={LANDMARKS})"
        command = evaluate(store_of_crops(bench), NETWORK, clf, "--dataset", "crops-20000", "--json")
        for each in json.loads(measure(command).output)["results"]:
            bench.fact(f"{each['clf']} on 20,000 rows: {each['accuracy']:.2%}, {each['seconds']:.0f} s")

    def large_kelm():
        store = made(200_000)
        bench.compare(f"kelm, 200,000 x {WIDTH:,}", {"evaluate": evaluate(store, "made", "kelm")}, {})

    def million():
        store = made(MILLION)
        floor = {"one read and one XᵀX": peer("one_product.py", plain_matrix(store))}
        bench.compare(f"lda, {MILLION:,} x {WIDTH:,}", {"evaluate": evaluate(store, "made", "lda")}, floor, repeats=2)
        for clf in "logreg", "lda,nb,ridge":
            bench.compare(f"{clf}, {MILLION:,} x {WIDTH:,}", {"evaluate": evaluate(store, "made", clf)}, {})

    def two_workers():
        from distributed import LocalCluster

        store, options = made(MILLION), {"host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=bench.scratch, **options) as cluster:
            runs, work = [], f"lda,nb,ridge, {MILLION:,} x {WIDTH:,}"
            for name, more in {"evaluate": (), "on two workers": ("--scheduler", cluster.scheduler_address)}.items():
                timing = bench.compare(work, {name: evaluate(store, "made", "lda,nb,ridge", "--json", *more)}, {})[name]
                runs.append(fs.load_run(store, json.loads(timing.output)["run"]).tally.predicted)
            peaks = [peak_of(worker.pid) for worker in cluster.workers.values()]
        bench.fact(f"Two workers peak at {peaks} MB; {(runs[0] != runs[1]).sum()} of their predictions differ")

    return [logreg, knn, kelm, landmarks, large_kelm, million, two_workers]


def peak_of(pid):
    """In MB. Linux alone tells."""
    status = Path(psutil.PROCFS_PATH, str(pid), "status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024

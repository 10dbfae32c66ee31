"""`import` beside a script that loads the file, checks it, puts it in path order and saves it."""

import numpy as np

import featurestore as fs
from benchmarks.harness import fstore, peer

FORMATS, WIDTH = ("npz", "parquet", "csv", "h5", "mat"), 768


def cases(bench):
    def compare(rows, repeats):
        for kind in FORMATS:
            file, store = write_vectors(bench.scratch, rows, kind), bench.scratch / "import-store"
            ours = {"fstore import": fstore("import", file, "--name", "theirs", "--store", store)}
            peers = {"pandas and NumPy": peer("import_vectors.py", file, bench.scratch / "imported.npz")}
            work = f"import {rows:,} x {WIDTH} from .{kind}"
            bench.compare(work, ours, peers, before=lambda: bench.fresh("import-store"), repeats=repeats)

    def small():
        compare(250, repeats=3)

    def large():
        compare(100_000, repeats=1)

    return [small, large]


def write_vectors(folder, rows, kind):
    """Seeded vectors of two classes, as `export` writes them."""
    file, store = folder / f"vectors-{rows}.{kind}", fs.Store(folder / f"vectors-{rows}-store")
    if not file.exists():
        vectors = np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
        fs.import_features(store, vectors, [f"{'ab'[row % 2]}/{row:06}.png" for row in range(rows)], name="made")
        fs.export(store, "made", file)
    return file

"""`add` beside `sha256sum`, which only hashes."""

import numpy as np
from PIL import Image

from benchmarks.harness import fstore


def cases(bench):
    def compare(work, folder):
        store, cache = bench.scratch / "add-store", bench.scratch / "add-cache"
        ours = {"fstore add": fstore("add", folder, "--store", store)}
        peers = {"sha256sum": ["find", folder, "-type", "f", "-exec", "sha256sum", "{}", "+"]}
        env = {"FSTORE_CACHE": str(cache)}

        def forget():
            bench.fresh(store.name), bench.fresh(cache.name)

        bench.compare(f"add {work}", ours, peers, before=forget, repeats=3, env=env)
        bench.compare(f"add {work} again", ours, peers, repeats=3, env=env)

    def small_files():
        compare("100,000 small files", write_small_files(bench.scratch / "small-files", 100_000))

    def kermany():
        compare("kermany-224", bench.folder("kermany-224"))

    yield small_files
    yield kermany


def write_small_files(folder, count):
    """Distinct 32 x 32 colour PNGs of about 3 kB in ten classes, as CIFAR is often unpacked."""
    paths = [folder / f"class-{number % 10}" / f"{number:06}.png" for number in range(count)]
    if not paths[-1].exists():
        random = np.random.default_rng(0)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(path, compress_level=0)
    return folder

"""`extract` from a zip, beside the same files in a folder. Each run starts with no store and no known hashes."""

import shutil

from benchmarks.extraction_inputs import deep_pngs, dicoms, made, sample
from benchmarks.harness import fstore


def cases(bench):
    def compare(folder, backbone):
        archive = bench.scratch / f"{folder.name}.zip"
        if not archive.exists():
            shutil.make_archive(str(bench.scratch / folder.name), "zip", folder.parent, folder.name)
        store, cache = bench.scratch / "sources-store", bench.scratch / "sources-cache"
        env = {"FSTORE_CACHE": str(cache)}

        def forget():
            bench.fresh(store.name), bench.fresh(f"{cache.name}/hashes")

        def extract(images):
            return fstore("extract", images, "--backbone", backbone, "--store", store)

        ours, peers = {"from the zip": extract(archive)}, {"from the folder": extract(folder)}
        bench.compare(f"{backbone} on {folder.name}", ours, peers, before=forget, repeats=3, env=env)

    def zip_network():
        compare(sample(bench, 3), "efficientnet_b0")

    def zip_descriptor():
        """Little work for each byte, so that inflating shows most."""
        for folder in bench.folder("kermany-224"), made(bench, deep_pngs), made(bench, dicoms):
            compare(folder, "hog")

    yield zip_network
    yield zip_descriptor

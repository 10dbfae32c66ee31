"""More real features than there are real images: those of seeded crops of chests, tissue and eyes."""

from pathlib import Path

import numpy as np
from PIL import Image

import featurestore as fs

COUNT, NETWORK = 60_000, "efficientnet_b0"


def store_of_crops(bench):
    """Datasets `crops-N` of the first N crops, in 13 classes. Those of one image form a group."""
    store, folder = fs.Store(bench.scratch / "crops"), bench.scratch / "crops-images"
    if not Path(store.location, "features").exists() or f"crops-{COUNT}" not in store.datasets.names():
        files = _write(_sources(bench), folder)
        for count in 15_000, 20_000, COUNT:
            fs.extract(store, NETWORK, images=files[:count], dataset=f"crops-{count}", pattern=r"(?P<group>\d+)-")
    return store


def _sources(bench):
    chests = [(path, path.parent.name + "-viral" * ("virus" in path.name)) for path in _under(bench, "kermany-224")]
    eyes = [(path, path.stem.partition("_")[2]) for path in _under(bench, "odir-224/images")]
    return chests + eyes + [(path, path.parent.name) for path in _under(bench, "kather-150")]


def _under(bench, name):
    return sorted(path for path in bench.folder(name).rglob("*") if path.is_file())


def _write(sources, folder):
    random, files = np.random.default_rng(0), []
    for number, place in enumerate(np.resize(random.permutation(len(sources)), COUNT)):
        path, label = sources[place]
        image, share = Image.open(path), random.uniform(0.5, 0.9)
        corner = random.uniform(0, 1 - share, 2) * image.size
        box = (*corner, *(corner + np.multiply(share, image.size)))
        files.append(folder / label / f"{place}-{number}.jpg")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        image.resize((224, 224), Image.Resampling.BILINEAR, box).save(files[-1], quality=90)
    return files

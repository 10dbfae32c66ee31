"""Stores to evaluate from. Each is made once per scratch folder."""

import hashlib
from pathlib import Path

import numpy as np

import featurestore as fs
from featurestore.cohorts.copies.pairs import as_pairs
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.specs import SURVEY, Spec
from featurestore.storage.hashes import packed
from featurestore.storage.searches import Search

SMALL = "mobilenetv3_small_100"
NETWORKS = ["efficientnet_b0", "resnet50.tv_in1k", SMALL]
PATIENTS = r"(?P<group>person\d+_[a-z]+|(?:NORMAL2-)?IM-\d+)"


def kermany(bench):
    store = fs.Store(bench.scratch / "kermany")
    fs.extract(store, [*NETWORKS, "hog@64"], images=bench.folder("kermany-224"), pattern=PATIENTS)
    return store


def raikote(bench):
    store = fs.Store(bench.scratch / "raikote")
    fs.extract(store, "efficientnet_b0", images=bench.folder("raikote-640") / "train")
    return store


def three_kinds(bench):
    """Chests, tissue and eyes, with the small network's features."""
    table = {"labels": bench.folder("odir-224") / "labels.csv", "path_column": "filename", "label_column": "N"}
    sets = {"kermany-224": {"pattern": PATIENTS}, "kather-150": {}, "odir-224": table | {"group_column": "ID"}}
    found = {name: fs.Store(bench.scratch / f"small-{name}") for name in sets}
    for name, options in sets.items():
        fs.extract(found[name], SMALL, images=bench.folder(name), **options)
    return found


def four_kinds(bench, groups):
    """Chests, eyes, head slices and tissue, each grouped by patient or slide."""
    eyes = {"labels": bench.folder("odir-224") / "labels.csv", "path_column": "filename", "label_column": "labels"}
    heads = {"labels": bench.folder("ct-224") / "slices.csv", "label_column": "No_Hemorrhage"}
    sets = {
        "kermany-224": {"pattern": PATIENTS},
        "odir-224": eyes | {"group_column": "ID"},
        "ct-224": heads | {"group_column": "PatientNumber"},
        "kather-150": {"pattern": r"(?P<group>HE-\d+)"},
    }
    found = {name: fs.Store(bench.scratch / f"layers-{name}") for name in sets}
    for name, options in sets.items():
        fs.extract(found[name], groups, images=bench.folder(name), **options)
    return found


def made(bench, rows, width, classes):
    """Seeded features named `made`: overlapping classes in 64 hidden dimensions, through a ReLU layer."""
    store = fs.Store(bench.scratch / f"made-{rows}x{width}x{classes}")
    if Path(store.location, "datasets").exists():
        return store
    random, spec = np.random.default_rng(0), Spec(name="made", extractor="made", size=1, layers=("pool",))
    hashes = np.array([hashlib.sha256(b"%d" % row).hexdigest() for row in range(rows)], object)
    labels = np.arange(rows) % classes
    centres, layer = 0.5 * random.normal(size=(classes, 64)), random.normal(size=(64, width)) / 8
    for part in np.array_split(np.arange(rows), -(-rows // 10_000)):
        values = (centres[labels[part]] + random.normal(size=(len(part), 64))) @ layer
        values = np.maximum(values + 0.3 * random.normal(size=values.shape), 0).astype(np.float32)
        store.features[spec].append(hashes[part], {"pool": values}, "benchmark")
        noise = {
            name: random.integers(256, size=(len(part), size), dtype=np.uint8)
            for name, size in (("thumbnail", 1024), ("fingerprint", 32))
        }
        store.features[SURVEY].append(
            hashes[part], noise | {"facts": np.zeros((len(part), 5), np.float32)}, "benchmark"
        )
    texts = {"path": [f"{row:06}.png" for row in range(rows)], "label": [f"class {each}" for each in labels]}
    columns = {name: np.array(texts.get(name, [""] * rows), object) for name in CORE_COLUMNS}
    store.datasets.save(Dataset("made", columns | {"hash": hashes}))
    return store


def searched(store):
    """A `made` store as the search for copies leaves it. Its pictures are noise, so there are none to find."""
    hashes = packed(sorted(store.datasets.load()["hash"]))
    nothing = np.zeros(len(hashes), bool)
    if not store.searches.load(hashes, nothing):
        store.searches.save(Search(hashes, nothing, nothing, nothing, np.arange(len(hashes), dtype="<i4"), as_pairs()))
    return store


def exported(store, group):
    """The file that a script would load."""
    path = Path(f"{store.location}-{group}.npz")
    if not path.exists():
        fs.export(store, group, path)
    return path

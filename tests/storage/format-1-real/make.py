"""How this folder was written, by commit 451cce9. It stands for what users have stored, so never write it again.

`images/` and `newcomers/` are drawn here, `store/` is what the release made of them, and `expected.json` and
`vectors.npz` are what the release then read from that store.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.torch
import tifffile
import timm
import torch
from PIL import Image
from pydicom import Dataset, uid

import featurestore as fs

RANDOM = np.random.default_rng(0)
GROUPS = "mobilenetv3_small_100@32,lbp(points=8,radius=2)@32,hog(cells=4,norm=l2)@32,pixels(normalise=minmax)@8"


def drawing(label):
    """From 0 to 1: blobs, under stripes that tell the class."""
    blobs = np.asarray(Image.fromarray(RANDOM.integers(50, 200, (12, 12), np.uint8)).resize((48, 48)))
    return np.clip(blobs + 40 * np.sin(np.arange(48) * {"a": 0.5, "b": 1.1}[label]), 0, 255) / 255


def levels(label, top=255):
    return np.rint(drawing(label) * top).astype("u1" if top == 255 else "u2")


def dicom(path, pixels, **tags):
    file = Dataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(pixels, "MONOCHROME2", 12)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)


for label in "ab":
    (folder := Path("images", label)).mkdir(parents=True)
    names = (folder / f"{label}{number // 2}-{number}" for number in range(100))

    def named(kind, names=names):
        return f"{next(names)}-{kind}"

    for _ in range(3):
        Image.fromarray(levels(label)).save(named("grey.png"))
        Image.fromarray(np.dstack([levels(label) for _ in range(3)])).save(named("colour.jpg"))
    tifffile.imwrite(named("8-bit.tif"), levels(label))
    Image.fromarray(levels(label, 3000)).save(named("16-bit.png"))
    Image.fromarray(levels(label).astype("u2") * 257).save(named("widened.png"))
    tifffile.imwrite(named("float.tif"), (drawing(label) * 1.2).astype("f4"))
    dicom(named("window.dcm"), levels(label, 4095), WindowCenter=2000, WindowWidth=3000)
    dicom(named("plain.dcm"), levels(label, 1000))
    Image.fromarray(np.dstack([np.zeros((48, 48, 3), "u1"), levels(label)])).save(named("black-ink.png"))
    Image.fromarray(np.dstack([levels(label)] * 3 + [np.full((48, 48), 255, "u1")])).save(named("opaque.png"))
    Path("newcomers").mkdir(exist_ok=True)
    Image.fromarray(levels(label)).save(f"newcomers/{label}.png")
shutil.copyfile("images/a/a0-0-grey.png", "images/a/a0-0-copy.png")
Path("images/b/b9-99-broken.png").write_bytes(Path("images/b/b0-0-grey.png").read_bytes()[:200])

torch.manual_seed(0)
state = timm.create_model("test_convnext", num_classes=4).half().state_dict()
safetensors.torch.save_file(state, "own.safetensors")

store = fs.Store("store")
fs.add(store, "images", dataset="kinds", pattern=r"(?P<group>[ab]\d+)-")
fs.extract(store, GROUPS)
fs.extract(store, "lbp@32", views="flip,rotate")
fs.extract(store, "test_convnext@32", weights="own.safetensors", name="own")
trained = fs.train(store, "rescnn", size=8, cv=2, epochs=2, batch=8)
runs = {
    "selection": fs.evaluate(
        store, "own+hog", "lda,svm(c=0.01|1)", select="none,anova(top=20)>relieff", combine=True, cv=3, repeats=2
    ),
    "views": fs.evaluate(store, "lbp(points=16)", "kelm,vote(lda,nb,knn(k=3))", views="flip", cv=3, rank_by="auc"),
    "trained": fs.evaluate(store, "rescnn", "lda", by="label"),
}

shutil.copytree("store", "scratch")  # predicting stores the newcomers
expected = {
    "model": trained.model,
    "runs": {
        name: {
            "id": run.id,
            "accuracies": [each.accuracy for each in run.results],
            "predicted": fs.predict(fs.Store("scratch"), run.id, "newcomers").to_arrow()["predicted"].to_pylist(),
        }
        for name, run in runs.items()
    },
}
shutil.rmtree("scratch")
Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")
vectors = {}
for spec in store.features.specs():
    features = store.features[spec]
    hashes = sorted(features.hashes())
    vectors[f"{spec.digest}-hash"] = np.array(hashes)
    vectors |= {f"{spec.digest}-{layer}": values for layer, values in features.read_layers(hashes).items()}
np.savez_compressed("vectors.npz", **vectors)

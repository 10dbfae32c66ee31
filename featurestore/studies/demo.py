"""`demo`: the whole job on a small set of real pictures."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import numpy as np
from PIL import Image
from skimage.data import lfw_subset

from featurestore.evaluation.evaluate import evaluate
from featurestore.evaluation.run import Run
from featurestore.extraction.extract import extract
from featurestore.feedback import note
from featurestore.requests import EvaluateRequest, ExtractRequest
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table

FOLDER = Path("fstore-demo")
"""The demo keeps to a folder of its own, so that the user's store still has one dataset after their first `add`."""
_NETWORK = "mobilenetv3_small_100"


@dataclass(frozen=True, repr=False)
class Demo(Summarised):
    """The demo's run, and the location of its store."""

    run: Run
    store: str

    def summary(self) -> list[Table | str]:
        where = f"--store {quote(self.store)}"
        return [
            *self.run.summary(),
            f"Look closer:\n  fstore report last --out demo.html --pictures {where}\n  fstore ls {where}",
            "Then your own images, one folder per class:\n  fstore add IMAGES\n"
            "  fstore extract --backbone efficientnet_b0\n  fstore evaluate --features efficientnet_b0 --clf lda,svm",
        ]

    def to_json(self) -> object:
        return self.run.to_json()


def demo(store: StoreLike | None = None, dataset: str | None = None) -> Demo:
    """Tell faces from backgrounds in the 200 crops of Labeled Faces in the Wild that scikit-image ships.

    It writes them to `fstore-demo/images`, and downloads one small network.

    Parameters
    ----------
    store
        A `Store` or its location; by default `fstore-demo/store`.
    dataset
        What to call them; by default `demo`.

    Returns
    -------
    Demo
        The `run`, and what to try next.

    Examples
    --------
    >>> import featurestore as fs
    >>> print(fs.demo())  # doctest: +SKIP
    """
    images, name = FOLDER / "images", dataset or "demo"
    for number, crop in enumerate(lfw_subset()):
        path = images / ("face" if number < 100 else "background") / f"{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.round(255 * crop).astype(np.uint8)).save(path)
    location = Store.of(store).location if store else str(FOLDER / "store")
    note(f"Extracting {_NETWORK} and LBP from the 200 pictures in {images}.")
    extract(Store(location), ExtractRequest([_NETWORK, "lbp@32"], images=images, dataset=name))
    run = evaluate(Store(location), EvaluateRequest(f"{_NETWORK}+lbp@32", "lda,svm,knn", combine=True, dataset=name))
    return Demo(run, location)

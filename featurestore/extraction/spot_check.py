"""Whether the user's code still gives the vectors that are stored under its name."""

from collections.abc import Sequence

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.errors import UsageError
from featurestore.extraction.jobs import Harvest, Job
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Kit
from featurestore.sources.kinds import source_at
from featurestore.storage.store import Store

_TOLERANCE, _IMAGES = 1e-2, 3


def require_same_code(store: Store, dataset: Dataset, kits: Sequence[Kit], device: str) -> None:
    """A function's identity is its name and version, and a module's its weights. Neither shows an edit to the code."""
    for kit in (each for each in kits if each.code is not None and not each.spec.view):
        features, pictures = store.features[kit.spec], {}
        for row in np.flatnonzero(features.holds(dataset["hash"], check=False))[:_IMAGES]:
            job = Job(dataset["hash"][row], source_at(dataset.root), [dataset["path"][row]], ())
            if features.holds([job.hash])[0] and (picture := Harvest().open(job)):
                pictures[job.hash] = picture
        if pictures:
            engine = backbones.start({kit: 0}, device)[kit.spec]
            now = engine.compute([engine.prepare(picture, "") for picture in pictures.values()])[0]
            stored = features.read(list(pictures), kit.spec.layers[0])
            if now.shape != stored.shape or np.linalg.norm(now - stored) > _TOLERANCE * np.linalg.norm(stored):
                raise UsageError(
                    f"{kit.spec.label} no longer gives the vectors that are stored under that name. "
                    "If you have changed its code, give it another version= or name=."
                )

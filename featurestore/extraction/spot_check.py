"""Whether the user's code still gives the vectors that are stored under its name."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from featurestore.errors import UsageError
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Kit
from featurestore.images.picture import Picture
from featurestore.storage.store import Store

_TOLERANCE, _FILE = 1e-2, "vector.f4"


def require_same_code(store: Store, kits: Sequence[Kit], device: str) -> None:
    """No identity shows an edit to a function's or a module's code. So each set keeps its vector of one picture."""
    if not (coded := [kit for kit in kits if kit.code is not None and not kit.spec.view]):
        return
    noise = np.random.RandomState(0).randint(256, size=(24, 32, 3), dtype=np.uint8)
    picture, stored = Picture(Image.fromarray(noise), "PNG", "RGB", 32, 24, 0), store.features.specs()
    for spec, engine in backbones.start(dict.fromkeys(coded, 0), device).items():
        now = engine.compute([engine.prepare(picture, "")])[(engine.outputs or [0])[0]].ravel().astype("<f4")
        if spec not in stored and store.models.ids(f"{spec.digest}/"):  # left by an extraction that stored nothing
            store.root.delete(store.models.key(spec.digest))
        if not store.models.ids(id := f"{spec.digest}/probe"):
            store.models.save(id, {}, {_FILE: now.tobytes()})
        first = np.frombuffer(store.models.load(id).read(_FILE), "<f4")
        if now.shape != first.shape or np.linalg.norm(now - first) > _TOLERANCE * np.linalg.norm(first):
            raise UsageError(
                f"{spec.label} no longer gives the vectors that are stored under that name. "
                "If you have changed its code, give it another version= or name=."
            )

import numpy as np
import pytest
from PIL import Image
from skimage import data

from featurestore.expressions import parse_terms
from featurestore.extractors import backbones
from featurestore.images.picture import Picture


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def photos():
    """Two in colour and two in grey, none of them square."""
    arrays = data.chelsea(), data.coffee(), data.coins(), data.text()
    return [Image.fromarray(array) for array in arrays]


@pytest.fixture
def run():
    """The layers of a feature group for some images, and the name of the engine that computed them."""

    def run(group, images, job=1, device="cpu", **choices):
        term = parse_terms(group)[0]
        kit = backbones.plan(term, backbones.Choices(choices, choices.pop("weights", None)))
        engines = backbones.start(dict.fromkeys(backbones.layer_kits(kit, term.layer), job), device)
        engine = next(iter(engines.values()))
        pictures = [Picture(image, "PNG", image.mode, *image.size, 1) for image in images]
        outputs = engine.compute([engine.prepare(picture, "") for picture in pictures])
        assert all(layer.dtype in (np.float32, np.uint8) for layer in outputs)
        places = (zip(spec.layers, each.outputs or range(len(outputs)), strict=True) for spec, each in engines.items())
        return {layer: outputs[place] for own in places for layer, place in own}, engine.name

    return run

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
        kit = backbones.plan(parse_terms(group)[0], backbones.Choices(**choices))
        engine = backbones.start({kit: job}, device)[kit.spec]
        pictures = [Picture(image, "PNG", image.mode, *image.size, 1) for image in images]
        layers = engine.compute([engine.prepare(picture, "") for picture in pictures])
        assert all(layer.dtype in (np.float32, np.uint8) for layer in layers)
        return dict(zip(kit.spec.layers, layers, strict=True)), engine.name

    return run

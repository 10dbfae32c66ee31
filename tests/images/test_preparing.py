import numpy as np
import pytest
from PIL import Image

from featurestore.errors import UsageError
from featurestore.images.picture import Picture
from featurestore.images.preparing import prepare
from featurestore.specs import VIEWS, stored_views

COLOUR = np.random.default_rng(0).integers(60, 146, (30, 50, 3), np.uint8)


def picture(pixels):
    image = Image.fromarray(pixels)
    return Picture(image, "PNG", image.mode, *image.size, 0)


def resized(image):
    return np.asarray(image.resize((16, 16), Image.Resampling.BICUBIC))


def test_the_whole_image_is_resized_after_any_grey_conversion():
    image = Image.fromarray(COLOUR)
    assert np.array_equal(prepare(picture(COLOUR), 16, grey=False), resized(image))
    assert np.array_equal(prepare(picture(COLOUR), 16, grey=True), resized(image.convert("L")))
    assert prepare(picture(COLOUR[..., 0]), 16, grey=False).shape == (16, 16)


def test_minmax_stretches_all_channels_alike_before_the_resize():
    tinted = COLOUR.copy()
    tinted[..., 2] = 100
    expected = resized(Image.fromarray((tinted - 60) * 3))
    assert np.array_equal(prepare(picture(tinted), 16, grey=False, normalise="minmax"), expected)


def test_minmax_turns_a_flat_image_black():
    assert not prepare(picture(np.full((8, 8), 90, np.uint8)), 4, grey=True, normalise="minmax").any()


def test_views_mirror_and_turn_by_ten_degrees():
    pixels = np.zeros((101, 101), np.uint8)
    pixels[50, 90] = 255
    views = {view: prepare(picture(pixels), 101, grey=True, view=view) for view in stored_views(list(VIEWS))}
    spots = {view: divmod(int(seen.argmax()), 101) for view, seen in views.items()}
    assert spots == {"flip": (50, 10), "rotate-left": (43, 89), "rotate-right": (57, 89)}


def test_an_unknown_normalisation_gets_a_close_match():
    with pytest.raises(UsageError, match="Did you mean minmax"):
        prepare(picture(COLOUR), 16, grey=True, normalise="min-max")

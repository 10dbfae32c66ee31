"""The short cuts for grey pictures give Pillow's own bytes."""

import struct
import zlib
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from featurestore.errors import UnreadableImageError
from featurestore.extractors.survey import SURVEYORS
from featurestore.images.decoding import decode
from featurestore.images.picture import Picture
from featurestore.images.png import restated
from featurestore.images.preparing import prepare
from featurestore.images.resizing import resized
from featurestore.specs import VIEWS, stored_views


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def saved(pixels, kind="PNG", **options):
    Image.fromarray(pixels).convert("RGB").save(file := BytesIO(), kind, **options)
    return file.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@settings(max_examples=60, deadline=None)
@given(
    extent=st.tuples(st.integers(390, 900), st.integers(390, 900)),
    size=st.integers(1, 520),
    kernel=st.sampled_from([Image.Resampling.BICUBIC, Image.Resampling.BOX]),
    margins=st.none() | st.tuples(*[st.just(0) | st.floats(0, 150)] * 4),
)
def test_resizing_in_strips_gives_the_bytes_of_one_resize(extent, size, kernel, margins):
    image = Image.fromarray(noise(*extent))
    box = margins and (*margins[:2], image.width - margins[2], image.height - margins[3])
    assert np.array_equal(resized(image, size, kernel, box), image.resize((size, size), kernel, box))


@pytest.mark.parametrize("extent", [(400, 400), (400, 9000), (600, 500), (601, 500), (41_000, 401)])
def test_so_it_does_at_the_same_size_and_for_wide_and_tall_pictures(extent):
    image = Image.fromarray(noise(*extent))
    assert np.array_equal(resized(image, 400, Image.Resampling.BICUBIC), image.resize((400, 400)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
def test_a_grey_picture_saved_as_rgb_is_prepared_and_surveyed_as_its_three_channels_are(kind):
    data = saved(noise(431, 502) // 2 + 40, kind)
    ours = decode(data)
    whole = Picture(Image.open(BytesIO(data)), kind, ours.mode, 502, 431, len(data))
    assert (ours.image.mode, ours.mode) == ("L", decode(saved(noise(4, 4, 3), kind)).mode)
    choices = [{"view": view} for view in ("", *stored_views(list(VIEWS)))] + [{"crop": 0.8}, {"normalise": "minmax"}]
    for choice in choices:
        assert np.array_equal(prepare(ours, 50, grey=True, **choice), prepare(whole, 50, grey=True, **choice))
        assert (prepare(ours, 50, grey=False, **choice)[..., None] == prepare(whole, 50, grey=False, **choice)).all()
    for surveyor in SURVEYORS.values():
        assert all(map(np.array_equal, surveyor.prepare(ours, ""), surveyor.prepare(whole, "")))


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
@given(y=st.integers(0, 6), x=st.integers(0, 4), channel=st.integers(0, 2))
def test_one_level_of_colour_in_one_pixel_is_kept(kind, y, x, channel):
    pixels = np.dstack([noise(7, 5)] * 3)
    pixels[y, x, channel] ^= 1
    assert np.array_equal(decode(saved(pixels, kind)).image, pixels)


@pytest.mark.parametrize("name", ["NONE", "SUB", "UP", "AVG", "PAETH"])
@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB")])
def test_a_restated_png_has_the_same_pixels_under_every_filter(name, channels, mode):
    pixels = np.broadcast_to(noise(150, 170, channels), (150, 170, 3)).copy()
    data = imagecodecs.png_encode(pixels, filter=imagecodecs.PNG.FILTER[name])
    assert data.count(b"IDAT") > 1
    image = Image.open(BytesIO(restated(data)))
    assert restated(data) != data
    assert image.mode == mode
    assert np.array_equal(image.convert("RGB"), pixels)


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("tail", [b"", b"\0", b"appended by some program"])
def test_a_restated_png_is_turned_upright(place, tail):
    exif, data = Image.Exif(), saved(noise(7, 5))
    exif[0x0112] = 6
    data = data[:place] + chunk(b"eXIf", exif.tobytes()[6:]) + data[place:] + tail
    assert Image.open(BytesIO(restated(data))).mode == "L"
    assert np.array_equal(decode(data).image, ImageOps.exif_transpose(Image.open(BytesIO(data))).convert("L"))


def test_a_png_with_a_transparent_colour_is_left_to_pillow():
    data = saved(noise(7, 5))
    data = data[:-12] + chunk(b"tRNS", bytes(6)) + data[-12:]
    assert restated(data) == data


@settings(max_examples=300)
@given(place=st.integers(8, 10**4), value=st.integers(0, 255), is_cut=st.booleans())
def test_a_damaged_png_is_read_or_refused_as_pillow_would(place, value, is_cut):
    data = bytearray(saved(noise(7, 5)))
    place = 8 + place % (len(data) - 8)
    data[place : None if is_cut else place + 1] = [value]
    try:
        expected = Image.open(BytesIO(data)).convert("RGB")
    except Exception:
        with pytest.raises(UnreadableImageError):
            decode(bytes(data))
    else:
        assert np.array_equal(decode(bytes(data)).image.convert("RGB"), expected)

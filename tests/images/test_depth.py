"""The rule for deep pixels, and the `range` that replaces it."""

import shlex
from io import BytesIO

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

import featurestore as fs
from featurestore.errors import UsageError
from featurestore.extraction import jobs
from featurestore.images.decoding import decode
from featurestore.images.preparing import prepare

RAMP = np.add.outer(np.arange(64), 2 * np.arange(64)) / 189
BLOBS = np.asarray(Image.fromarray(np.random.default_rng(0).random((9, 9), np.float32)).resize((300, 200)), float)
SCENES = {"ramp": RAMP, "blobs": BLOBS.clip(0) / BLOBS.max(), "coins": data.coins() / 255}
"""Each from 0 to 1, so that 60,000 times one of them can rise by 1% and still fit in 16 bits."""
LIMIT = 0.02 * 255


def as_tiff(pixels, **options):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    return file.getvalue()


def shown(pixels, **options):
    return np.asarray(decode(as_tiff(pixels, **options)).image, float)


@st.composite
def deep_pictures(draw):
    """A scene that fills any part of 16 bits, as integers or as floats."""
    width = draw(st.integers(200, 60_000))
    values = SCENES[draw(st.sampled_from(list(SCENES)))] * width + draw(st.integers(1, 60_001 - width))
    return np.rint(values).astype(draw(st.sampled_from(["u2", "i4", "f4"])))


@given(deep_pictures(), st.sampled_from([0, 0.03, 0.06]), st.integers(0, 65535))
def test_an_extreme_pixel_or_a_small_marker_moves_a_picture_by_under_2_percent(pixels, share, value):
    side = max(int(share * min(pixels.shape)), 1)
    marked = pixels.copy()
    marked[20 : 20 + side, 20 : 20 + side] = value
    assert np.abs(shown(marked) - shown(pixels))[marked == pixels].max() < LIMIT


@given(deep_pictures(), st.integers(1, 20), st.sampled_from([0, 65535]))
def test_padding_moves_a_picture_by_under_2_percent(pixels, width, value):
    padded = shown(np.pad(pixels, width, constant_values=value))
    assert np.abs(padded[width:-width, width:-width] - shown(pixels)).max() < LIMIT


@given(deep_pictures())
def test_values_that_rise_by_1_percent_move_a_picture_by_2_percent_at_most(pixels):
    assert np.abs(shown(np.rint(pixels * 1.01).astype(pixels.dtype)) - shown(pixels)).max() <= LIMIT


@pytest.mark.parametrize("value", [0, 65535])
@pytest.mark.parametrize("name", ["camera", "moon", "clock", "cell"])
def test_padding_and_a_marker_leave_a_dim_photograph_of_few_levels_as_it_is(name, value):
    plain = shown(pixels := getattr(data, name)()[:200, :200] * np.uint16(4) + 1000)
    for width in 1, 7, 20:
        padded = shown(np.pad(pixels, width, constant_values=value))
        assert np.abs(padded[width:-width, width:-width] - plain).max() < LIMIT
    pixels[:6, :6] = value
    assert np.abs(shown(pixels) - plain)[6:].max() < LIMIT


@pytest.mark.parametrize("widths", [((0, 0), (40, 0)), ((9, 30), (0, 0)), ((20, 20), (20, 20))])
@pytest.mark.parametrize("name", ["blobs", "coins"])
def test_noisy_bright_padding_does_not_darken_a_picture(name, widths):
    pixels = np.uint16(SCENES[name] * 4095)
    inside = np.pad(np.ones(pixels.shape, bool), widths)
    padded = np.random.default_rng(0).integers(64000, 65536, inside.shape, np.uint16)
    padded[inside] = pixels.ravel()
    assert np.abs(shown(padded)[inside] - shown(pixels).ravel()).max() < LIMIT


def test_no_bar_of_a_chart_is_padding():
    pixels = np.tile(np.uint16(2 ** np.arange(7, 17) - 1), (50, 1))
    assert np.abs(shown(pixels) - pixels / 257).max() <= 1


def test_the_ground_of_a_sparse_picture_is_no_padding():
    pixels = np.zeros((128, 128), np.uint16)
    pixels[:20, :23] = 2000 + 25 * np.arange(23)
    assert np.abs(shown(pixels) - pixels / 10).max() < LIMIT


def test_no_depth_makes_the_scale_jump(as_dicom):
    tops = 200 * 1.01 ** np.arange(304)
    files = (as_dicom(np.uint16(np.rint(RAMP * top)), BitsStored=12, HighBit=11) for top in tops)
    pictures = np.array([decode(file).image for file in files], float)
    assert np.abs(np.diff(pictures, axis=0)).max() <= LIMIT
    assert np.ptp(pictures, axis=(1, 2)).min() > 180


@pytest.mark.parametrize("values", [RAMP * 1.004, RAMP * 1e-9, RAMP * 1000 + 29500, RAMP * 3000 - 1000])
def test_an_undeclared_picture_is_stretched_between_its_percentiles(values):
    assert np.abs(shown(np.float32(values)) - np.interp(values, np.percentile(values, [1, 99]), [0, 255])).max() < 2


def test_nodata_is_black_and_does_not_count():
    values = np.float32(np.vstack([RAMP, np.full((900, 64), 0.5001)]))
    pixels = shown(values, extratags=[(42113, "s", 0, "0.5001")])
    assert np.abs(pixels[:64] - shown(values[:64])).max() < LIMIT
    assert not pixels[64:].any()


@pytest.mark.parametrize("noise", [0, 1, 10, 50])
@pytest.mark.parametrize("cells", [2, 20, 100])
@pytest.mark.parametrize("blur", [False, True])
def test_a_few_bright_cells_stand_out_from_a_dark_ground(cells, noise, blur):
    random, (rows, columns) = np.random.default_rng(0), np.mgrid[:256, :256]
    distances = np.min([np.hypot(rows - y, columns - x) for y, x in random.integers(9, 247, (cells, 2))], axis=0)
    light = np.exp(-(distances**2) / 8) if blur else distances < 3
    pixels = shown(np.uint16(3000 * light + random.normal(300, noise, light.shape)))
    assert pixels[distances < 1].min() > 200
    assert pixels[distances > 8].mean() < 30
    assert pixels[distances > 8].std() < 12


@pytest.mark.parametrize(("classes", "side"), [(1, 1), (3, 1), (1, 100), (3, 4), (12, 2), (12, 100)])
def test_a_mask_keeps_every_class_apart(classes, side):
    mask = np.zeros((1300, 200), np.uint16)
    for label in range(1, classes + 1):
        mask[100 * label :][:side, 1 : 1 + side] = label
    assert np.abs(shown(mask) - mask / classes * 255).max() <= 0.5


def test_minmax_stretches_deep_pixels_before_they_are_cut(as_dicom):
    picture = decode(as_dicom(np.uint16(RAMP * 945 + 0.5), WindowCenter=2**15, WindowWidth=2**16))
    assert np.ptp(picture.image) == 4
    assert np.abs(prepare(picture, 64, grey=True, normalise="minmax") - RAMP * 255).max() <= 0.51


@pytest.fixture
def scans(tmp_path, as_dicom):
    """The ramp from 0 to 945 as a TIFF, a DICOM file with a window and an intercept, and an 8-bit PNG."""
    (folder := tmp_path / "scans").mkdir()
    values = np.uint16(RAMP * 945 + 0.5)
    (folder / "a.tif").write_bytes(as_tiff(values))
    tags = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 500, "WindowWidth": 50}
    (folder / "b.dcm").write_bytes(as_dicom(values + 1024, **tags))
    Image.fromarray(np.uint8(RAMP * 189 + 0.5)).save(folder / "c.png")
    return folder


def test_ranges_fix_the_scale_of_deep_files_from_one_decode(scans, tmp_path, monkeypatch):
    opened, read_picture = [], jobs.read_picture
    monkeypatch.setattr(jobs, "read_picture", lambda file, image: opened.append(file) or read_picture(file, image))
    store = fs.Store(tmp_path / "store")
    done = fs.extract(store, "pixels@64,pixels(range=-945.0:945)@64", images=scans, range="0:1.89e3")
    assert len(opened) == 3
    assert [group.name for group in done.features] == ["pixels(range=0:1890)@64", "pixels(range=-945:945)@64"]
    for group, deep in ("pixels(range=0.0:1890)", RAMP / 2), (done.features[1].full_name, RAMP / 2 + 0.5):
        expected = np.reshape([deep, deep, RAMP * 189 / 255], (3, -1))
        assert np.abs(fs.export(store, group).X - expected).max() <= 0.51 / 255
    for spec in store.features.specs():
        assert fs.extract(store, shlex.split(spec.cure("scans"))[-1]).features[0].cached == 3


def test_a_trained_model_keeps_its_range(stocked):
    plain, fixed = (fs.train(stocked, "rescnn", size=8, cv=2, epochs=1, range=each) for each in (None, "0:4095"))
    assert plain.model != fixed.model
    assert fs.extract(stocked, "rescnn", range="0:4095").features[0].name == "rescnn(range=0:4095)@8"
    with pytest.raises(UsageError, match="was not made with this size and these settings"):
        fs.extract(stocked, "rescnn", range="0:1000")


@pytest.mark.parametrize("text", ["4095", "9:1", "0:inf", "a:b", "nan:1"])
def test_a_bad_range_is_refused_with_an_example(text, scans, tmp_path):
    with pytest.raises(UsageError, match="such as 0:4095"):
        fs.extract(tmp_path / "store", "lbp", images=scans, range=text)


def test_a_picture_that_comes_out_flat_from_a_file_that_is_not_is_reported(scans, tmp_path, as_dicom, caplog):
    (scans / "missed.dcm").write_bytes(as_dicom(np.uint16(RAMP * 945), WindowCenter=3000, WindowWidth=50))
    Image.fromarray(np.uint8(np.dstack([RAMP * 255, RAMP * 0]))).save(scans / "clear.png")
    (scans / "blank.tif").write_bytes(as_tiff(np.full((8, 8), 700, np.uint16)))
    fs.extract(tmp_path / "store", "pixels", images=scans)
    assert "2 pictures came out flat from files that are not: clear.png, missed.dcm." in caplog.text
    fs.extract(tmp_path / "store", "pixels", range="5000:6000")
    assert "4 pictures came out flat" in caplog.text

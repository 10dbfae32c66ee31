import math

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn
from skimage.feature import hog, local_binary_pattern

from featurestore.errors import UsageError
from featurestore.expressions import Term, parse_terms
from featurestore.extractors.backbones import DESCRIPTORS, Choices, layer_kits, plan


@pytest.fixture(scope="module")
def images(photos):
    """Flat ground and coarse noise are where ties, and so rounding, decide."""
    noise = np.random.default_rng(0).integers(0, 4, (64, 64), np.uint8)
    return [*photos, Image.new("L", (64, 64), 201), Image.fromarray(noise + 97), Image.fromarray(noise * 85)]


def grey(image, size):
    return np.asarray(image.convert("L").resize((size, size), Image.Resampling.BICUBIC))


@pytest.mark.parametrize(
    ("group", "size", "points", "radius", "method", "bins"),
    [
        ("lbp", 256, 16, 1, "nri_uniform", 243),
        ("lbp@64", 64, 16, 1, "nri_uniform", 243),
        ("lbp(points=8,radius=2)@64", 64, 8, 2, "nri_uniform", 59),
        ("lbp(points=5,radius=1.3)@37", 37, 5, 1.3, "nri_uniform", 23),
        ("lbp(points=24,radius=3)@64", 64, 24, 3, "nri_uniform", 555),
        ("lbp(method=uniform)@64", 64, 16, 1, "uniform", 18),
        ("lbp(points=8,method=default)@64", 64, 8, 1, "default", 256),
    ],
)
def test_lbp_equals_scikit_image(run, images, group, size, points, radius, method, bins):
    inner = slice(math.ceil(radius), -math.ceil(radius))
    for image, ours in zip(images, run(group, images)[0]["pool"], strict=True):
        patterns = local_binary_pattern(grey(image, size), points, radius, method)[inner, inner]
        counts = np.histogram(patterns, np.arange(bins + 1))[0]
        np.testing.assert_array_equal(ours, np.float32(counts / np.linalg.norm(counts)))


@pytest.mark.parametrize(
    ("group", "size", "orientations", "cell", "block", "norm"),
    [
        ("hog@32", 32, 9, 2, 2, "L2-Hys"),
        ("hog", 64, 9, 4, 2, "L2-Hys"),
        ("hog@256", 256, 9, 16, 2, "L2-Hys"),
        ("hog@50", 50, 9, 3, 2, "L2-Hys"),
        ("hog(norm=l2,orientations=8)@64", 64, 8, 4, 2, "L2"),
        ("hog(norm=l1,orientations=7,cells=4,block=3)@64", 64, 7, 16, 3, "L1"),
        ("hog(norm=l1-sqrt,orientations=12,block=1)@16", 16, 12, 1, 1, "L1-sqrt"),
    ],
)
def test_hog_is_within_1e_5_of_scikit_image(run, images, group, size, orientations, cell, block, norm):
    expected = [hog(grey(image, size), orientations, (cell, cell), (block, block), norm) for image in images]
    np.testing.assert_allclose(run(group, images)[0]["pool"], expected, rtol=0, atol=1e-5)


def test_pixels_are_the_grey_image_from_0_to_1(run, images):
    expected = [grey(image, 32).ravel() / 255 for image in images]
    np.testing.assert_allclose(run("pixels", images)[0]["pool"], expected, rtol=1e-6)


def test_the_fingerprint_is_the_signs_of_the_low_frequencies(run, photos):
    layers, _ = run("survey", photos)
    for row, photo in enumerate(photos):
        square = np.asarray(photo.convert("L").resize((64, 64), Image.Resampling.BOX), float)
        signs = np.unpackbits(layers["fingerprint"][row]).reshape(16, 16)
        np.testing.assert_array_equal(signs, dctn(square)[1:17, 1:17] > 0)
        means = square.reshape(32, 2, 32, 2).mean(axis=(1, 3))
        np.testing.assert_allclose(layers["thumbnail"][row], means.ravel(), atol=0.5)
        assert tuple(layers["facts"][row, 2:4]) == photo.size


def test_a_blank_image_has_a_blank_fingerprint(run):
    assert not run("survey", [Image.new("L", (90, 70), 255)])[0]["fingerprint"].any()


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_a_vector_does_not_depend_on_its_batch(run, photos, name):
    np.testing.assert_array_equal(run(name, photos)[0]["pool"][2:3], run(name, photos[2:3])[0]["pool"])


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_an_option_is_the_default_of_a_setting(name):
    def spec(group, **choices):
        return plan(parse_terms(group)[0], Choices(choices)).spec

    assert spec(name, normalise="minmax") == spec(f"{name}(normalise=minmax)") != spec(name)
    assert spec(f"{name}(normalise=none)", normalise="minmax", precision="int8") == spec(name)
    assert spec(f"{name}(normalise=minmax)@48").custom == ("normalise", "size")


def test_spelling_out_a_default_names_the_same_set():
    assert plan(parse_terms("lbp(radius=1,points=16)@256:pool")[0], Choices()) == plan(Term("lbp"), Choices())


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ("hog@8", "size of 16 or more"),
        ("lbp(radius=4)@8", "size of 9 or more"),
        ("lbp(point=8)", "Did you mean points"),
        ("lbp(points=1)", "does not suit lbp"),
        ("lbp(points=24,method=default)", "16 points at most"),
        ("hog(cells=2,block=3)", "cells=3 or more"),
        ("lbp:logits", "Unknown lbp layer"),
        ("pixels@5000", "from 1 to 4096"),
        ("efficientnet-b0", "Did you mean efficientnet_b0"),
    ],
)
def test_a_wrong_group_is_explained(group, message):
    with pytest.raises(UsageError, match=message):
        layer_kits(plan(term := parse_terms(group)[0], Choices()), term.layer)


@pytest.mark.parametrize("size", [16, 17, 28, 31, 40, 50, 63, 100, 224])
def test_hog_has_the_same_width_at_every_size(run, images, size):
    assert run(f"hog@{size}", images[:1])[0]["pool"].shape == (1, 8100)

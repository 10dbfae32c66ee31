import numpy as np
import pytest

from featurestore.prediction.novelty import envelopes_of, novelty

MIXING = np.random.default_rng(0).standard_normal((6, 200), np.float32)


def patients(count, seed, images=3):
    """Each has a look of their own, in and beyond six common directions."""
    random = np.random.default_rng(seed)
    own = random.standard_normal((count, 6), np.float32) @ MIXING + random.standard_normal((count, 200), np.float32)
    return own.repeat(images, axis=0) + random.standard_normal((count * images, 200), np.float32) / 10


@pytest.mark.parametrize(("count", "most"), [(40, 0.03), (1000, 0.01)])
def test_new_patients_are_familiar_and_rows_off_or_far_along_the_directions_are_not(count, most):
    envelopes = envelopes_of([patients(count, 1)], np.arange(count).repeat(3))
    new = patients(3000, 2, images=1)
    assert (novelty(envelopes, [new]) > 1).mean() < most
    assert (novelty(envelopes, [new[:, ::-1]]) > 1).mean() > 0.9
    assert (novelty(envelopes, [12 * MIXING]) > 1).all()


def test_one_strange_feature_group_is_enough():
    rows, new = patients(200, 1), patients(50, 2)
    envelopes = envelopes_of([rows, rows[:, :20]], np.arange(200).repeat(3))
    assert (novelty(envelopes, [new, new[:, :20] + 30]) > 1).all()


def test_an_envelope_gives_back_no_training_vector():
    rows = patients(30, 1, images=1)
    (envelope,) = envelopes_of([rows], np.arange(30))
    assert envelope.directions.shape == (200, 6)
    assert envelope.distances(rows)[:, 1].min() > 3


def test_too_few_patients_give_no_flag_and_constant_or_single_columns_do_no_harm():
    assert envelopes_of([patients(9, 1)], np.arange(9).repeat(3)) == ()
    for rows in np.ones((30, 4), np.float32), patients(30, 1, images=1)[:, :1]:
        envelopes = envelopes_of([rows], np.arange(30))
        assert novelty(envelopes, [rows]).max() <= 1 < novelty(envelopes, [rows + 100]).min()


def test_few_training_rows_of_many_columns_are_familiar_themselves():
    rows = np.random.default_rng(0).normal(size=(110, 1000)).astype(np.float32)
    assert novelty(envelopes_of([rows], np.arange(110)), [rows]).max() < 1

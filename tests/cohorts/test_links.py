import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featurestore.cohorts import cohort, links


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_links_merge_transitively(pairs):
    first, second = np.array(pairs).T
    groups = links.merge(links.merge(np.arange(30), first[::2], second[::2]), first[1::2], second[1::2])
    _, expected = connected_components(coo_array((np.ones(len(pairs)), (first, second)), (30, 30)), directed=False)
    assert (groups == np.unique(expected, return_index=True)[1][expected]).all()


def test_near_copies_lie_within_32_bits_plain_or_mirrored():
    random = np.random.default_rng(0)
    bits, thumbnails = random.random((2500, 256)) < 0.5, random.integers(1, 250, (2500, 1024), np.uint8)
    mirror = np.tile(np.arange(1, 17) % 2 == 1, 16)
    for copy, (flips, mirrored) in enumerate([(32, False), (32, True), (33, False), (33, True)]):
        bits[2400 + copy] = bits[copy] ^ (random.permutation(256) < flips) ^ (mirror & mirrored)
        thumbnails[2400 + copy] = (thumbnails[copy].reshape(32, 32)[:, :: -1 if mirrored else 1] + 1).ravel()
    bits[2404] = bits[4]  # the same fingerprint by chance, but another picture
    groups = links.near_copies(np.packbits(bits, axis=1), thumbnails)
    assert groups[2400:2405].tolist() == [0, 1, 2402, 2403, 2404]
    assert len(set(groups)) == 2498


def test_blank_images_group_only_with_their_own_shade():
    thumbnails = np.repeat(np.array([0, 0, 128, 255, 255], np.uint8)[:, None], 1024, axis=1)
    assert links.near_copies(np.zeros((5, 32), np.uint8), thumbnails).tolist() == [0, 0, 2, 3, 3]


def test_a_long_search_is_made_once_unless_its_answer_is_damaged(stocked, monkeypatch, tmp_path):
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "cache"))
    searches, search, rows = [], links.near_copies, stocked.datasets.load()
    expected = cohort.link(stocked, [rows, rows])
    monkeypatch.setattr(cohort, "_WORTH_KEEPING", 10)
    monkeypatch.setattr(links, "near_copies", lambda *survey: searches.append(len(survey[0])) or search(*survey))
    answers = [cohort.link(stocked, [rows, rows]) for _ in range(2)]
    (kept,) = (tmp_path / "cache" / "copies").iterdir()
    kept.write_bytes(kept.read_bytes()[:300])
    answers.append(cohort.link(stocked, [rows, rows]))
    cohort.link(stocked, [rows])
    assert all((answer == expected).all() for answer in answers)
    assert searches == [180, 180, 90]

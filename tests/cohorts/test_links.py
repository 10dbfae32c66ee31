import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featurestore.cohorts import links
from featurestore.cohorts.copies.thumbnails import match_thumbnails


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
    pairs = match_thumbnails(np.packbits(bits, axis=1), thumbnails, np.ones(2500, bool))
    assert pairs[["first", "second"]].tolist() == [(0, 2400), (1, 2401)]

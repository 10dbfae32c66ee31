"""The copies of a dataset that has no images to search: those that came with its vectors."""

from collections.abc import Sequence

import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.cohorts.copies.pairs import as_pairs
from featurestore.cohorts.hash_order import in_hash_order
from featurestore.cohorts.links import merge
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.storage.hashes import packed, unpacked
from featurestore.storage.searches import Search

NO_FOLDER = "(imported with no images)"
"""The `root` of such a dataset."""
COPY_OF, BLANK = "copy_of", "blank"
"""A column with the smallest hash among a row's copies, if any is another file; or the word for a blank picture."""


def lack_images(*datasets: Dataset) -> bool:
    return any(dataset.root == NO_FOLDER for dataset in datasets)


def known_copies(parts: Sequence[Dataset]) -> Search:
    """What a search is known to find, from the rows' hashes and their COPY_OF."""
    hashes = stacked(parts, "hash")
    told = np.concatenate([part.columns.get(COPY_OF, np.full(len(part), "", object)) for part in parts])
    linked = (told != "") & (told != BLANK)
    named = np.concatenate([hashes, told[linked]])
    firsts, places = in_hash_order(named)
    images = packed(named[firsts])
    own, twins = places[: len(hashes)], places[len(hashes) :]
    nothing, blank = np.zeros((2, len(images)), bool)
    blank[own[told == BLANK]] = True
    return Search(images, nothing, blank, nothing, merge(np.arange(len(images)), own[linked], twins), as_pairs())


def copy_column(search: Search, hashes: Texts, groups: Indices) -> dict[str, Texts]:
    """COPY_OF for some of a search's images and their groups of copies, unless it would say no more than the hashes."""
    places = search.hashes.searchsorted(packed(hashes))
    firsts = merge(search.groups.astype(np.intp), places, places[groups])
    told = np.array(unpacked(search.hashes[firsts[places]]), object)
    told[np.bincount(firsts)[firsts[places]] < 2] = ""
    told[search.blank[places]] = BLANK
    return {COPY_OF: told} if any(told) else {}

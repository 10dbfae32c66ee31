"""Images in the order of their hashes."""

import numpy as np

from featurestore.arrays import Indices
from featurestore.storage.hashes import Hashes, packed


def in_hash_order(texts: Hashes) -> tuple[Indices, Indices]:
    """The first row of each distinct hash, in their order, and each row's place among those."""
    hashes = packed(texts)
    # Their first 64 bits sort many times faster, and all but always tell them apart.
    words = hashes.view(">u8").reshape(-1, 4)
    _, firsts, places = np.unique(words[:, 0].astype(np.uint64), return_index=True, return_inverse=True)
    if len(firsts) < len(hashes) and (words[firsts[places]] != words).any():
        _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts, places

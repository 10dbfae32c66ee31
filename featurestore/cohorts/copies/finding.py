"""The copies in stored datasets. Each image is searched for once, and the answer is kept in the store."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Texts
from featurestore.cohorts.copies.found import Copies
from featurestore.cohorts.copies.known import known_copies, lack_images
from featurestore.cohorts.copies.pairs import accepted, as_pairs
from featurestore.cohorts.copies.search import Pictures, compare_pictures, group_pictures
from featurestore.cohorts.hash_order import in_hash_order
from featurestore.cohorts.links import merge
from featurestore.cohorts.surveys import require_survey
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.sketches import BYTES
from featurestore.specs import SKETCH, SURVEY
from featurestore.storage.hashes import Wanted, packed
from featurestore.storage.searches import Search
from featurestore.storage.store import Store


def find_copies(store: Store, parts: Sequence[Dataset], loaded: Sequence[Dataset] = ()) -> Copies:
    """The copies within and across the whole datasets that `parts` are rows of, so that no choice of rows matters.

    Those are read from the store, unless the rows were taken from datasets that are already `loaded`.
    """
    if lack_images(*parts):
        return Copies.of(known_copies(parts), parts)
    rows: dict[tuple[str, str], list[Dataset]] = defaultdict(list)
    for each in loaded or parts:
        rows[each.name, each.version].append(each)
    for (name, version), datasets in rows.items():
        datasets += [store.datasets.read(name, version)] if version and not loaded else []
    own = [_search(store, each, parts) for each in rows.values()]
    return Copies.of(own[0] if len(own) == 1 else _search(store, list(chain(*rows.values())), parts, own), parts)


def _search(store: Store, wholes: Sequence[Dataset], parts: Sequence[Dataset], own: Sequence[Search] = ()) -> Search:
    """The search of those images that were surveyed, which keeps what each dataset's `own` search found."""
    everything = stacked(wholes, "hash")
    everything = everything[in_hash_order(everything)[0]]
    # The first look reads no picture. The second passes over those that are damaged.
    for check in False, True:
        surveyed = store.features[SURVEY].holds(everything, check)
        require_survey(parts, set(everything[~surveyed]))
        hashes = everything[surveyed]
        sketched = store.features[SKETCH].holds(hashes, check)
        if search := store.searches.load(packed(hashes), sketched):
            return search
    wanted, pictures = Wanted(hashes), _pictures(store, hashes, sketched)
    new, known = _still_to_do(store, wanted, sketched)
    crowded, kept = np.zeros(len(hashes), bool), as_pairs()
    for each in own:
        places = wanted.find(each.hashes)
        crowded[places[each.crowded & (places >= 0)]] = True
        known = np.concatenate([known, _renumbered(each.pairs, places)])
        kept = np.concatenate([kept, _renumbered(as_pairs(each.groups, np.arange(len(places))), places)])
    pairs = compare_pictures(pictures, new, np.unique(known))
    groups, crowded = group_pictures(pictures, pairs, crowded)
    groups = merge(groups, kept["first"], kept["second"]).astype("<i4")
    return store.searches.save(Search(packed(hashes), sketched, pictures.blank(), crowded, groups, pairs))


def _pictures(store: Store, hashes: Texts, sketched: Mask) -> Pictures:
    sketches = np.zeros((len(hashes), BYTES), np.uint8)
    if sketched.any():
        sketches[sketched] = store.features[SKETCH].read(hashes[sketched], SKETCH.layers[0])
    read = partial(store.features[SURVEY].read, hashes)
    return Pictures(read("fingerprint"), read("thumbnail"), sketches)


def _still_to_do(store: Store, wanted: Wanted, sketched: Mask) -> tuple[Mask, Array]:
    """The images that are new to the earlier search which leaves fewest, and that search's pairs."""
    best = np.ones(len(sketched), bool), as_pairs()
    for earlier in store.searches.all():
        places = wanted.find(earlier.hashes)
        done = (places >= 0) & (earlier.sketched == sketched[places])
        # Copies that were linked through an image that has gone must find each other again.
        linked = merge(np.arange(len(places)), *(accepted(earlier.pairs)[end] for end in ("first", "second")))
        done &= ~np.isin(linked, linked[places < 0])
        if done.sum() > (~best[0]).sum():
            new = np.isin(np.arange(len(sketched)), places[done], invert=True)
            best = new, _renumbered(earlier.pairs, np.where(done, places, -1))
    return best


def _renumbered(pairs: Array, places: Indices) -> Array:
    """The pairs of images that both have a place, which is -1 for one that has none."""
    moved = as_pairs(places[pairs["first"]], places[pairs["second"]], pairs["likeness"])
    return moved[(moved["first"] >= 0) & (moved["second"] >= 0)]

"""The search among sketches: describe every image, shortlist partners, and align the likeliest pairs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from featurestore.arrays import Array, Bytes, Indices
from featurestore.cohorts.copies.keypoints import KEYPOINT, SPOTS, find_keypoints
from featurestore.cohorts.copies.pairs import SURE, as_pairs
from featurestore.cohorts.copies.registration import likeness
from featurestore.cohorts.copies.shortlist import SpotIndex
from featurestore.cohorts.links import merge
from featurestore.feedback import progress
from featurestore.machine import cores

_TASK = 128
_IMAGES_PER_PROCESS = 750
"""Fewer do not repay its start. Threads would wait for one another, as each step of the work is short."""
_BLOCK, _MOST_BLOCKS = 8192, 8
"""Images whose neighbours are held in memory at once. Each block reads the whole index, so they must be few."""


def match_sketches(sketches: Bytes, usable: Indices, new: Indices, groups: Indices) -> Array:
    """The pairs that were aligned in seeking partners for the `new` rows among the `usable`, of sketches (n, 4096).

    Rows that share one of `groups` (n,) are known to be copies, and need no aligning.
    """
    workers = max(1, min(cores(), len(usable) // _IMAGES_PER_PROCESS))
    with threadpool_limits(1), Parallel(workers, return_as="generator", max_nbytes=None) as parallel:

        def spread(work: Callable[..., Array], tasks: Iterator[tuple[Array, ...]]) -> Iterator[Array]:
            yield from parallel(delayed(work)(*task) for task in tasks)

        keypoints, parts = np.zeros((len(sketches), SPOTS), KEYPOINT), _cut(usable, _TASK)
        with progress("Copies: describing", len(usable), "images") as bar:
            for found, part in zip(spread(_describe, ((sketches[part],) for part in parts)), parts, strict=True):
                keypoints[part] = found
                bar.update(len(part))

        def align(chosen: Array) -> Array:
            rows = np.column_stack([chosen["first"], chosen["second"]])
            parts = _cut(np.arange(len(chosen)), _TASK)
            tasks = ((sketches[rows[at]], keypoints[rows[at]], chosen["mirrored"][at]) for at in parts)
            scores = []
            with progress("Copies: aligning", len(chosen), "pairs") as bar:
                for found in spread(_compare, tasks):
                    scores.append(found)
                    bar.update(len(found))
            return as_pairs(chosen["first"], chosen["second"], np.concatenate(scores))

        return _grow(groups, _candidates(keypoints, usable, new), align)


def _candidates(keypoints: Array, usable: Indices, new: Indices) -> Array:
    """Each pair once, the most votes first."""
    found = []
    with ThreadPoolExecutor(cores()) as pool, progress("Copies: searching", len(new), "images") as bar:
        index = SpotIndex(keypoints, usable, new, pool.map)
        for block in _cut(new, max(_BLOCK, len(usable) // _MOST_BLOCKS)):
            found.append(index.shortlist(block))
            bar.update(len(block))
    candidates = np.concatenate(found)
    candidates = candidates[np.argsort(-candidates["votes"], kind="stable")]
    ends = np.sort([candidates["first"], candidates["second"]], axis=0).astype(np.int64)
    return candidates[np.sort(np.unique(ends[0] * len(keypoints) + ends[1], return_index=True)[1])]


def _grow(groups: Indices, candidates: Array, align: Callable[[Array], Array]) -> Array:
    """In each round every group tries its best candidate outside itself, until it has failed too often.

    So 50 copies of one picture cost about 50 alignments, and an image without a copy costs about one.
    """
    tried, patience = [as_pairs()], np.zeros(len(groups))
    while len(candidates := candidates[groups[candidates["first"]] != groups[candidates["second"]]]):
        ends = groups[np.column_stack([candidates["first"], candidates["second"]])].ravel()
        asking, best = np.unique(ends, return_index=True)
        allowed = np.minimum(np.bincount(groups) ** 0.5, 4)[asking]
        hopeful = np.bincount(groups, patience)[asking] < allowed
        chosen, places = np.unique(best[hopeful] // 2, return_inverse=True)
        if not len(chosen):
            break
        tried.append(pairs := align(candidates[chosen]))
        linked = pairs["likeness"] >= SURE
        # Where not even the keypoints agreed, the attempt was cheap.
        patience[asking[hopeful]] += np.where(linked, 0, np.where(pairs["likeness"] == 0, 0.5, 1))[places]
        groups = merge(groups, pairs["first"][linked], pairs["second"][linked])
        candidates = np.delete(candidates, chosen)
    pairs = np.concatenate(tried)
    return pairs[pairs["likeness"] > 0]


def _describe(sketches: Bytes) -> Array:
    return np.array([find_keypoints(sketch) for sketch in sketches])


def _compare(sketches: Bytes, keypoints: Array, mirrored: Array) -> Array:
    return np.array([likeness(*pair) for pair in zip(sketches, keypoints, mirrored, strict=True)])


def _cut(rows: Indices, size: int) -> list[Indices]:
    return np.split(rows, range(size, len(rows), size))

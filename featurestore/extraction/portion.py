"""This process's part of an extraction: the lots that it claims, a little ahead of the work."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from threading import Lock

from featurestore.extraction.jobs import Job, Lot, count_images
from featurestore.images.revisions import REVISION
from featurestore.specs import Spec
from featurestore.storage.store import Store

_ROUND_SECONDS, _MOST_ROUND_SECONDS = 1.0, 10.0
"""Of work. That is long beside the few round trips of its claims, and short for a teammate to wait at the end."""
_LEAST_ROUND_IMAGES = 32
_MOST_ROUND_LOTS = 256


class Portion:
    """Lots are claimed in rounds, each while the one before is worked on. A claim lasts until its lot is committed."""

    def __init__(self, store: Store, lots: Sequence[Lot], on_done_by_others: Callable[[int], object]) -> None:
        self.waiting = list(lots)
        """The lots that are not known to be finished."""
        self._on_done_by_others = on_done_by_others
        specs = {spec for lot in lots for job in lot.jobs for spec in job.specs}
        self._sets = {spec: store.features[spec] for spec in specs}
        self._claims, self._map = store.claims, store.root.map
        self._claimer, self._lock = ThreadPoolExecutor(1), Lock()
        self._uncommitted: dict[str, set[str]] = {}
        self._taken: set[str] = set()
        """The claims of the round under way, which are on record at once so that no error leaves them behind."""

    def jobs(self) -> Iterator[Job]:
        """The jobs of each lot that is free when its turn comes. The others stay in `waiting`."""
        lots, self.waiting = deque(self.waiting), []
        jobs, claiming = self._timed_round(lots, _LEAST_ROUND_IMAGES)
        given, working = 0, 0.0
        while jobs:
            start, half = time.monotonic(), len(jobs) // 2
            yield from jobs[:half]
            # Waiting for a round is left out of the pace, or a slow store would make the rounds ever shorter.
            seconds = min(max(_ROUND_SECONDS, 3 * claiming), _MOST_ROUND_SECONDS)
            images = (given + len(jobs)) / max((working + time.monotonic() - start) / seconds, 1)
            coming = self._claimer.submit(self._timed_round, lots, max(int(images), _LEAST_ROUND_IMAGES))
            yield from jobs[half:]
            given, working = given + len(jobs), working + time.monotonic() - start
            jobs, claiming = coming.result()

    def settle(self, hashes: Collection[str]) -> None:
        """Release the lots that these images finish, and renew the other claims."""
        with self._lock:
            left = {key: {each for each in own if each not in hashes} for key, own in self._uncommitted.items()}
            self._uncommitted = {key: own for key, own in left.items() if own}
        self._claims.release(*(key for key, own in left.items() if not own))
        self._map(self._claims.refresh, [key for key, own in left.items() if own])

    def release(self) -> None:
        self._claimer.shutdown()
        self._claims.release(*self._taken.union(self._uncommitted))

    def _timed_round(self, lots: deque[Lot], images: int) -> tuple[list[Job], float]:
        start = time.monotonic()
        return self._claim_round(lots, images), time.monotonic() - start

    def _claim_round(self, lots: deque[Lot], images: int) -> list[Job]:
        """Jobs for about so many images, from the first lots that have any. None only once `lots` is empty.

        The search widens to catch up with those who are ahead, and gives back what it then finds in excess.
        """
        kept: list[Lot] = []
        width = images
        while lots and not kept:
            tried = _pop(lots, width)
            is_ours = self._map(self._take, tried)
            self.waiting += [lot for lot, taken in zip(tried, is_ours, strict=True) if not taken]
            ours = list(compress(tried, is_ours))
            left = deque(self._left_of(ours))
            self._on_done_by_others(count_images(ours) - count_images(left))
            kept = _pop(left, images)
            lots.extendleft(reversed(left))
            with self._lock:
                self._uncommitted |= {lot.key: {job.hash for job in lot.jobs} for lot in kept}
            self._claims.release(*self._taken.difference(lot.key for lot in kept))
            self._taken.clear()
            width = 2 * count_images(tried)
        return [job for lot in kept for job in lot.jobs]

    def _take(self, lot: Lot) -> bool:
        if taken := self._claims.take(lot.key):
            self._taken.add(lot.key)
        return taken

    def _left_of(self, lots: Sequence[Lot]) -> list[Lot]:
        """Those that are unfinished, less what others have stored since the jobs were planned."""
        jobs = [job for lot in lots for job in lot.jobs]
        held = dict(zip(self._sets, self._map(lambda spec: self._held(spec, jobs), list(self._sets)), strict=True))

        def rest(job: Job) -> Job:
            specs = [spec for spec in job.specs if job.hash not in held[spec]]
            return job if len(specs) == len(job.specs) else replace(job, specs=specs)

        if any(held.values()):
            lots = [Lot(lot.key, [job for job in map(rest, lot.jobs) if job.specs]) for lot in lots]
        return [lot for lot in lots if lot.jobs]

    def _held(self, spec: Spec, jobs: Sequence[Job]) -> set[str]:
        """Digests are checked only where rows are listed: someone has added them, or they are damaged."""
        features, outdated = self._sets[spec], [job.hash for job in jobs if spec in job.outdated]
        still_old = set(compress(outdated, (each.revision < REVISION for each in features.decodings(outdated))))
        hashes = [job.hash for job in jobs if spec in job.specs and job.hash not in still_old]
        if hashes := list(compress(hashes, features.holds(hashes, check=False))):
            hashes = list(compress(hashes, features.holds(hashes)))
        return set(hashes)


def _pop(lots: deque[Lot], images: int) -> list[Lot]:
    """The fewest of the first lots that hold so many images."""
    popped: list[Lot] = []
    while lots and images > 0 and len(popped) < _MOST_ROUND_LOTS:
        popped.append(lots.popleft())
        images -= len(popped[-1].jobs)
    return popped

"""Computed rows on their way to the store, and the claims that last until they are there."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from threading import Lock

import numpy as np

from featurestore.extraction.jobs import Job, Lot
from featurestore.extraction.passes import Vectors
from featurestore.images.revisions import REVISION
from featurestore.specs import Spec
from featurestore.storage.store import Store

COMMIT_SECONDS = 25.0
"""With the batches under way and the commit itself, a crash then costs at most 30 s of work."""
_COMMIT_BYTES = 2**27


class Pending:
    """The thread that finds a commit due makes it, and the others go on until the next is due.

    So writing overlaps computing, a slow store holds the work back instead of filling the memory, and no
    commit runs on the main thread, where Ctrl-C could break it off.
    """

    def __init__(self, store: Store, on_commit: Callable[[Collection[str]], None]) -> None:
        self._store, self._on_commit = store, on_commit
        self._adding, self._writing = Lock(), Lock()
        self._clear()

    def add(self, hashes: Collection[str], rows: Mapping[Spec, Vectors]) -> None:
        """Take the rows of a batch of images, some of which may have given none."""
        with self._adding:
            self._hashes.update(hashes)
            for spec, batch in rows.items():
                self._rows[spec].append(batch)
                self._bytes += sum(layer.nbytes for layer in batch.layers)
        if self._is_due():
            self.commit(only_if_due=True)

    def commit(self, only_if_due: bool = False) -> None:
        with self._writing:
            with self._adding:
                if only_if_due and not self._is_due():
                    return
                hashes, rows = self._hashes, self._rows
                self._clear()
            while rows:
                self._append(*rows.popitem())
            self._on_commit(hashes)

    def _append(self, spec: Spec, batches: Sequence[Vectors]) -> None:
        layers = map(np.concatenate, zip(*(batch.layers for batch in batches), strict=True))
        hashes = [image for batch in batches for image in batch.hashes]
        self._store.features[spec].append(hashes, dict(zip(spec.layers, layers, strict=True)), batches[0].engine)

    def _is_due(self) -> bool:
        return self._bytes > _COMMIT_BYTES or time.monotonic() - self._since > COMMIT_SECONDS

    def _clear(self) -> None:
        self._hashes: set[str] = set()
        self._rows: dict[Spec, list[Vectors]] = defaultdict(list)
        self._bytes, self._since = 0, time.monotonic()


class Portion:
    """This process's part of some lots. A claim lasts until all of its lot is committed."""

    def __init__(self, store: Store, lots: Sequence[Lot], on_done_by_others: Callable[[int], object]) -> None:
        self.waiting = list(lots)
        """The lots that are not known to be finished."""
        self._on_done_by_others = on_done_by_others
        specs = {spec for lot in lots for job in lot.jobs for spec in job.specs}
        self._sets = {spec: store.features[spec] for spec in specs}
        self._claims, self._lock = store.claims, Lock()
        self._uncommitted: dict[str, set[str]] = {}

    def jobs(self) -> Iterator[Job]:
        """The jobs of each lot that is free when its turn comes. The others stay in `waiting`."""
        lots, self.waiting = self.waiting, []
        for lot in lots:
            if not self._claims.take(lot.key):
                self.waiting.append(lot)
                continue
            left = self._left_of(lot)
            self._on_done_by_others(len(lot.jobs) - len(left.jobs))
            with self._lock:
                self._uncommitted[lot.key] = {job.hash for job in left.jobs}
            yield from left.jobs

    def settle(self, hashes: Collection[str]) -> None:
        """Release the lots that these images finish, and renew the other claims."""
        with self._lock:
            for key, left in list(self._uncommitted.items()):
                left.difference_update(hashes)
                if left:
                    self._claims.refresh(key)
                else:
                    self._claims.release(key)
                    del self._uncommitted[key]

    def release(self) -> None:
        with self._lock:
            while self._uncommitted:
                self._claims.release(self._uncommitted.popitem()[0])

    def _left_of(self, lot: Lot) -> Lot:
        """Digests are checked only where rows are listed: someone has added them, or they are damaged."""
        hashes = [job.hash for job in lot.jobs]
        held = {spec: features.holds(hashes, check=False) for spec, features in self._sets.items()}
        for spec in {spec for row, job in enumerate(lot.jobs) for spec in job.specs if held[spec][row]}:
            held[spec] = self._sets[spec].holds(hashes)
        for spec in {spec for job in lot.jobs for spec in job.outdated}:
            held[spec] &= [each.revision >= REVISION for each in self._sets[spec].decodings(hashes)]
        return lot.without(held)

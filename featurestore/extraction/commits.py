"""Computed rows on their way to the store."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from threading import Lock

import numpy as np

from featurestore.extraction.passes import Vectors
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

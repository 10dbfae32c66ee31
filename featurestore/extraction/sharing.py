"""People who start the same extraction share it, by claiming one block of images at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from threading import Lock

from featurestore.storage.store import Store

from .work import Block, Job


class Share:
    """This process's part of some blocks. A claim lasts until all of its block is committed."""

    def __init__(self, store: Store, blocks: Sequence[Block], on_done_by_others: Callable[[int], object]) -> None:
        self.waiting = list(blocks)
        """The blocks that are not known to be finished."""
        self._on_done_by_others = on_done_by_others
        specs = {spec for block in blocks for job in block.jobs for spec in job.specs}
        self._sets = {spec: store.features[spec] for spec in specs}
        self._claims, self._lock = store.claims, Lock()
        self._uncommitted: dict[str, set[str]] = {}

    def jobs(self) -> Iterator[Job]:
        """The jobs of each block that is free when its turn comes. The others stay in `waiting`."""
        blocks, self.waiting = self.waiting, []
        for block in blocks:
            if not self._claims.take(block.key):
                self.waiting.append(block)
                continue
            left = self._left_of(block)
            self._on_done_by_others(len(block.jobs) - len(left.jobs))
            with self._lock:
                self._uncommitted[block.key] = {job.hash for job in left.jobs}
            yield from left.jobs

    def settle(self, hashes: Collection[str]) -> None:
        """Release the blocks that these images finish, and renew the other claims."""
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

    def _left_of(self, block: Block) -> Block:
        """Digests are checked only where rows are listed: someone has added them, or they are damaged."""
        hashes = [job.hash for job in block.jobs]
        held = {spec: features.holds(hashes, check=False) for spec, features in self._sets.items()}
        for spec in {spec for row, job in enumerate(block.jobs) for spec in job.specs if held[spec][row]}:
            held[spec] = self._sets[spec].holds(hashes)
        return block.without(held)

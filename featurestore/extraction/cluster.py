"""Extraction on a dask.distributed cluster, whose workers read the images and write the store themselves."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock

from distributed import as_completed

from featurestore.cluster import connected
from featurestore.extractors import registry
from featurestore.extractors.extractor import Engine, Recipe
from featurestore.specs import Spec
from featurestore.storage.store import Store

from .computing import compute
from .work import Block, Outcome, count_images

_MOST_BLOCKS_PER_TASK = 8
_STARTING = Lock()


def compute_on_cluster(
    address: str,
    store: Store,
    blocks: Sequence[Block],
    workload: Mapping[Recipe, int],
    device: str,
    advance: Callable[[int], object],
) -> Outcome:
    """A task that is run again, as its worker died, finds what was committed and does the rest."""
    outcome = Outcome()
    with connected(address) as client:
        threads = sum(client.nthreads().values())
        step = min(math.ceil(len(blocks) / max(threads, 1) / 4), _MOST_BLOCKS_PER_TASK)
        parts = [blocks[start : start + step] for start in range(0, len(blocks), step)]
        tasks = (_Task(store, part, tuple(workload.items()), device) for part in parts)
        sizes = {client.submit(task.run, pure=False): count_images(task.blocks) for task in tasks}
        for future in as_completed(sizes, loop=client.loop):
            outcome.update(future.result())
            advance(sizes[future])
    return outcome


@dataclass(frozen=True)
class _Task:
    store: Store
    blocks: Sequence[Block]
    workload: tuple[tuple[Recipe, int], ...]
    device: str

    def run(self) -> Outcome:
        with _STARTING:
            engines = _engines(self.workload, self.device)
        return compute(self.store, self.blocks, engines, threads=1)


@lru_cache(maxsize=1)
def _engines(workload: tuple[tuple[Recipe, int], ...], device: str) -> dict[Spec, Engine]:
    """A worker keeps its engines from task to task, and its threads share them."""
    return registry.start(dict(workload), device)

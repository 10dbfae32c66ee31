"""One pass over the images, here or on a cluster. Each core takes a few at a time from the file to the vectors."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from threading import Event, Lock

from threadpoolctl import threadpool_limits

from featurestore.extraction.commits import Pending
from featurestore.extraction.jobs import Harvest, Job, Lot, count_images
from featurestore.extraction.passes import vectors_of
from featurestore.extraction.portion import Portion
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Engine, Kit
from featurestore.feedback import note
from featurestore.images.depth import parse_range
from featurestore.images.picture import Picture
from featurestore.machine import in_parallel
from featurestore.specs import SURVEYS, Spec
from featurestore.storage.store import Store

_POLL_SECONDS = 0.5
_LOTS_PER_TASK, _MOST_TASKS = 8, 100
"""Unless the threads need more tasks. Each leaves segments that all later ones open, so large jobs get larger tasks."""
_STARTING = Lock()


def compute(
    store: Store,
    lots: Sequence[Lot],
    engines: Mapping[Spec, Engine],
    threads: int,
    advance: Callable[[int], object] = lambda images: None,
) -> Harvest:
    """Return once every lot is committed, by this process or by another that claimed it first."""
    portion = Portion(store, lots, advance)
    batch = min(math.ceil(count_images(lots) / threads / 4), *(engine.batch for engine in engines.values()))
    streams = _Streams(engines, Pending(store, portion.settle), batch, advance)
    try:
        streams.run(portion.jobs(), threads)
        if portion.waiting:
            note("Waiting for the images that another extraction is working on.")
        while portion.waiting:
            time.sleep(_POLL_SECONDS)
            streams.run(portion.jobs(), threads)
        return streams.harvest
    finally:
        portion.release()


class _Streams:
    def __init__(
        self, engines: Mapping[Spec, Engine], pending: Pending, batch: int, advance: Callable[[int], object]
    ) -> None:
        self.harvest = Harvest()
        self._engines, self._pending, self._batch, self._advance = engines, pending, batch, advance
        self._taking, self._counting, self._stop = Lock(), Lock(), Event()

    def run(self, jobs: Iterator[Job], threads: int) -> None:
        """Do the jobs. On Ctrl-C or an error, finish the images in hand and commit all that was computed."""
        try:
            # Every core has a stream of its own, which the idle threads of BLAS would spin against.
            with threadpool_limits(1, "blas"):
                in_parallel([lambda: self._stream(jobs)] * threads, threads, self._stop)
        finally:
            in_parallel([self._pending.commit], 1)

    def _stream(self, jobs: Iterator[Job]) -> None:
        while not self._stop.is_set():
            with self._taking:
                if not (batch := list(islice(jobs, self._batch))):
                    return
            rows = vectors_of(self._pictures(batch), self._engines)
            with self._counting:
                self.harvest.computed.update({spec: len(own.hashes) for spec, own in rows.items()})
                self._advance(len(batch))
            self._pending.add([job.hash for job in batch], rows)

    def _pictures(self, batch: Sequence[Job]) -> Iterator[tuple[str, Picture, Sequence[Spec]]]:
        pictures = batch[0].source.map(lambda job: None if self._stop.is_set() else self.harvest.open(job), batch)
        for job, picture in zip(batch, pictures, strict=True):
            if picture:
                if _goes_flat(picture, job.specs):
                    self.harvest.flat.add(job.hash)
                yield job.hash, picture, job.specs


def _goes_flat(picture: Picture, specs: Sequence[Spec]) -> bool:
    """Under the range of any of the sets. The surveys take no range, and so count only where they are all there is."""
    ranges = {spec.settings.get("range") for spec in specs if spec not in SURVEYS} or {None}
    return any(picture.goes_flat(parse_range(str(each)) if each else None) for each in ranges)


def compute_on_cluster(
    address: str,
    store: Store,
    lots: Sequence[Lot],
    workload: Mapping[Kit, int],
    device: str,
    advance: Callable[[int], object],
) -> Harvest:
    """A task that is run again, as its worker died, finds what was committed and does the rest."""
    from distributed import as_completed

    from featurestore.cluster import connected

    harvest = Harvest()
    with connected(address) as client:
        threads = sum(client.nthreads().values())
        step = math.ceil(len(lots) / max(4 * threads, min(len(lots) / _LOTS_PER_TASK, _MOST_TASKS)))
        parts = [lots[start : start + step] for start in range(0, len(lots), step)]
        tasks = (_Task(store, part, tuple(workload.items()), device) for part in parts)
        sizes = {client.submit(task.run, pure=False): count_images(task.lots) for task in tasks}
        for future in as_completed(sizes, loop=client.loop):
            harvest.update(future.result())
            advance(sizes[future])
    return harvest


@dataclass(frozen=True)
class _Task:
    store: Store
    lots: Sequence[Lot]
    workload: tuple[tuple[Kit, int], ...]
    device: str

    def run(self) -> Harvest:
        with _STARTING:
            engines = _engines(self.workload, self.device)
        return compute(self.store, self.lots, engines, threads=1)


@lru_cache(maxsize=1)
def _engines(workload: tuple[tuple[Kit, int], ...], device: str) -> dict[Spec, Engine]:
    """A worker keeps its engines from task to task, and its threads share them."""
    return backbones.start(dict(workload), device)

"""One pass over the images. Each core takes a few at a time from the file to the vectors, all by itself."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from threading import Event, Lock
from typing import Any

import numpy as np

from featurestore.errors import DataError
from featurestore.extractors.extractor import Engine
from featurestore.feedback import note
from featurestore.images.picture import Picture
from featurestore.specs import Spec
from featurestore.storage.store import Store

from .committing import Pending, Rows
from .sharing import Share
from .threads import side_by_side
from .work import Block, Job, Outcome, count_images

_POLL_SECONDS = 0.5


def compute(
    store: Store,
    blocks: Sequence[Block],
    engines: Mapping[Spec, Engine],
    threads: int,
    advance: Callable[[int], object] = lambda images: None,
) -> Outcome:
    """Return once every block is committed, by this process or by another that claimed it first."""
    share = Share(store, blocks, advance)
    batch = min(math.ceil(count_images(blocks) / threads / 4), *(engine.batch for engine in engines.values()))
    streams = _Streams(engines, Pending(store, share.settle), batch, advance)
    try:
        streams.run(share.jobs(), threads)
        if share.waiting:
            note("Waiting for the images that another extraction is working on.")
        while share.waiting:
            time.sleep(_POLL_SECONDS)
            streams.run(share.jobs(), threads)
        return streams.outcome
    finally:
        share.release()


class _Streams:
    def __init__(
        self, engines: Mapping[Spec, Engine], pending: Pending, batch: int, advance: Callable[[int], object]
    ) -> None:
        self.outcome = Outcome()
        self._engines, self._pending, self._batch, self._advance = engines, pending, batch, advance
        self._taking, self._counting, self._stop = Lock(), Lock(), Event()

    def run(self, jobs: Iterator[Job], threads: int) -> None:
        """Do the jobs. On Ctrl-C or an error, finish the images in hand and commit all that was computed."""
        try:
            side_by_side([lambda: self._stream(jobs)] * threads, threads, self._stop)
        finally:
            side_by_side([self._pending.commit], 1)

    def _stream(self, jobs: Iterator[Job]) -> None:
        while not self._stop.is_set():
            with self._taking:
                if not (batch := list(islice(jobs, self._batch))):
                    return
            rows = self._rows(batch)
            with self._counting:
                self.outcome.computed.update({spec: len(own.hashes) for spec, own in rows.items()})
                self._advance(len(batch))
            self._pending.add([job.hash for job in batch], rows)

    def _rows(self, batch: Sequence[Job]) -> dict[Spec, Rows]:
        inputs: dict[Spec, dict[str, Any]] = defaultdict(dict)
        for job in batch:
            if not self._stop.is_set() and (picture := self.outcome.open(job)):
                for spec, prepared in self._prepared(picture, job.specs):
                    inputs[spec][job.hash] = prepared
        return {spec: _computed(spec, self._engines[spec], own) for spec, own in inputs.items()}

    def _prepared(self, picture: Picture, specs: Sequence[Spec]) -> list[tuple[Spec, Any]]:
        once = cache(lambda prepare, view: prepare(picture, view))
        return [(spec, once(self._engines[spec].prepare, spec.view)) for spec in specs]


def _computed(spec: Spec, engine: Engine, inputs: Mapping[str, Any]) -> Rows:
    layers = engine.compute(list(inputs.values()))
    if not all(np.isfinite(layer).all() for layer in layers):
        raise DataError(f"{spec.short_name} gave values that are not finite. Check its weights, and use float32.")
    return Rows(list(inputs), layers, engine.name)

"""A sweep in passes over the stored rows. Each wave of folds shares its passes, here or on a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
from threadpoolctl import ThreadpoolController

from featurestore import machine
from featurestore.evaluation.budget import Load
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Cut, FoldWork, Outcome
from featurestore.evaluation.shelf import Crew, Leg, Shelf
from featurestore.feedback import progress
from featurestore.learning.streaming.cells import Cells, memberships
from featurestore.learning.streaming.stream import Stream
from featurestore.learning.streaming.tall import TallBlock
from featurestore.spool import scratch_folder


def in_waves(
    shelf: Shelf, load: Load, cuts: Sequence[Cut], configurations: Sequence[Configuration], scheduler: str | None
) -> list[list[Outcome | str]]:
    """Outcomes by fold and configuration."""
    outcomes, blas = [], ThreadpoolController()
    with (
        _on_cluster(load, configurations, scheduler) if scheduler else _here(shelf, load, configurations, blas) as team,
        progress("Evaluating", len(cuts) * len(configurations), "fits") as bar,
    ):
        crew, size, room = team
        for wave in _waves(cuts, room, load.rows):
            stream = Stream(shelf.positions, partial(shelf.one_pass, crew, size), machine.cores())
            cells = Cells(stream, [cut.train for cut in wave], [cut.classes for cut in wave])
            tasks = [partial(_fold, cut, cells, load.widths, configurations, bar.update) for cut in wave]
            with blas.limit(limits=max(machine.cores() // len(wave), 1)):
                outcomes += [[_sharing_time(each, len(wave)) for each in own] for own in stream.serve(tasks)]
    return outcomes


def _waves(cuts: Sequence[Cut], room: int, rows: int) -> Iterator[list[Cut]]:
    """A wave ends where a further fold would split its rows into many patches, as that of another repeat does."""
    wave: list[Cut] = []
    for cut in cuts:
        patches = np.count_nonzero(np.bincount(memberships([each.train for each in (*wave, cut)], rows))[1:])
        if len(wave) == room or patches > len(wave) + 2:
            yield wave
            wave = []
        wave.append(cut)
    yield wave


def _fold(
    cut: Cut,
    cells: Cells,
    widths: Mapping[int, int],
    configurations: Sequence[Configuration],
    advance: Callable[[], object],
) -> list[Outcome | str]:
    blocks = {group: partial(TallBlock, cells.stream, group, width) for group, width in widths.items()}
    work = FoldWork(cut, {group: (block(cut.train, cells), block(cut.test)) for group, block in blocks.items()})
    outcomes = []
    for configuration in configurations:
        cells.stream.check()
        outcomes.append(work.outcome(configuration))
        advance()
    return outcomes


def _sharing_time(outcome: Outcome | str, folds: int) -> Outcome | str:
    return outcome if isinstance(outcome, str) else outcome._replace(seconds=outcome.seconds / folds)


@contextmanager
def _here(
    shelf: Shelf, load: Load, configurations: Sequence[Configuration], blas: ThreadpoolController
) -> Iterator[tuple[Crew, int, int]]:
    """A crew, its size, and the folds that a wave has room for."""
    folds = load.folds_in_a_wave(configurations, memory := machine.memory())
    size = min(load.legs_at_once(configurations, folds, memory), machine.cores())
    with scratch_folder() as scratch, ThreadPoolExecutor(size) as threads:

        def crew(legs: Sequence[Leg]) -> list[Any]:
            with blas.limit(limits=machine.cores() // len(legs)):
                return list(threads.map(Leg.__call__, legs))

        shelf.keep_at_hand(Path(scratch), load.can_hold(configurations, folds, size, memory))
        yield crew, size, folds


@contextmanager
def _on_cluster(load: Load, configurations: Sequence[Configuration], scheduler: str) -> Iterator[tuple[Crew, int, int]]:
    from featurestore.cluster import connected, workers_of

    # A leg carries a number or two for each row, of which dask would warn.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
    with connected(scheduler) as client, quiet:
        workers = workers_of(client)
        folds = load.folds_in_a_wave(configurations, memory := machine.memory(), min(workers.values()).memory)
        seats = sorted(
            (seat, address)
            for address, worker in workers.items()
            for seat in range(min(worker.threads, load.legs_on_a_worker(folds, worker.memory)))
        )

        def crew(legs: Sequence[Leg]) -> list[Any]:
            send = partial(client.submit, pure=False, allow_other_workers=True)
            return list(
                client.gather([send(leg.__call__, workers=to) for leg, (_, to) in zip(legs, seats, strict=False)])
            )

        yield crew, min(len(seats), load.legs_at_once(configurations, folds, memory, are_remote=True)), folds

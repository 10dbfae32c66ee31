"""A sweep on whole matrices: the dask graph that reads each feature group once, and runs folds side by side."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from threading import Lock, Semaphore
from typing import Any
from uuid import uuid4

import dask.threaded
from dask.callbacks import Callback
from threadpoolctl import threadpool_limits

from featurestore import machine
from featurestore.arrays import Matrix
from featurestore.evaluation.budget import Load
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Cut, FoldWork, Outcome
from featurestore.evaluation.sources import Source
from featurestore.feedback import progress
from featurestore.learning.classifiers.vote import Vote

_Key = tuple[str, int] | tuple[str, int, int]
_Tasks = dict[_Key, Any]
_TASKS_PER_CORE = 4
_OPENING = Lock()


@dataclass(frozen=True)
class FoldGraph:
    read: Callable[[Source], Matrix]
    load: Load
    cuts: Sequence[Cut]
    sources: Sequence[Mapping[int, Source]]
    configurations: Sequence[Configuration]

    def run(self, scheduler: str | None) -> list[list[Outcome | str]]:
        """Outcomes by fold and configuration."""
        return self._on_cluster(scheduler) if scheduler else self._on_threads()

    def _on_threads(self) -> list[list[Outcome | str]]:
        token, batches = uuid4().hex, self._by_classifier()
        graph, starts = self._reads(token)
        # Dask finishes the folds that it has begun before it begins others, so workers bound the folds alive.
        room = self.load.folds_at_once(self.configurations, machine.memory())
        workers = min(machine.cores(), len(starts) * len(batches), room)
        keys: list[list[_Key]] = []
        for number, start in enumerate(starts):
            fold: _Key = (f"fold-{token}", number)
            graph[fold] = start
            keys.append([(f"classify-{token}", number, place) for place in range(len(batches))])
            members = [key for key, batch in zip(keys[-1], batches, strict=True) if not self._is_vote(batch)]
            for key, batch in zip(keys[-1], batches, strict=True):
                work = partial(_classify, {place: self.configurations[place] for place in batch})
                # A vote comes after its members, and then costs nothing.
                graph[key] = (work, fold, *(members if self._is_vote(batch) else ()))
        last_folds: _Key = (f"last-{token}", 0)
        if last := len(keys) % workers * (len(batches) == 1):
            # They are too few for the workers, so they wait for the others, and their products take the idle cores.
            graph[last_folds] = (len, [own[0] for own in keys[:-last]])
            for fold in [(f"fold-{token}", number) for number in range(len(keys) - last, len(keys))]:
                graph[fold] = (_after, last_folds, *graph[fold])

        def on_done(key: _Key, *_: object) -> None:
            bar.update()
            if key == last_folds:  # dask calls this in our thread, and only the one that set a limit can change it
                threadpool_limits(machine.cores() // last)

        with threadpool_limits(machine.cores() // workers), progress("Evaluating", len(graph), "tasks") as bar:
            counter = Callback(posttask=on_done)
            folds = dask.threaded.get(graph, keys, num_workers=workers, callbacks=[counter._callback])  # type: ignore[arg-type,unused-ignore]
        return [[outcome for _, outcome in sorted(pair for batch in own for pair in batch)] for own in folds]

    def _on_cluster(self, scheduler: str) -> list[list[Outcome | str]]:
        """A fold is one task, since its statistics cost more to send than to compute."""
        from distributed import as_completed

        from featurestore.cluster import connected, workers_of

        graph, starts = self._reads(token := uuid4().hex)
        with connected(scheduler) as client, progress("Evaluating", len(starts), "folds") as bar:
            load = replace(self.load, score_bytes=0)  # those stay here
            room = load.folds_at_once(self.configurations, min(workers_of(client).values()).memory, "a worker")
            folds: _Tasks = {
                (f"fold-{token}", number): (partial(_whole, (token, room), start, self.configurations), *inputs)
                for number, (start, *inputs) in enumerate(starts)
            }
            futures = client.get(graph | folds, list(folds), sync=False)
            for future in as_completed(futures, loop=client.loop):
                future.result()
                bar.update()
            return list(client.gather(futures))

    def _by_classifier(self) -> list[list[int]]:
        batches = defaultdict(list)
        for place, configuration in enumerate(self.configurations):
            batches[configuration.classifier.name].append(place)
        # A few long tasks would leave cores idle at the end.
        ways = machine.cores() if len(batches) * len(self.cuts) < _TASKS_PER_CORE * machine.cores() else 1
        shares = (batch[start::ways] for batch in batches.values() for start in range(min(ways, len(batch))))
        return sorted(shares, key=self._is_vote)

    def _is_vote(self, batch: list[int]) -> bool:
        return isinstance(self.configurations[batch[0]].classifier.classifier, Vote)

    def _reads(self, token: str) -> tuple[_Tasks, list[tuple[Any, ...]]]:
        """The tasks that read the matrices which folds share, and for each fold the task that starts it."""
        reads: dict[Source, _Key] = {}
        starts = []
        for cut, sources in zip(self.cuts, self.sources, strict=True):
            fixed = {group: source for group, source in sources.items() if not source.spec.model}
            own = {group: partial(self.read, source) for group, source in sources.items() if source.spec.model}
            inputs = [reads.setdefault(source, (f"read-{token}", len(reads))) for source in fixed.values()]
            starts.append((partial(_start, cut, self.configurations, own, list(fixed)), *inputs))
        return {key: (partial(self.read, source),) for source, key in reads.items()}, starts


def _start(
    cut: Cut,
    configurations: Sequence[Configuration],
    own: dict[int, partial[Matrix]],
    fixed: list[int],
    *matrices: Matrix,
) -> FoldWork:
    by_group = dict(zip(fixed, matrices, strict=True)) | {group: read() for group, read in own.items()}
    work = FoldWork(cut, {group: cut.blocks(matrix) for group, matrix in by_group.items()})
    work.prepare(configurations)
    return work


def _classify(
    configurations: Mapping[int, Configuration], work: FoldWork, *_: object
) -> list[tuple[int, Outcome | str]]:
    return [(place, work.outcome(each)) for place, each in configurations.items()]


def _after(_: object, start: Callable[..., FoldWork], *matrices: Matrix) -> FoldWork:
    return start(*matrices)


def _whole(
    gate: tuple[str, int], start: partial[FoldWork], configurations: Sequence[Configuration], *matrices: Matrix
) -> list[Outcome | str]:
    with _OPENING:
        turn = _gate(*gate)
    with turn:
        return list(map(start(*matrices).outcome, configurations))


@lru_cache(maxsize=16)
def _gate(sweep: str, room: int) -> Semaphore:
    """A worker may have more threads than it has room for folds."""
    return Semaphore(room)

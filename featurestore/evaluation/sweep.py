"""The dask graph, which reads each feature group and runs as many folds at once as fit in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask.threaded
import scipy.linalg  # noqa: F401  # its BLAS must be loaded by the time that the threads are limited
from dask.callbacks import Callback
from threadpoolctl import threadpool_limits

from featurestore import machine
from featurestore.arrays import Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.evaluation.budget import folds_at_once
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Cut, FoldWork, Outcome
from featurestore.evaluation.sources import Source
from featurestore.feedback import progress
from featurestore.learning.classifiers.vote import Vote
from featurestore.storage.store import Store

_Key = tuple[str, int] | tuple[str, int, int]
_Tasks = dict[_Key, Any]
_TASKS_PER_CORE = 4


@dataclass(frozen=True)
class Sweep:
    store: Store
    parts: Sequence[Dataset]
    views: Sequence[str]
    cuts: Sequence[Cut]
    sources: Sequence[Mapping[int, Source]]
    """For each fold. They differ between folds only for trained networks."""
    configurations: Sequence[Configuration]

    def run(self, scheduler: str | None = None) -> list[list[Outcome] | str]:
        """Outcomes by configuration and fold; for a configuration that failed in a fold, the reason."""
        # On a cluster a fold is one task, since its statistics cost more to send than to compute.
        batches = [list(range(len(self.configurations)))] if scheduler else self._by_classifier()
        graph, keys = self._graph(batches, whole_folds=bool(scheduler))
        results = iter(self._on_cluster(graph, keys, scheduler) if scheduler else self._on_threads(graph, keys))
        outcomes: list[list[Outcome]] = [[] for _ in self.configurations]
        failures: dict[int, str] = {}
        for _ in self.cuts:
            for batch in batches:
                for place, outcome in zip(batch, next(results), strict=True):
                    if isinstance(outcome, str):
                        failures.setdefault(place, outcome)
                    else:
                        outcomes[place].append(outcome)
        return [failures.get(place, own) for place, own in enumerate(outcomes)]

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

    def _graph(self, batches: list[list[int]], whole_folds: bool) -> tuple[_Tasks, list[_Key]]:
        token = uuid4().hex
        graph: _Tasks = {}
        keys: list[_Key] = []
        reads: dict[Source, _Key] = {}
        for number, (cut, sources) in enumerate(zip(self.cuts, self.sources, strict=True)):
            fixed = {group: source for group, source in sources.items() if not source.spec.model}
            for source in fixed.values():
                key = reads.setdefault(source, (f"read-{token}", len(reads)))
                graph[key] = (partial(source.read, self.store, self.parts, self.views),)
            own = {group: partial(s.read, self.store, self.parts) for group, s in sources.items() if s.spec.model}
            start = partial(_start, cut, self.configurations, own, list(fixed))
            fold: _Key = (f"fold-{token}", number)
            inputs = [reads[source] for source in fixed.values()]
            if whole_folds:
                graph[fold] = (partial(_whole, start, self.configurations), *inputs)
                keys.append(fold)
                continue
            graph[fold] = (start, *inputs)
            members: list[_Key] = []
            for place, batch in enumerate(batches):
                keys.append((f"classify-{token}", number, place))
                work = partial(_classify, [self.configurations[each] for each in batch])
                if self._is_vote(batch):  # it comes after its members, and then costs nothing
                    graph[keys[-1]] = (work, fold, *members)
                else:
                    graph[keys[-1]] = (work, fold)
                    members.append(keys[-1])
        return graph, keys

    def _on_threads(self, graph: _Tasks, keys: list[_Key]) -> Any:
        widths = {group: source.width(self.store, self.parts[0]) for group, source in self.sources[0].items()}
        rows = sum(map(len, self.parts)) + len(self.views) * len(self.parts[0])
        train = max(len(cut.train) for cut in self.cuts)
        # Dask finishes the folds that it has begun before it begins others, so workers bound the folds alive.
        room = folds_at_once(self.configurations, widths, rows, train, machine.memory())
        workers = min(machine.cores(), len(keys), room)
        with (
            threadpool_limits(machine.cores() // workers),
            progress("Evaluating", len(graph), "tasks") as bar,
        ):
            counter = Callback(posttask=lambda *_: bar.update())
            return dask.threaded.get(graph, keys, num_workers=workers, callbacks=[counter._callback])

    def _on_cluster(self, graph: _Tasks, keys: list[_Key], scheduler: str) -> Any:
        from distributed import as_completed

        from featurestore.cluster import connected

        with connected(scheduler) as client, progress("Evaluating", len(keys), "folds") as bar:
            futures = client.get(graph, keys, sync=False)
            for future in as_completed(futures, loop=client.loop):
                future.result()
                bar.update()
            return client.gather(futures)


def _start(
    cut: Cut,
    configurations: Sequence[Configuration],
    own: dict[int, partial[Matrix]],
    fixed: list[int],
    *matrices: Matrix,
) -> FoldWork:
    work = FoldWork(cut, dict(zip(fixed, matrices, strict=True)) | {group: read() for group, read in own.items()})
    work.prepare(configurations)
    return work


def _classify(configurations: Sequence[Configuration], work: FoldWork, *_: object) -> list[Outcome | str]:
    return work.run(configurations)


def _whole(start: partial[FoldWork], configurations: Sequence[Configuration], *matrices: Matrix) -> list[Outcome | str]:
    return start(*matrices).run(configurations)

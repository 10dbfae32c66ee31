"""The stored matrices of a sweep, as stretches of rows that a thread or a cluster's worker reads one at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DamageError
from featurestore.evaluation.budget import STRETCH_BYTES
from featurestore.evaluation.sources import Source, not_finite
from featurestore.learning.streaming.stream import Question, added
from featurestore.spool import Spool, require_room
from featurestore.storage.addresses import Addresses
from featurestore.storage.root import Root
from featurestore.storage.store import Store

_MOST_READS = 4
"""A set whose chunks each pass would read more often than this is first copied to a scratch file."""
_ATTEMPTS = 5


class _NotFinite(Exception):
    """Its arguments are a feature group and a position."""


@dataclass(frozen=True, eq=False)
class _Spooled:
    spool: Spool
    rows: Indices

    def __getitem__(self, chosen: Indices | slice) -> "_Spooled":
        return _Spooled(self.spool, self.rows[chosen])

    def read(self, root: Root, out: Array) -> None:
        out[:] = self.spool.read(self.rows)


@dataclass(frozen=True, eq=False)
class Stretch:
    start: int
    stop: int
    pieces: Mapping[int, Sequence[tuple[int, Addresses | _Spooled]]]
    """For each feature group, the widths and whereabouts of its stored arrays."""
    held: dict[int, Matrix] | None
    """What has been read, if it is to be kept for the next pass."""

    def matrix(self, store: Store, group: int) -> Matrix:
        if self.held and group in self.held:
            return self.held[group]
        widths, readers = zip(*self.pieces[group], strict=True)
        matrix = np.empty((self.stop - self.start, sum(widths)), np.float32)
        for reader, columns in zip(readers, np.hsplit(matrix, np.cumsum(widths)), strict=False):
            reader.read(store.root, columns)
        if len(rows := not_finite(matrix)):
            raise _NotFinite(group, self.start + int(rows[0]))
        return matrix if self.held is None else self.held.setdefault(group, matrix)


@dataclass(frozen=True, eq=False)
class Leg:
    """One thread's or worker's part in a pass."""

    store: Store
    stretches: Sequence[Stretch]
    questions: Sequence[Question]

    def __call__(self) -> list[Any]:
        totals: list[Any] = [None] * len(self.questions)
        for stretch in self.stretches:
            own = [question.within(stretch.start, stretch.stop) for question in self.questions]
            groups = {group for question in own if len(question.positions) for group in question.groups}
            matrices = {group: stretch.matrix(self.store, group) for group in groups}
            totals = [added(total, q.terms(matrices, stretch.start)) for total, q in zip(totals, own, strict=True)]
            del matrices
        return totals


Crew: TypeAlias = Callable[[Sequence[Leg]], Sequence[list[Any]]]


class Shelf:
    """Its rows come in the order in which fewest chunks are read. That is the same on any machine or cluster."""

    def __init__(
        self, store: Store, parts: Sequence[Dataset], views: Sequence[str], sources: Mapping[int, Source]
    ) -> None:
        self._store, self._parts, self._views, self._sources = store, parts, views, sources
        self._widths = {piece: piece.width(store, parts[0]) for each in sources.values() for piece in each.pieces}
        self._found = self._look_up(check=False)
        rows = len(next(iter(self._found.values())).rows)
        count = 4 * -(-rows * sum(self._widths.values()) // STRETCH_BYTES)  # a multiple of the likeliest cores
        self._runs = [slice(*ends) for ends in pairwise(np.unique(np.linspace(0, rows, count + 1, dtype=int)).tolist())]
        orders = [np.arange(rows), *map(_stored_order, self._found.values())]
        self._order = min(orders, key=lambda order: sum(self._reads(each, order) for each in self._found.values()))
        self.positions = self._order.argsort()
        self._spooled: dict[Source, _Spooled] = {}
        self._holds, self._stretches = False, list[Stretch]()

    def keep_at_hand(self, scratch: Path, in_memory: bool) -> None:
        """For passes on this machine."""
        self._holds = in_memory
        for number, (piece, width) in enumerate(self._widths.items()):
            if self._reads(self._found[piece], self._order) > _MOST_READS * len(self._found[piece].chunks):
                require_room(4 * width * len(self._order), f"Putting {piece.name} in the order of the other features")
                spool = Spool(scratch / str(number), width)
                self._mended(lambda piece=piece, spool=spool: self._fill(spool, self._found[piece]))  # type: ignore[misc]
                self._spooled[piece] = _Spooled(spool, self.positions)

    def one_pass(self, crew: Crew, size: int, questions: Sequence[Question]) -> list[Any]:
        """The answers, from a crew of `size` threads or workers."""

        def legs() -> list[Leg]:
            stretches = self._stretches = self._stretches or self._cut()
            edges = np.unique(np.linspace(0, len(stretches), size + 1, dtype=int)).tolist()
            runs = [stretches[first:last] for first, last in pairwise(edges)]
            return [Leg(self._store, run, [q.within(run[0].start, run[-1].stop) for q in questions]) for run in runs]

        try:
            return [added(None, terms) for terms in zip(*self._mended(lambda: crew(legs())), strict=True)]
        except _NotFinite as error:
            group, position = error.args
            raise self._sources[group].refusal_of(self._order[position], self._parts, self._views) from None

    def _mended(self, read: Callable[[], Any]) -> Any:
        """Where a chunk has been compacted away or damaged, the rows' other copies serve."""
        for _ in range(_ATTEMPTS):
            try:
                return read()
            except DamageError:
                self._found, self._stretches = self._look_up(check=True), []
        return read()

    def _look_up(self, check: bool) -> dict[Source, Addresses]:
        return {piece: piece.addresses(self._store, self._parts, self._views, check) for piece in self._widths}

    def _cut(self) -> list[Stretch]:
        def stretch(run: slice) -> Stretch:
            readers = {piece: (self._spooled.get(piece) or own)[self._order[run]] for piece, own in self._found.items()}
            pieces = {
                group: [(self._widths[piece], readers[piece]) for piece in source.pieces]
                for group, source in self._sources.items()
            }
            return Stretch(run.start, run.stop, pieces, {} if self._holds else None)

        return list(map(stretch, self._runs))

    def _reads(self, addresses: Addresses, order: Indices) -> int:
        return sum(len(np.unique(addresses.places[order[run]])) for run in self._runs)

    def _fill(self, spool: Spool, addresses: Addresses) -> None:
        order = _stored_order(addresses)
        for rows in (order[run] for run in self._runs):
            addresses[rows].read(self._store.root, values := np.empty((len(rows), spool.width), np.float32))
            spool.write(self.positions[rows], values)


def _stored_order(addresses: Addresses) -> Indices:
    return np.lexsort((addresses.rows, addresses.places))

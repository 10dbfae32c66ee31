"""Rows that go by in a fixed order, and the questions that one pass over them answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Condition, Semaphore
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from featurestore.arrays import Array, Indices, Matrix
from featurestore.learning.statistics import Block

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Question:
    """The total of `work(blocks, *own)` over bands of some rows, where a block is a band of one feature group.

    What `work` returns is added up by `+=`, so a list of one result gives the bands' results in turn.
    """

    groups: tuple[int, ...]
    positions: Indices
    """Of the rows in the stream, ascending."""
    work: Callable[..., Any]
    own: tuple[Array, ...] = ()
    """Arrays with an entry for each of the rows."""
    band: int = 2**31
    """The most rows that `work` is given at once."""

    def within(self, start: int, stop: int) -> "Question":
        rows = slice(*self.positions.searchsorted([start, stop]))
        return replace(self, positions=self.positions[rows], own=tuple(each[rows] for each in self.own))

    def terms(self, matrices: Mapping[int, Matrix], start: int) -> Iterable[Any]:
        """From matrices that hold all of its rows, and begin at the position `start`."""
        for first in range(0, len(self.positions), self.band):
            rows = slice(first, first + self.band)
            blocks = [Block(matrices[group], self.positions[rows] - start) for group in self.groups]
            yield self.work(blocks, *(each[rows] for each in self.own))


def added(total: Any, terms: Iterable[Any]) -> Any:
    """None stands for the total of nothing."""
    for term in terms:
        if total is None:
            total = term
        elif term is not None:
            total += term
    return total


OnePass: TypeAlias = Callable[[Sequence[Question]], Sequence[Any]]


class _Abandoned(BaseException):
    """Ends a task after a failed pass or Ctrl-C, past whatever would report it as one configuration's failure."""


class Stream:
    """Each task that it serves has a thread, and a pass begins when all of them wait for one.

    So a task must not hold a lock that another needs while it waits. `cached_property` takes one before Python 3.12.
    """

    def __init__(self, positions: Indices, one_pass: OnePass, cores: int) -> None:
        self.positions = positions
        """Where each row of the matrices comes in a pass."""
        self._one_pass, self._turns, self._news = one_pass, Semaphore(cores), Condition()
        self._live, self._is_abandoned = 0, False
        self._waiting: list[Sequence[Question]] = []
        self._answers: WeakKeyDictionary[Question, Any] = WeakKeyDictionary()

    def answers(self, *questions: Question) -> list[Any]:
        """A question that several tasks share is answered once, so none of them may change its answer."""
        if new := [each for each in questions if each not in self._answers]:
            self._turns.release()
            with self._news:
                self._waiting.append(new)
                self._news.notify_all()
                self._news.wait_for(lambda: self._is_abandoned or new[0] in self._answers)
            self._turns.acquire()
        self.check()
        return [self._answers[each] for each in questions]

    def check(self) -> None:
        """End the calling task if nobody wants its result any more."""
        if self._is_abandoned:
            raise _Abandoned

    def serve(self, tasks: Sequence[Callable[[], _T]]) -> list[_T]:
        """The tasks' results. The passes are made by this thread, where Ctrl-C can stop them."""
        self._live = len(tasks)
        with ThreadPoolExecutor(len(tasks)) as threads, self._news:
            try:
                futures = [threads.submit(self._in_turn, task) for task in tasks]
                while self._news.wait_for(lambda: len(self._waiting) == self._live) and self._live:
                    self._answer()
                    self._news.notify_all()
            finally:
                self._is_abandoned = True
                self._news.notify_all()
        return [future.result() for future in futures]

    def _answer(self) -> None:
        questions = list(dict.fromkeys(question for own in self._waiting for question in own))
        self._answers.update(zip(questions, self._one_pass(questions), strict=True))
        self._waiting.clear()

    def _in_turn(self, task: Callable[[], _T]) -> _T:
        """More tasks at work than cores would only take more memory."""
        try:
            with self._turns:
                return task()
        finally:
            with self._news:
                self._live -= 1
                self._news.notify_all()

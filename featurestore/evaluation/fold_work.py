"""All the configurations of one fold, sharing their selections, statistics and members."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.folds import Fold, Role
from featurestore.errors import DataError, FstoreError
from featurestore.evaluation.configurations import Configuration
from featurestore.learning.learner import BATCH_CELLS, Classifier, Guard, Kept, Projected, Rows, Selector, Training
from featurestore.learning.pooling import members, pool_rows
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.statistics import Block, side_by_side
from featurestore.learning.streaming.tall import design_of, in_bands
from featurestore.learning.targets import Prediction, highest
from featurestore.requests import EvaluateRequest
from featurestore.specs import stored_views
from featurestore.tasks.predictor import Finish, Head, Reduced
from featurestore.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Cut:
    """One fold's places in the feature matrices, whose rows are the cohort's and then each view's."""

    train: Indices
    test: Indices
    task: Task
    truth: Array
    guard: Guard
    pool: str | None = None
    train_units: Indices | None = None
    test_units: Indices | None = None
    """Under a `pool`, each place's unit 0, 1, ... on its side. `truth` and `guard` are then the units'."""

    @classmethod
    def of(cls, cohort: Cohort, fold: Fold, request: EvaluateRequest) -> "Cut":
        own, views, per_class = fold.train, len(stored_views(request.views)), request.per_class
        starts = [0, *(len(cohort) + view * len(cohort.parts[0]) for view in range(views))]
        rows, places = np.tile(own, len(starts)), np.concatenate([own + start for start in starts])
        if per_class:
            random = np.random.RandomState([request.seed or 0, fold.repeat, fold.number])
            order = np.lexsort((random.random_sample(len(rows)), rows != places, cohort.labels[rows]))
            labels = cohort.labels[rows][order]
            kept = np.sort(order[np.arange(len(order)) - labels.searchsorted(labels) < per_class])
            rows, places = rows[kept], places[kept]
        real, train_units, test_units = rows == places, None, None
        if request.pool and cohort.units is not None:
            firsts, train_units = members(cohort.units[rows], places - rows)  # each view is pooled on its own
            rows, real, test_units = rows[firsts], real[firsts], members(cohort.units[fold.test])[1]
        guard = Guard(cohort.groups[rows], real, fold.roles[rows] == Role.VALIDATION, str(request.rank_by))
        return cls(places, fold.test, cohort.task, cohort.truth[rows], guard, request.pool, train_units, test_units)

    @property
    def classes(self) -> Indices:
        """Of the training rows. Findings and numbers are all of one."""
        return self.truth if self.task.classes else np.zeros_like(self.train)

    def blocks(self, matrix: Matrix) -> tuple[Block, Block]:
        """The training rows, and then the test rows."""

        def block(places: Indices, units: Indices | None) -> Block:
            return Block(matrix, places) if units is None else Block(pool_rows(matrix[places], units, str(self.pool)))

        return block(self.train, self.train_units), block(self.test, self.test_units)


class Outcome(NamedTuple):
    """What one configuration did in one fold."""

    prediction: Prediction
    seconds: float
    columns: int
    kept: Indices
    """(k, 2): the feature group and column of each one that a selector kept, the weightiest first."""
    chosen: tuple[int, ...]
    """The members that a vote or a tuning chose."""
    settled: Classifier
    head: Head | None = None
    """Kept only by a fold that tests nothing, which is there to be fitted."""
    finish: Finish | None = None
    """What made its scores answers, once that is done."""
    approximation: str = ""


@dataclass(frozen=True, eq=False)
class Columns:
    """A feature group, or what a selector made of some, on both sides of the fold."""

    train: Block
    test: Block
    groups: frozenset[int]
    origin: Indices
    """(p, 2): the feature group and column that each column is, or -1 for a made one."""
    making: int | Reduced
    seconds: float = 0.0


class FoldWork(Sharing):
    def __init__(self, cut: Cut, blocks: Mapping[int, tuple[Block, Block]]) -> None:
        """From each feature group's training rows and test rows."""
        super().__init__()
        self.cut, self.target = cut, cut.task.kind(cut.truth)
        self.stored = {
            group: Columns(
                train,
                test,
                frozenset([group]),
                np.column_stack(np.broadcast_arrays(group, np.arange(train.values.shape[1]))),
                group,
            )
            for group, (train, test) in blocks.items()
        }

    def prepare(self, configurations: Sequence[Configuration]) -> None:
        """Select and scale now, so that the classifiers' threads need not wait for one another to do it."""
        for each in configurations:
            with suppress(Exception):  # it comes up again, and is reported, when the configuration runs
                self._problem(*self._columns(each))[0].design(each.classifier.classifier.scaling())

    def outcome(self, configuration: Configuration) -> Outcome | str:
        """Or the reason why it failed."""
        try:
            return self._outcome(configuration)
        except Exception as error:
            return str(error) if isinstance(error, FstoreError) else f"{type(error).__name__}: {error}"

    def _outcome(self, configuration: Configuration) -> Outcome:
        columns = self._columns(configuration)
        start = time.perf_counter()
        training, test = self._problem(*columns)
        model = training.model(configuration.classifier.classifier)
        cut, learnt = self.cut, self.target.learnt
        prediction = test.predicted(model) if len(cut.test) else highest(np.empty((0, len(learnt))))
        if not np.isfinite(prediction.scores).all():
            raise DataError("Its scores overflowed. Standardise the features or moderate its settings.")
        if cut.test_units is not None:
            prediction = prediction.take(cut.test_units)
        kept = np.vstack([each.origin if isinstance(each.making, Reduced) else each.origin[:0] for each in columns])
        return Outcome(
            prediction.among(learnt, len(cut.task.names)),
            time.perf_counter() - start + sum(each.seconds for each in columns),
            sum(len(each.origin) for each in columns),
            kept[kept[:, 0] >= 0],
            getattr(model.solution, "chosen", ()),
            model.settled,
            None if len(cut.test) else Head(tuple(each.making for each in columns), model, learnt),
            approximation=model.settled.approximation(len(cut.truth)),
        )

    def _columns(self, configuration: Configuration) -> list[Columns]:
        columns = [self.stored[group] for group in configuration.groups]
        for selector, on in configuration.stages:
            if taken := [each for each in columns if on is None or each.groups & on]:
                selected = self._select(selector, *taken)
                columns = [selected if each is taken[0] else each for each in columns if each not in taken[1:]]
        return columns

    @shared
    def _select(self, selector: Selector, *columns: Columns) -> Columns:
        start = time.perf_counter()
        # Fresh blocks, so that the scaled copy of all the columns is freed once some are chosen.
        reduce = selector.learn(design_of([each.train.afresh() for each in columns], self.target, selector.scaling()))
        band = BATCH_CELLS // 16 // sum(len(each.origin) for each in columns) + 1
        (train,), (test,) = (
            in_bands(side, partial(_reduced, reduce), band)
            for side in zip(*((each.train, each.test) for each in columns), strict=True)
        )
        origin = np.vstack([each.origin for each in columns])
        origin = origin[reduce.columns] if isinstance(reduce, Kept) else np.full((train.shape[1], 2), -1)
        return Columns(
            Block(train, joint=origin[:, 0] < 0),
            Block(test),
            frozenset().union(*(each.groups for each in columns)),
            origin,
            Reduced(reduce, tuple(each.making for each in columns)),
            time.perf_counter() - start + sum(each.seconds for each in columns),
        )

    @shared
    def _problem(self, *columns: Columns) -> tuple[Training, Rows]:
        training = Training([each.train for each in columns], self.target, self.cut.guard)
        return training, Rows([each.test for each in columns])


def _reduced(reduce: Kept | Projected, blocks: Sequence[Block]) -> list[Matrix]:
    return [reduce(side_by_side([block.copy() for block in blocks]))]

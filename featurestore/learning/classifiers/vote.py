"""Majority votes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from featurestore.arrays import Indices
from featurestore.learning.learner import Committee, Count, Model, Rows, Shape, Training
from featurestore.learning.targets import Prediction


@dataclass(unsafe_hash=True, kw_only=True)
class Vote(Committee):
    """A class's score is the share of members that chose it, and a tie goes to the first member.

    With `best`, only that many members vote: the set that does best on rows kept out of their training.
    """

    best: Count | None = None

    def memory(self, shape: Shape) -> int:
        choosing = shape.held + 4 * shape.n * (shape.classes + 1) * len(self.members) if self.best else 0
        return choosing + sum(member.memory(shape) for member in self.members)

    def learn(self, training: Training) -> "Ballot":
        chosen = tuple(range(len(self.members)))
        classes = len(training.target.learnt)
        if self.best:
            validation = training.validate(self.members, folds=1)

            def merit(voters: tuple[int, ...]) -> float:
                return validation.merit(
                    lambda members: majority(np.array([members[i].labels for i in voters]), classes)
                )

            chosen = max(combinations(chosen, self.best), key=merit)
        return Ballot(chosen, tuple(training.model(self.members[place]) for place in chosen), classes)


@dataclass(frozen=True, eq=False)
class Ballot:
    chosen: tuple[int, ...]
    models: tuple[Model, ...]
    classes: int

    @property
    def settled(self) -> Vote:
        return Vote(members=tuple(model.settled for model in self.models))

    def __call__(self, test: Rows) -> Prediction:
        return majority(np.array([test.predicted(model).labels for model in self.models]), self.classes)


def majority(predicted: Indices, classes: int) -> Prediction:
    """The vote on predictions (members, m)."""
    rows = np.arange(predicted.shape[1])
    shares = np.eye(classes)[predicted].sum(axis=0) / len(predicted)
    first_of_most = shares[rows, predicted].argmax(axis=0)
    return Prediction(predicted[first_of_most, rows], shares)

"""Choosing between settings inside the training rows."""

from dataclasses import dataclass
from operator import itemgetter

from featurestore.learning.learner import Classifier, Committee, Model, Rows, Shape, Training
from featurestore.learning.partition import INNER_FOLDS
from featurestore.learning.targets import Prediction, Target


@dataclass(unsafe_hash=True, kw_only=True)
class Tuned(Committee):
    """The member that scores best on grouped inner folds, refitted; the first among equals."""

    chooses = True

    def learns(self, kind: type[Target]) -> bool:
        return all(member.learns(kind) for member in self.members)

    def memory(self, shape: Shape) -> int:
        predictions = 8 * shape.n * (shape.classes + 1) * (len(self.members) + 1)
        return shape.held + predictions + max(member.memory(shape) for member in self.members)

    def learn(self, training: Training) -> "Choice":
        validation = training.validate(self.members, INNER_FOLDS)
        best = max(range(len(self.members)), key=lambda place: validation.merit(itemgetter(place)))
        return Choice((best,), training.model(self.members[best]))


@dataclass(frozen=True, eq=False)
class Choice:
    chosen: tuple[int, ...]
    model: Model

    @property
    def settled(self) -> Classifier:
        return self.model.settled

    def __call__(self, test: Rows) -> Prediction:
        return test.predicted(self.model)

"""Choosing between settings inside the training rows."""

from dataclasses import dataclass

from featurestore.learning.learner import INNER_FOLDS, Classifier, Model, Prediction, Rows, Shape, Training
from featurestore.learning.statistics import class_weights


@dataclass(unsafe_hash=True, kw_only=True)
class Tuned(Classifier):
    """The member that is most accurate on grouped inner folds, refitted; the first among equals."""

    members: tuple[Classifier, ...] = ()

    def memory(self, shape: Shape) -> int:
        return 4 * shape.n * shape.p + max(member.memory(shape) for member in self.members)

    def learn(self, training: Training) -> "Choice":
        truth, predicted = training.validate(self.members, INNER_FOLDS)
        # A user who asks for balanced classes wants the settings that serve them.
        balanced = all(getattr(member, "balanced", False) for member in self.members)
        weights = class_weights(training.target.labels, balanced)[truth]
        best = int(((predicted == truth) @ weights).argmax())
        return Choice((best,), training.model(self.members[best]))


@dataclass(frozen=True)
class Choice:
    chosen: tuple[int, ...]
    model: Model

    def __call__(self, test: Rows) -> Prediction:
        return test.predicted(self.model)

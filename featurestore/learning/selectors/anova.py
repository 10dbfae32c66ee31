"""Selection by one-way analysis of variance."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Vector
from featurestore.learning.learner import Count, Kept, Selector
from featurestore.learning.statistics import Design
from featurestore.learning.targets import Classes


@dataclass(unsafe_hash=True, kw_only=True)
class Anova(Selector):
    """Keeps the columns with the highest F: variance between the classes over variance within them.

    For a number that is the highest squared correlation with it, and for findings the highest sum of theirs.
    """

    top: Count | None = 100

    @property
    def streams(self) -> bool:
        return True

    def learn(self, design: Design) -> Kept:
        if not isinstance(design.target, Classes):
            return self.keep(_explained(design), above=0)
        (means, variances), counts = design.class_moments(), np.bincount(design.labels)
        between = counts @ (means - counts @ means / design.n) ** 2 / max(design.classes - 1, 1)
        within = counts @ variances / max(design.n - design.classes, 1)
        return self.keep(between / np.maximum(within, 1e-100), above=0)


def _explained(design: Design) -> Vector:
    """(p,): Σ r² over the target's columns."""
    centred = design.target.centred()
    covariances = design.transposed_times(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-100))
    return np.asarray(np.square(covariances).sum(axis=1) / np.maximum(design.n * design.variances(), 1e-100))

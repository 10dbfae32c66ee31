"""Selection by one-way analysis of variance."""

from dataclasses import dataclass

import numpy as np

from featurestore.learning.learner import Count, Kept, Selector
from featurestore.learning.statistics import Design


@dataclass(unsafe_hash=True, kw_only=True)
class Anova(Selector):
    """Keeps the columns with the highest F: variance between the classes over variance within them."""

    top: Count | None = 100

    def learn(self, design: Design) -> Kept:
        (means, variances), counts = design.class_moments(), np.bincount(design.labels)
        between = counts @ (means - counts @ means / design.n) ** 2 / max(design.classes - 1, 1)
        within = counts @ variances / max(design.n - design.classes, 1)
        return self.keep(between / np.maximum(within, 1e-100), above=0)

"""The predictions that a run made for its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector

_OF_CONFIGURATIONS = "predicted", "scores", "thresholds", "columns", "standings"


@dataclass(frozen=True, eq=False)
class Tally:
    """Every scored prediction: e entries, fold after fold, for each of c configurations."""

    rows: Indices
    truth: Array
    """Classes (e,), ticks (e, k) or numbers (e,)."""
    groups: Indices
    repeats: Indices
    folds: Indices
    """Places in the run's folds, which count on through the repeats."""
    predicted: Indices
    """(c, e) classes"""
    scores: Matrix
    """(c, e, k) probabilities or numbers"""
    units: Indices | None = None
    """The patients or slides, where those are what is scored."""
    thresholds: Matrix | None = None
    """(c, e), under `--at`."""
    guesses: Vector | None = None
    """The training rows' mean, where numbers are predicted."""
    columns: Indices | None = None
    """(c, e, m): in an abridged tally, the ascending classes whose `scores` (c, e, m) were kept."""
    standings: Matrix | None = None
    """(c, e, 2): what AUC took from the scores that are gone. It holds only for all these entries together."""

    def take(self, entries: Indices | Mask | slice) -> "Tally":
        def taken(name: str, values: Array) -> Array:
            return values[:, entries] if name in _OF_CONFIGURATIONS else values[entries]

        fields = vars(self) | {"standings": None}
        return Tally(**{name: taken(name, values) for name, values in fields.items() if values is not None})

    def only(self, configurations: Sequence[int] | slice) -> "Tally":
        own = {name: getattr(self, name) for name in _OF_CONFIGURATIONS}
        return replace(self, **{name: values[configurations] for name, values in own.items() if values is not None})

    def scores_of(self, classes: Indices | int) -> Matrix:
        """(c, e): the score of one class, or of one for each entry. NaN where it was not kept."""
        places = self.places_of(classes)
        scores = np.take_along_axis(self.scores, places[..., None], axis=2)[..., 0]
        return np.where(self.classes_at(places) == classes, scores, np.nan)

    def places_of(self, classes: Indices | int) -> Indices:
        """(c, e): where those classes are among the scores."""
        wanted = np.broadcast_to(classes, self.scores.shape[:2])
        return wanted if self.columns is None else np.asarray((self.columns == wanted[..., None]).argmax(axis=2))

    def classes_at(self, places: Indices) -> Indices:
        """(c, e): the reverse of `places_of`."""
        return places if self.columns is None else np.take_along_axis(self.columns, places[..., None], axis=2)[..., 0]

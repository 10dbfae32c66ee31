"""The predictions that a run made for its test rows."""

from dataclasses import dataclass

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector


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

    def take(self, entries: Indices | Mask) -> "Tally":
        def taken(name: str, values: Array) -> Array:
            return values[:, entries] if name in ("predicted", "scores", "thresholds") else values[entries]

        return Tally(**{name: taken(name, values) for name, values in vars(self).items() if values is not None})

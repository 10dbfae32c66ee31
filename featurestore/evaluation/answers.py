"""What the configurations answered for the test rows, gathered fold by fold into the arrays of a run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.cohorts.cohort import columns_in
from featurestore.datasets.numbers import without_edges
from featurestore.evaluation.abridging import kept_classes
from featurestore.evaluation.run import tally_of
from featurestore.evaluation.scoring import subgroups
from featurestore.evaluation.trial import Trial
from featurestore.learning.metrics import class_pairs, standings
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Prediction

_OF_CONFIGURATIONS = {"predicted", "scores", "abridged_scores", "abridged_classes", "standings", "threshold"}


class Answers:
    """docs/store-format.md describes the `arrays`."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._task, self._positive = trial, trial.cohort.task, trial.request.positive
        self._starts = np.cumsum([0, *(len(fold.test) for fold in trial.folds)])
        self._order = list(range(len(trial.configurations)))
        self.arrays = _blank_arrays(trial, self._starts[-1])
        self._images = tally_of(self.arrays)
        self._slices = _slices(trial, self._images)
        self._standings: dict[str | None, _Standings] = {}
        if trial.is_abridged:
            parts: list[tuple[str | None, Indices]] = [(None, np.arange(self._starts[-1])), *self._slices.items()]
            self._standings = {name: _Standings(trial, self._images, entries) for name, entries in parts}
            self.arrays["standings"] = self._standings[None].values

    def add(self, configuration: int, fold: int, answered: Prediction, threshold: float | None) -> None:
        images, entries = self._images, slice(*self._starts[fold : fold + 2])
        images.predicted[configuration, entries] = answered.labels
        if threshold is not None:
            self.arrays["threshold"][configuration, fold] = threshold
        if images.columns is None:
            images.scores[configuration, entries] = answered.scores
            return
        whole = replace(
            images.only(slice(configuration, configuration + 1)).take(entries),
            scores=answered.scores[None],
            columns=None,
        )
        for each in self._standings.values():
            each.add(configuration, entries, whole)
        positive = self._task.names.index(self._positive) if self._positive else None
        images.columns[configuration, entries] = kept = kept_classes(whole, self._trial.kept_scores, positive)
        images.scores[configuration, entries] = np.take_along_axis(answered.scores, kept, axis=1)

    def keep(self, places: Sequence[int]) -> None:
        """Only these configurations, in this order."""
        if list(places) != list(range(len(self._order))):
            self._order = [self._order[place] for place in places]
            self.arrays |= {name: self.arrays[name][list(places)] for name in self.arrays.keys() & _OF_CONFIGURATIONS}
        self._images = tally_of(self.arrays)

    def scored(self) -> Tally:
        """What the scores count: images or units."""
        return self._scored(None, self._images)

    def slices(self) -> dict[str, Tally]:
        """The same for each value of `--by`. A patient with several values is scored under each, on those images."""
        return {name: self._scored(name, self._images.take(entries)) for name, entries in self._slices.items()}

    def _scored(self, name: str | None, images: Tally) -> Tally:
        scored = self._task.by_unit(images, self._positive)
        return replace(scored, standings=self._standings[name].values[self._order]) if self._standings else scored


class _Standings:
    """What the AUC of some entries takes from every class's scores, noted before a fold is abridged."""

    def __init__(self, trial: Trial, images: Tally, entries: Indices) -> None:
        self._task, self._positive, self._entries = trial.cohort.task, trial.request.positive, entries
        scored = self._task.by_unit(images.only([]).take(entries), self._positive)
        self._folds, self._pairs = scored.folds, class_pairs(scored.truth, scored.folds)
        self.values: Matrix = np.zeros((len(trial.configurations), len(scored.rows), 2))

    def add(self, configuration: int, fold: slice, whole: Tally) -> None:
        """From the `whole` tally of one configuration, for the entries of one `fold`."""
        own = self._entries[slice(*self._entries.searchsorted([fold.start, fold.stop]))] - fold.start
        if len(own):
            scored = self._task.by_unit(whole if len(own) == len(whole.rows) else whole.take(own), self._positive)
            found = standings(scored.truth, scored.scores[0], self._pairs)
            self.values[configuration, self._folds == scored.folds[0]] = found


def _blank_arrays(trial: Trial, entries: int) -> dict[str, Array]:
    """The rows and folds, with room for the answers."""
    cohort, folds, configurations = trial.cohort, trial.folds, len(trial.configurations)
    guesses, shape = [cohort.guess(fold.train) for fold in folds], (configurations, entries, trial.kept_scores)
    arrays = {
        "label": cohort.labels,
        "truth": None if cohort.classes else cohort.truth,
        "group": cohort.groups,
        "unit": cohort.units,
        "role": np.array([fold.roles for fold in folds]),
        "repeat": np.array([fold.repeat for fold in folds]),
        "fold": np.array([fold.number for fold in folds]),
        "guess": None if None in guesses else np.array(guesses),
        "predicted": np.zeros(shape[:2], np.int32),
        "abridged_scores" if trial.is_abridged else "scores": np.zeros(shape),
        "abridged_classes": np.zeros(shape, np.int32) if trial.is_abridged else None,
        "threshold": np.zeros((configurations, len(folds))) if trial.request.at else None,
    }
    return {name: values for name, values in arrays.items() if values is not None}


def _slices(trial: Trial, images: Tally) -> dict[str, Indices]:
    """The entries of each value of `--by`, called `COLUMN=VALUE` if there are several columns."""
    rows, slices = trial.cohort.rows, dict[str, Indices]()
    for column in (columns := columns_in(trial.request.by, rows)):
        prefix = f"{without_edges(column)}=" if len(columns) > 1 else ""
        for kind, entries in subgroups(images, rows, column).items():
            slices[prefix + (kind or "(none)" * bool(prefix))] = entries
    return slices

"""From out-of-fold predictions to ranked results, with intervals and the corrected winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix
from featurestore.evaluation.results import Result, Slice, Spread, Winner
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Bootstrap, Interval, difference, interval
from featurestore.learning.metrics import Counts, Ranking

REVISION = 2
"""Stored with each run, so that its report describes the method that scored it."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Every scored prediction: e entries, fold after fold, for each of c configurations."""

    rows: Indices
    labels: Indices
    groups: Indices
    repeats: Indices
    folds: Indices
    """Places in the run's folds, which count on through the repeats."""
    predicted: Indices
    """(c, e)"""
    scores: Matrix
    """(c, e, classes)"""

    @property
    def classes(self) -> int:
        return int(self.scores.shape[2])

    @cached_property
    def rankings(self) -> list[Ranking]:
        return [Ranking.of(self.labels, scores, self.folds) for scores in self.scores]

    def answers(self, metric: str, place: int) -> Array:
        """(e,): what the bootstrap takes of one configuration."""
        return self.rankings[place].credits if metric == "auc" else np.asarray(self.predicted[place])

    def bootstrap(self, seed: int) -> Bootstrap:
        return Bootstrap(self.labels, self.groups, self.folds, self.classes, seed)

    def take(self, entries: Indices | Mask) -> "Tally":
        rows, labels, groups = self.rows[entries], self.labels[entries], self.groups[entries]
        repeats, folds = self.repeats[entries], self.folds[entries]
        return Tally(rows, labels, groups, repeats, folds, self.predicted[:, entries], self.scores[:, entries])

    def counted_by(self, unit: str) -> "Tally":
        """The entries that scores count under `--score-by`."""
        return self.by_group() if unit == "group" else self

    def by_group(self) -> "Tally":
        """One entry per group and true label in each fold: its images' majority, a tie going by their mean score."""
        keys = np.column_stack([self.folds, self.groups, self.labels])
        _, firsts, units, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True, axis=0)
        votes, scores = np.zeros((2, len(self.scores), len(firsts), self.classes))
        places = np.arange(len(votes))[:, None], units
        np.add.at(votes, (*places, self.predicted), 1)
        np.add.at(scores, places, self.scores / sizes[units, None])
        predicted = np.where(votes == votes.max(axis=2, keepdims=True), scores, -np.inf).argmax(axis=2)
        return replace(self.take(firsts), predicted=predicted, scores=scores)


def score(
    tally: Tally,
    facts: Sequence[dict[str, Any]],
    classes: Sequence[str],
    metric: str,
    slices: Mapping[str, Tally] | None,
    seed: int,
) -> tuple[list[int], list[Result], Winner]:
    """The configurations' order from best to worst, and their results in that order.

    `facts` holds, for each configuration, the fields of its result that are not scores. `slices` holds the
    predictions for each value of `--by`.
    """
    bootstrap = tally.bootstrap(seed)
    points = [_point_scores(tally, place, classes) for place in range(len(facts))]
    order = sorted(range(len(facts)), key=lambda place: -points[place][metric])
    sliced = {value: _slice_scores(part, seed) for value, part in (slices or {}).items()}
    best, results = bootstrap.resampled(metric, tally.answers(metric, order[0])), list[Result]()
    for place in order:
        measured = [name for name in (*metrics.FROM_COUNTS, "auc") if points[place][name] is not None]
        resampled = {name: bootstrap.resampled(name, tally.answers(name, place)) for name in measured}
        intervals = {name: interval(name, resampled[name], points[place][name]) for name in measured}
        behind = difference(best, resampled[metric]) if results else (0.0, 0.0)
        results.append(
            Result(
                **facts[place],
                **points[place],
                accuracy_interval=intervals["accuracy"],
                intervals=intervals,
                behind_winner=behind,
                tied_with_winner=behind[0] <= 0,
                by={value: own[place] for value, own in sliced.items()},
            )
        )
    return order, results, _winner(bootstrap, tally, dict(zip(order, results, strict=True)), metric)


def corrected_best(tally: Tally, scores: Mapping[int, float], metric: str, seed: int) -> tuple[float, Interval]:
    """What to expect of picking the best of only some configurations, given as their places and scores."""
    bootstrap, answers = tally.bootstrap(seed), [tally.answers(metric, place) for place in scores]
    return _corrected(bootstrap, metric, answers, list(scores.values()), bootstrap.picks(metric, answers))


def _corrected(
    bootstrap: Bootstrap, metric: str, answers: Sequence[Array], whole: Sequence[float], picks: Matrix
) -> tuple[float, Interval]:
    best, expected = int(np.argmax(whole)), bootstrap.corrected(metric, answers, whole, picks)
    return expected, interval(metric, bootstrap.resampled(metric, answers[best]), whole[best], whole[best] - expected)


def _winner(bootstrap: Bootstrap, tally: Tally, ranked: Mapping[int, Result], metric: str) -> Winner:
    """From the results by their places, best first."""
    best, labels = next(iter(ranked.values())), tally.labels
    answers = {name: [tally.answers(name, place) for place in ranked] for name in (metric, "accuracy")}
    picks = bootstrap.picks(metric, answers[metric])
    corrected = {
        name: _corrected(bootstrap, name, own, [each.score(name) for each in ranked.values()], picks)
        for name, own in answers.items()
    }
    (expected, bounds), baseline = corrected[metric], metrics.chance(metric, labels)
    beats = bounds[0] > baseline
    if metric == "accuracy" and not beats:
        # Where one class is most of the rows, the winner mostly names it too, and pairing shows a smaller lead.
        both = answers[metric][0], np.full_like(labels, np.bincount(labels).argmax())
        beats = difference(*(bootstrap.resampled(metric, each) for each in both))[0] > best.accuracy - expected
    groups_by_class = np.bincount(np.unique(tally.groups * tally.classes + labels) % tally.classes)
    return Winner(
        *(best.features, best.select, best.clf, best.accuracy, corrected["accuracy"][0], metric, expected, bounds),
        baseline=baseline,
        beats_baseline=beats,
        groups=len(np.unique(tally.groups)),
        rarest_class_groups=int(groups_by_class[groups_by_class > 0].min()),
    )


def _point_scores(tally: Tally, place: int, classes: Sequence[str]) -> dict[str, Any]:
    labels, predicted, areas = tally.labels, tally.predicted[place], tally.rankings[place].areas
    by_repeat = Counts.of(labels, predicted, len(classes), tally.repeats)
    tested, auc = np.unique(labels).tolist(), fmean(areas.values()) if areas else None
    per_class = {name: values.mean(axis=0) for name, values in metrics.per_class(by_repeat).items()}
    return {name: float(measure(by_repeat).mean()) for name, measure in metrics.FROM_COUNTS.items()} | {
        "auc": auc,
        "baseline": metrics.chance("accuracy", labels),
        "per_class": {
            classes[c]: {k: float(v[c]) for k, v in per_class.items()} | {"auc": areas.get(c)} for c in tested
        },
        "class_means": {name: float(values[tested].mean()) for name, values in per_class.items()} | {"auc": auc},
        "confusion": metrics.confusion(labels, predicted, len(classes)).tolist(),
        "folds": Spread.of(metrics.accuracy(Counts.of(labels, predicted, len(classes), tally.folds)).tolist()),
        "repeats": Spread.of(metrics.accuracy(by_repeat).tolist()),
    }


def _slice_scores(part: Tally, seed: int) -> list[Slice]:
    """For each configuration."""
    bootstrap, slices = part.bootstrap(seed), []
    size, baseline = len(np.unique(part.rows)), metrics.chance("accuracy", part.labels)
    for predicted in part.predicted:
        counts = Counts.of(part.labels, predicted, part.classes, np.zeros_like(part.labels))
        accuracy, balanced = float(metrics.accuracy(counts)[0]), float(metrics.balanced_accuracy(counts)[0])
        bounds = interval("accuracy", bootstrap.resampled("accuracy", predicted), accuracy)
        slices.append(Slice(size, accuracy, bounds, balanced, baseline))
    return slices

"""From out-of-fold predictions to ranked results, with intervals and the corrected winner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Texts
from featurestore.evaluation.results import Result, Slice, Spread, Winner
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Bootstrap, central
from featurestore.learning.metrics import Counts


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

    def take(self, entries: Indices | Mask) -> "Tally":
        rows, labels, groups = self.rows[entries], self.labels[entries], self.groups[entries]
        repeats, folds = self.repeats[entries], self.folds[entries]
        return Tally(rows, labels, groups, repeats, folds, self.predicted[:, entries], self.scores[:, entries])

    def by_group(self) -> "Tally":
        """One entry per group and true label in each fold: its images' majority, a tie going by their mean score."""
        keys = np.column_stack([self.folds, self.groups, self.labels])
        _, firsts, units, sizes = np.unique(keys, True, True, True, axis=0)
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
    by: Texts | None,
    seed: int,
) -> tuple[list[int], list[Result], Winner]:
    """The configurations' order from best to worst, and their results in that order.

    `facts` holds, for each configuration, the fields of its result that are not scores.
    """
    bootstrap = Bootstrap(tally.labels, tally.groups, tally.classes, seed)
    points = [_point_scores(tally, place, classes) for place in range(len(facts))]
    order = sorted(range(len(facts)), key=lambda place: -points[place][metric])

    def resample(name: str, left_out: bool = False) -> Matrix:
        return np.array([bootstrap.scores(name, tally.predicted[i], tally.scores[i], left_out) for i in order])

    ranking, slices, results = resample(metric), _slices(tally, by, seed), []
    for resampled, place in zip(ranking, order, strict=True):
        counts = bootstrap.counts(tally.predicted[place])
        samples = {name: measure(counts) for name, measure in metrics.FROM_COUNTS.items()} | {metric: resampled}
        intervals = {name: bootstrap.interval(values, -(name == "mcc")) for name, values in samples.items()}
        behind = central(ranking[0] - resampled)
        results.append(
            Result(
                **facts[place],
                **points[place],
                accuracy_interval=intervals["accuracy"],
                intervals=intervals,
                behind_winner=behind,
                tied_with_winner=behind[0] <= 0,
                by=slices[place],
            )
        )
    best = results[0]
    corrected = {
        name: (len(results) > 1 and bootstrap.corrected(ranking, resample(name, left_out=True)))
        or (best.score(name), best.intervals[name])
        for name in {"accuracy", metric}
    }
    winner = Winner(
        best.features,
        best.select,
        best.clf,
        best.accuracy,
        corrected["accuracy"][0],
        metric,
        *corrected[metric],
    )
    return order, results, winner


def _point_scores(tally: Tally, place: int, classes: Sequence[str]) -> dict[str, Any]:
    labels, predicted, scores = tally.labels, tally.predicted[place], tally.scores[place]
    by_repeat = Counts.of(labels, predicted, len(classes), tally.repeats)
    repeats = np.split(np.arange(len(labels)), np.flatnonzero(np.diff(tally.repeats)) + 1)
    areas, exist = np.concatenate([metrics.class_aucs(labels[each], scores[each]) for each in repeats], axis=1)
    tested, ranked = by_repeat.actual.any(axis=0), exist.any(axis=0)
    per_class = {name: values.mean(axis=0) for name, values in metrics.per_class(by_repeat).items()}
    per_class["auc"] = np.where(ranked, areas.sum(axis=0) / np.maximum(exist.sum(axis=0), 1), 0.5)
    class_means = {name: float(values[tested].mean()) for name, values in per_class.items()}
    return {name: float(measure(by_repeat).mean()) for name, measure in metrics.FROM_COUNTS.items()} | {
        "auc": class_means["auc"],
        "baseline": _baseline(labels),
        "per_class": {
            classes[c]: {k: float(v[c]) for k, v in per_class.items()} for c in np.flatnonzero(tested).tolist()
        },
        "class_means": class_means,
        "confusion": metrics.confusion(labels, predicted, len(classes)).tolist(),
        "folds": Spread.of(metrics.accuracy(Counts.of(labels, predicted, len(classes), tally.folds)).tolist()),
        "repeats": Spread.of(metrics.accuracy(by_repeat).tolist()),
    }


def _slices(tally: Tally, column: Texts | None, seed: int) -> list[dict[str, Slice]]:
    slices: list[dict[str, Slice]] = [{} for _ in tally.predicted]
    values = np.empty(0, object) if column is None else column[tally.rows]
    for value in sorted(set(values)):
        part = tally.take(values == value)
        bootstrap = Bootstrap(part.labels, part.groups, part.classes, seed)
        for own, predicted in zip(slices, part.predicted, strict=True):
            counts = Counts.of(part.labels, predicted, part.classes, np.zeros_like(part.labels))
            own[value] = Slice(
                len(np.unique(part.rows)),
                float(metrics.accuracy(counts)[0]),
                bootstrap.interval(metrics.accuracy(bootstrap.counts(predicted))),
                float(metrics.balanced_accuracy(counts)[0]),
                _baseline(part.labels),
            )
    return slices


def _baseline(labels: Indices) -> float:
    return float(np.bincount(labels).max() / len(labels))

"""From out-of-fold predictions to ranked results, with intervals and the corrected winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix
from featurestore.evaluation.results import Result, Slice, Spread, Winner
from featurestore.learning import metrics
from featurestore.learning.bootstrap import Bootstrap, Interval, central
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
    bootstrap = Bootstrap(tally.labels, tally.groups, tally.classes, seed)
    points = [_point_scores(tally, place, classes) for place in range(len(facts))]
    order = sorted(range(len(facts)), key=lambda place: -points[place][metric])
    ranking, results = _resampled(bootstrap, tally, order, metric), []
    sliced = {value: _slice_scores(part, seed) for value, part in (slices or {}).items()}
    for resampled, place in zip(ranking, order, strict=True):
        counts = bootstrap.counts(tally.predicted[place])
        samples = {name: measure(counts) for name, measure in metrics.FROM_COUNTS.items()} | {metric: resampled}
        intervals = {name: bootstrap.interval(values, _lowest(name)) for name, values in samples.items()}
        behind = central(ranking[0] - resampled)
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
    best = results[0]
    corrected = {name: (best.score(name), best.intervals[name]) for name in ("accuracy", metric)}
    for name in corrected if len(results) > 1 else ():
        left_out, whole = _resampled(bootstrap, tally, order, name, left_out=True), [r.score(name) for r in results]
        corrected[name] = _corrected(bootstrap, ranking, left_out, whole, name) or corrected[name]
    accuracy, _ = corrected["accuracy"]
    winner = Winner(best.features, best.select, best.clf, best.accuracy, accuracy, metric, *corrected[metric])
    return order, results, winner


def corrected_best(tally: Tally, scores: Mapping[int, float], metric: str, seed: int) -> tuple[float, Interval] | None:
    """What to expect of picking the best of only some configurations, given as their places and scores."""
    bootstrap = Bootstrap(tally.labels, tally.groups, tally.classes, seed)
    drawn, left_out = (_resampled(bootstrap, tally, list(scores), metric, side) for side in (False, True))
    return _corrected(bootstrap, drawn, left_out, list(scores.values()), metric)


def _corrected(
    bootstrap: Bootstrap, drawn: Matrix, left_out: Matrix, whole: Sequence[float], metric: str
) -> tuple[float, Interval] | None:
    """BBC-CV, with each configuration's left-out scores centred on its score over the `whole` set.

    The groups left out often lack a rare class, and a mean over the other classes would flatter the winner more than
    picking it did. The interval covers the scores both as they were and as centred. None where no resample leaves a
    group out.
    """
    if not (plain := bootstrap.corrected(drawn, left_out)):
        return None
    drift = left_out[:, bootstrap.undrawn.any(axis=1)].mean(axis=1) - whole
    mean, interval = bootstrap.corrected(drawn, left_out - drift[:, None]) or plain
    ends = np.clip([*interval, *plain[1]], _lowest(metric), 1).tolist()
    return float(np.clip(mean, _lowest(metric), max(whole))), (min(ends), max(ends))


def _lowest(metric: str) -> float:
    return -1 if metric == "mcc" else 0


def _resampled(
    bootstrap: Bootstrap, tally: Tally, places: Sequence[int], metric: str, left_out: bool = False
) -> Matrix:
    """A metric (places, resamples)."""
    return np.array([bootstrap.scores(metric, tally.predicted[i], tally.scores[i], left_out) for i in places])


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


def _slice_scores(part: Tally, seed: int) -> list[Slice]:
    """For each configuration."""
    bootstrap, slices = Bootstrap(part.labels, part.groups, part.classes, seed), []
    size, baseline = len(np.unique(part.rows)), _baseline(part.labels)
    for predicted in part.predicted:
        counts = Counts.of(part.labels, predicted, part.classes, np.zeros_like(part.labels))
        accuracy, balanced = float(metrics.accuracy(counts)[0]), float(metrics.balanced_accuracy(counts)[0])
        interval = bootstrap.interval(metrics.accuracy(bootstrap.counts(predicted)))
        slices.append(Slice(size, accuracy, interval, balanced, baseline))
    return slices


def _baseline(labels: Indices) -> float:
    return float(np.bincount(labels).max() / len(labels))

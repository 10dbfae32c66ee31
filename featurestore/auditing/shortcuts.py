"""Shortcut probes: can the label be told from what should say nothing about it?"""

import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from featurestore import machine
from featurestore.arrays import Bytes, Indices, Matrix
from featurestore.cohorts.surveys import survey
from featurestore.datasets.dataset import Dataset
from featurestore.drafts import replacing
from featurestore.learning.pooling import members
from featurestore.learning.targets import Classes, Target, highest
from featurestore.storage.documents import digest_of
from featurestore.storage.store import Store

WARNING_LEVEL = 0.3
"""Of a probe's `skill`."""
MAX_ROWS, MIN_PER_CLASS = 4000, 5
MAX_CLASSES = 100
"""A seeded sample stands for any more, since a forest keeps every class's share in each of its nodes."""
_USUAL = "balanced_accuracy"


@dataclass(frozen=True)
class Shortcut:
    probe: str
    balanced_accuracy: float | None
    """Where that is the `metric`."""
    chance: float
    warning: bool
    metric: str = _USUAL
    """Or `auc`, or for a number `pearson`."""
    score: float = 0.0

    def __post_init__(self) -> None:
        if self.balanced_accuracy is not None:
            object.__setattr__(self, "score", self.balanced_accuracy)

    @property
    def cue(self) -> str:
        """What the probe saw."""
        return {"file facts": "file's format, mode, dimensions and size", "border": "image's border"}[self.probe]

    @property
    def skill(self) -> float:
        """How much of the way from chance to a perfect score it goes."""
        return (self.score - self.chance) / (1 - self.chance)


def probe(
    store: Store, dataset: Dataset, groups: Indices, rows: Indices, target: Target, metric: str = _USUAL
) -> list[Shortcut]:
    """Both probes of the `target` of some `rows`; none where under two classes or strata have MIN_PER_CLASS groups.

    With one image from each group, a forest's out-of-bag votes are a leak-free test that needs no folds.
    """
    by_class = [own for own in _one_of_each(groups[rows], target.labels) if len(own) >= MIN_PER_CLASS]
    if len(by_class) < 2:
        return []
    if len(by_class) > MAX_CLASSES:
        by_class = [by_class[each] for each in np.random.RandomState(0).permutation(len(by_class))[:MAX_CLASSES]]
    chosen = np.concatenate([own[: max(MAX_ROWS // len(by_class), MIN_PER_CLASS)] for own in by_class])
    target = target.take(chosen)
    facts, thumbnails = (
        survey(store, [dataset], layer, dataset["hash"][rows[chosen]]) for layer in ("facts", "thumbnail")
    )
    border = thumbnails[:, np.pad(np.zeros((24, 24), bool), 4, constant_values=True).ravel()]
    # The forests take longer than most evaluations, and every evaluation of these rows asks the same.
    question = b"".join(each.tobytes() for each in (facts, border, target.values)) + metric.encode()
    kept = machine.cache_folder("probes-1") / digest_of(question)
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(kept.read_bytes(), type=list[Shortcut])
    shortcuts = [_forest("file facts", facts, target, metric), _forest("border", border, target, metric)]
    with suppress(OSError), replacing(kept) as draft:
        draft.write_bytes(msgspec.json.encode(shortcuts))
    return shortcuts


def _one_of_each(groups: Indices, labels: Indices) -> list[Indices]:
    """By class, a row of each group. One that holds several classes serves the class that has fewest so far."""
    firsts = np.sort(members(groups * (labels.max(initial=0) + 1) + labels)[0])
    is_mixed = np.bincount(groups[firsts])[groups[firsts]] > 1
    chosen, held = firsts[~is_mixed].tolist(), defaultdict[int, list[int]](list)
    counts = np.bincount(labels[chosen], minlength=labels.max(initial=0) + 1)
    for row in firsts[is_mixed].tolist():
        held[groups[row]].append(row)
    for rows in sorted(held.values(), key=len):
        chosen.append(min(rows, key=lambda row: counts[labels[row]]))
        counts[labels[chosen[-1]]] += 1
    ordered = np.sort(np.array(chosen, int))
    return np.split(ordered[labels[ordered].argsort(kind="stable")], counts.cumsum()[:-1])


def _forest(name: str, rows: Matrix | Bytes, target: Target, metric: str) -> Shortcut:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    leaf, jobs = min(1 + len(rows) // 50, 5), machine.cores()
    settings = {"min_samples_leaf": leaf, "max_features": "sqrt", "oob_score": True, "n_jobs": jobs, "random_state": 0}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes for the rows
        if isinstance(target, Classes):
            forest = RandomForestClassifier(class_weight="balanced", **settings).fit(rows, target.labels)
            scores = forest.oob_decision_function_
        else:
            scores = RandomForestRegressor(**settings).fit(rows, target.centred().squeeze()).oob_prediction_
    score = target.merit(metric, [np.arange(len(rows))], [highest(scores.reshape(len(rows), -1))])
    chance = {"auc": 0.5, "pearson": 0.0}.get(metric, 1 / len(target.learnt))
    found = Shortcut(name, score if metric == _USUAL else None, chance, False, metric, score)
    return replace(found, warning=found.skill > WARNING_LEVEL)

"""Shortcut probes: can the label be told from what should say nothing about it?"""

import warnings
from dataclasses import dataclass

import numpy as np

from featurestore import machine
from featurestore.arrays import Bytes, Indices, Matrix
from featurestore.learning import metrics

WARNING_LEVEL = 0.3
"""Of the way from chance to a perfect score."""
MAX_ROWS, MIN_PER_CLASS = 4000, 5


@dataclass(frozen=True)
class Shortcut:
    probe: str
    balanced_accuracy: float
    chance: float
    warning: bool


def probe(facts: Matrix, thumbnails: Bytes, labels: Indices, groups: Indices) -> list[Shortcut]:
    """Both probes, or none where fewer than two classes have MIN_PER_CLASS groups.

    With one image from each group, a forest's out-of-bag votes are a leak-free test that needs no folds.
    """
    firsts = np.unique(groups, return_index=True)[1]
    by_class = [own for c in np.unique(labels) if len(own := firsts[labels[firsts] == c]) >= MIN_PER_CLASS]
    if len(by_class) < 2:
        return []
    rows = np.concatenate([own[: max(MAX_ROWS // len(by_class), MIN_PER_CLASS)] for own in by_class])
    labels = np.unique(labels[rows], return_inverse=True)[1]
    border = np.pad(np.zeros((24, 24), bool), 4, constant_values=True).ravel()
    return [
        _forest("file facts", facts[rows], labels),
        _forest("border", thumbnails[rows][:, border], labels),
    ]


def _forest(name: str, rows: Matrix | Bytes, labels: Indices) -> Shortcut:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        100,
        min_samples_leaf=min(1 + len(rows) // 50, 5),
        class_weight="balanced",
        oob_score=True,
        n_jobs=machine.cores(),
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes for the rows
        predicted = forest.fit(rows, labels).oob_decision_function_.argmax(axis=1)
    classes = int(labels.max()) + 1
    score = float(metrics.balanced_accuracy(metrics.Counts.of(labels, predicted, classes, np.zeros_like(labels)))[0])
    return Shortcut(name, score, 1 / classes, (score - 1 / classes) / (1 - 1 / classes) > WARNING_LEVEL)

"""How many folds fit in memory at once."""

from collections.abc import Mapping, Sequence

from featurestore.errors import TooLargeError
from featurestore.evaluation.configurations import Configuration
from featurestore.learning.learner import Shape

_MEMORY_SHARE = 0.7
"""Of the machine's memory, which a sweep may plan to use."""


def folds_at_once(
    configurations: Sequence[Configuration], widths: Mapping[int, int], rows: int, train: int, memory: int
) -> int:
    """For matrices of `rows` x `widths` and folds that train on `train` of them, on a machine of `memory` bytes."""
    stored = 4 * rows * sum(widths.values())
    free = int(_MEMORY_SHARE * memory) - stored
    # Statistics are kept for as long as their fold, and each kind of learner has its own.
    needs: dict[object, int] = {}
    for configuration in configurations:
        for kind, need in _needs(configuration, widths, train).items():
            needs[kind] = max(needs.get(kind, 0), need)
            if stored + need > free:
                cure = "lda, nb, logreg, knn or a linear svm, and anova or pca to select" if need > stored else ""
                raise TooLargeError(
                    f"{configuration} would need about {(2 * stored + need) / 2**30:.1f} GB for {train:,} training "
                    f"rows, and this machine can spare {_MEMORY_SHARE * memory / 2**30:.1f} GB. "
                    f"Use {cure or 'fewer feature groups'}, or fewer rows (--where, --per-class)."
                )
    return max(free // (stored + sum(needs.values())), 1)


def _needs(configuration: Configuration, widths: Mapping[int, int], train: int) -> dict[object, int]:
    p, groups = sum(widths[group] for group in configuration.groups), len(configuration.groups)
    needs: dict[object, int] = {}
    for selector, on in configuration.stages:
        taken = p if on is None else min(p, sum(widths[group] for group in on & set(configuration.groups)))
        needs[type(selector)] = selector.memory(Shape(train, taken, groups)) if taken else 0
        p -= taken - min(taken, selector.top or taken)
    classifier = configuration.classifier.classifier
    return needs | {type(classifier): classifier.memory(Shape(train, p, groups))}

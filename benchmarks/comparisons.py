"""How often `compare` rejects a true tie, and how often the intervals of findings and numbers hold the truth."""

import numpy as np
from scipy.special import expit

from benchmarks.intervals import holds
from featurestore.comparing.compare import paired
from featurestore.evaluation.scoring import Scoring
from featurestore.learning import registry
from featurestore.learning.bootstrap import Difference
from featurestore.learning.learner import Guard, Rows, Training
from featurestore.learning.partition import deal
from featurestore.learning.statistics import Block
from featurestore.learning.tally import Tally
from featurestore.tasks.classification import Classification
from featurestore.tasks.diagnosis import diagnoses
from featurestore.tasks.multilabel import Multilabel
from featurestore.tasks.regression import Regression

TRIALS = 600
DESIGNS = (600, 1, 20, 1), (300, 3, 20, 1), (200, 1, 200, 5), (150, 2, 100, 5), (300, 1, 10, 5)
"""Patients, images of each, columns and folds."""
TASKS = {
    Classification(("a", "b")): ("accuracy", "auc"),
    Multilabel(("a", "b", "c")): ("auc", "average_precision"),
    Regression(("y",)): ("mae", "r2"),
}


def patients(task, count, images, random):
    """The truth and groups of some images, and the signal (n, 3) that features can show."""
    groups = np.arange(count).repeat(images)
    signal = random.normal(size=(count, 3))[groups]
    ticks = (signal > [0, 0.5, 1]).astype(float)
    return {"class": ticks[:, 0].astype(int), "multilabel": ticks, "regression": signal[:, 0]}[task.key], groups, signal


def fitted(task, truth, groups, signal, columns, folds, random):
    """The default learner's predictions, from features of its own that are as good as any other call's."""
    noise = random.normal(size=(2, len(truth), columns))
    X = (noise[0] + noise[1][groups]) / 2**0.5 + np.pad(signal, ((0, 0), (0, columns - 3)))
    dealt = deal(task.strata(truth), groups, [1.0] * max(folds, 2), 0)
    tests, found, (learner,) = (
        [np.flatnonzero(dealt == fold) for fold in range(folds)],
        [],
        registry.classifiers(task.learner),
    )
    for test in tests:
        train = np.setdiff1d(np.arange(len(truth)), test)
        guard = Guard(groups[train], np.ones(len(train), bool), np.zeros(len(train), bool))
        model = Training([Block(X, train)], task.kind(truth[train]), guard).model(learner.classifier)
        found.append(Rows([Block(X, test)]).predicted(model))
    rows, (labels, scores) = np.hstack(tests), map(np.concatenate, zip(*found, strict=True))
    return Tally(rows, truth[rows], groups[rows], 0 * rows, dealt[rows], labels[None], task.answers(scores)[None])


def cases(bench):
    def ties():
        for task, metrics in TASKS.items():
            for count, images, columns, folds in DESIGNS:
                random, rejected = np.random.default_rng(0), []
                for seed in range(TRIALS):
                    data = patients(task, count, images, random)
                    both = paired(task, [fitted(task, *data, columns, folds, random) for _ in range(2)], seed)
                    rejected.append([Difference.of(*both, metric).p < 0.05 for metric in metrics])
                rates = ", ".join(map("{} {:.1%}".format, metrics, np.mean(rejected, axis=0)))
                design = f"{count} patients of {images}, {columns} columns, {folds} folds"
                bench.fact(f"True ties rejected, {task.key}, {design}: {rates}")

    def coverage():
        def scores(count, images, random, seed):
            groups = np.arange(count).repeat(images)
            rows, (signal, shared) = np.arange(len(groups)), random.normal(size=(2, count))[:, groups]
            seen, places = (
                signal + (shared + random.normal(size=len(rows))) / 2,
                (groups, 0 * rows, 0 * rows, 0 * rows[None]),
            )
            number = Scoring(Regression(("y",)), Tally(rows, signal, *places, seen[None, :, None] / 1.5), "mae", seed)
            found = dict.fromkeys(Regression.metrics[:-1], number.measures[0])
            found = {name: (each.score(name), each.interval(name)) for name, each in found.items()}
            task = Multilabel(("a",))
            tally = Tally(rows, (signal[:, None] > 0.8) * 1.0, *places, expit(2 * seen - 2.3)[None, :, None])
            (own,) = diagnoses(task, tally, "a", task.resampling(seed, tally), at=False)
            return found | {name: (own.score(name), bounds) for name, bounds in own.intervals.items()}

        truths = scores(400_000, 1, np.random.default_rng(1), 0)
        for count, images in (20, 5), (60, 2), (400, 1):
            random = np.random.default_rng(0)
            trials = [scores(count, images, random, seed) for seed in range(TRIALS // 2)]
            held = {
                name: np.mean([holds(own[name][1], truth) for own in trials if name in own])
                for name, (truth, _) in truths.items()
            }
            bench.fact(f"Coverage, {count} patients of {images}: {', '.join(f'{k} {v:.0%}' for k, v in held.items())}")

    return [ties, coverage]

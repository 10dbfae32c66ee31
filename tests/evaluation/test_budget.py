"""The memory budget, held to measured peaks. tracemalloc sees every NumPy array."""

import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import featurestore as fs
from featurestore import machine
from featurestore.evaluation import budget, sweep, waves
from featurestore.evaluation.configurations import configurations
from featurestore.evaluation.fold_graph import FoldGraph
from featurestore.evaluation.fold_work import FoldWork
from featurestore.learning import statistics
from featurestore.requests import EvaluateRequest


def stocked_with(folder, rows, widths, classes):
    random = np.random.default_rng(0)
    labels, store = np.arange(rows) % classes, fs.Store(folder)
    table = pd.DataFrame({"path": [f"{row}.png" for row in range(rows)], "label": [f"c{each}" for each in labels]})
    for finding in "ABCD":
        table[finding] = random.choice(["0", "1", ""], rows, p=[0.6, 0.35, 0.05])
    for name, width in zip("xyz", widths, strict=False):
        X = random.normal(size=(rows, width)) + 0.3 * random.normal(size=(classes, width))[labels]
        fs.import_features(store, X, table, name=name, dataset="rows")
    return store


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    shapes = {"wide": (600, (900, 700, 500), 3), "tall": (6000, (200, 100), 4), "classes": (1200, (64,), 120)}
    return {name: stocked_with(tmp_path_factory.mktemp(name), *shape) for name, shape in shapes.items()}


@pytest.fixture
def planned_and_used(monkeypatch):
    """On one core, for the first sweep of an evaluation."""
    monkeypatch.setattr(machine, "cores", lambda: 1)
    plans, peaks = [], []
    graph_run, in_waves, sweep_run = FoldGraph.run, waves.in_waves, sweep.Sweep.run

    def whole(graph, scheduler):
        plans.append(graph.load.whole_peak(graph.configurations, folds=1))
        return graph_run(graph, scheduler)

    def streamed(shelf, load, cuts, configurations, scheduler):
        plans.append(load.wave_peak(configurations, len(cuts), legs=1))
        return in_waves(shelf, load, cuts, configurations, scheduler)

    def traced(*arguments):
        sweep_run(*arguments)  # imports and compiles
        tracemalloc.start()
        try:
            return sweep_run(*arguments)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(FoldGraph, "run", whole)
    monkeypatch.setattr(waves, "in_waves", streamed)
    monkeypatch.setattr(sweep.Sweep, "run", traced)

    def measure(store, **ask):
        assert not fs.evaluate(store, cv=3, **ask).findings.failures
        return plans[0], peaks[0]

    return measure


LEARNERS = ["lda", "nb", "ridge", "logreg", "knn", "dt", "kelm", "svm", "elm", "lda(shrinkage=0)", "kelm(c=1|10)"]


@pytest.mark.parametrize(
    ("name", "ask"),
    [
        *(("wide", {"features": "x+y", "clf": clf}) for clf in LEARNERS),
        *(("tall", {"features": "x+y", "clf": clf}) for clf in ("lda", "nb", "ridge", "logreg", "knn")),
        *(("classes", {"features": "x", "clf": clf}) for clf in ("lda", "nb", "logreg", "ridge", "knn", "svm")),
        ("classes", {"features": "x", "clf": "lda(shrinkage=0.01|0.03|0.1|0.3|0.9)"}),
        ("tall", {"features": "x+y", "clf": "knn", "select": "anova(top=5),anova(top=8)", "combine": True}),
        ("classes", {"features": "x", "clf": "lda,nb", "repeats": 4}),
        ("wide", {"features": "x+y+z", "clf": "lda,knn,kelm", "combine": True}),
        ("wide", {"features": "x+y+z", "clf": "lda,knn", "combine": True, "select": "anova(top=800),relieff,pca"}),
        ("wide", {"features": "x+y", "clf": "lda,knn", "target": "A,B,C,D"}),
    ],
    ids=str,
)
def test_the_plan_for_whole_matrices_covers_the_peak(stores, planned_and_used, name, ask):
    planned, used = planned_and_used(stores[name], **ask)
    assert used <= planned <= 5 * used


@pytest.mark.parametrize(
    "ask",
    [
        *({"clf": clf} for clf in ("lda", "nb", "ridge", "logreg")),
        {"clf": "lda,nb,ridge", "combine": True},
        {"clf": "lda,knn", "select": "anova,pca"},
        {"clf": "lda,nb", "target": "A,B,C,D"},
    ],
    ids=str,
)
def test_the_plan_for_passes_covers_the_peak(stores, planned_and_used, monkeypatch, ask):
    monkeypatch.setattr(statistics, "MANY_ROWS", 1000)
    monkeypatch.setattr(budget, "_HELD_BYTES", 0)
    planned, used = planned_and_used(stores["tall"], features="x+y", **ask)
    assert used <= planned <= 5 * used


def test_a_wave_shrinks_to_fit_a_small_machine_and_a_million_rows_fit_a_laptop():
    chosen = configurations(EvaluateRequest(features="x", clf="lda,nb,ridge,logreg"))[1]
    load = budget.Load({0: 1280}, 10**6, 800_000, 200_000, 2**28, 10, 0)
    assert load.folds_in_a_wave(chosen, 8 * 2**30) >= 5
    assert load.folds_in_a_wave(chosen, 2 * 2**30) < 5
    assert load.legs_at_once(chosen, 5, 16 * 2**30, are_remote=True) >= 64
    assert 1 <= load.legs_on_a_worker(5, 2**30) < 4
    with pytest.raises(fs.TooLargeError, match="would need"):
        load.folds_in_a_wave(chosen, 2**29)


@pytest.mark.parametrize(
    ("ask", "rows", "groups", "findings", "gigabytes"),
    [
        ({"clf": "knn", "select": "anova", "combine": True}, 30_000, 6, 0, 16),
        *(({"clf": clf}, 100_000, 1, 14, 8) for clf in ("svm", "dt", "elm")),
    ],
    ids=str,
)
def test_what_a_fold_does_not_keep_is_not_held_against_it(ask, rows, groups, findings, gigabytes):
    chosen = configurations(EvaluateRequest(features="+".join("abcdef"[:groups]), **ask))[1]
    load = budget.Load(dict.fromkeys(range(groups), 1280), rows, rows * 4 // 5, rows // 5, 0, findings or 4, findings)
    assert load.folds_at_once(chosen, gigabytes * 2**30) >= 1


def test_no_more_folds_are_alive_than_were_planned(stores, monkeypatch):
    alive, counts, prepare = weakref.WeakSet(), [], FoldWork.prepare
    monkeypatch.setattr(machine, "cores", lambda: 4)
    monkeypatch.setattr(FoldWork, "prepare", lambda *own: (alive.add(own[0]), counts.append(len(alive)), prepare(*own)))
    fs.evaluate(stores["wide"], "x", "kelm", cv=7)
    assert len(counts) == 7
    assert max(counts) <= 4 + 1  # dask may still hold one that has just ended


def test_the_last_fold_takes_the_idle_cores_and_the_limit_is_given_back(stores, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, before, prepare = [], threads(), FoldWork.prepare
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(FoldWork, "prepare", lambda *own: (seen.append(threads()), prepare(*own)))
    fs.evaluate(stores["wide"], "x", "lda")
    assert (seen, threads()) == ([{1}] * 4 + [{2}], before)

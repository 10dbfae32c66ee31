"""An abridged run is held against the same run with all its scores."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.svm import SVC

import featurestore as fs
from featurestore.errors import DataError
from featurestore.evaluation import abridging
from featurestore.evaluation.refit import refit
from featurestore.learning import curves
from featurestore.learning.metrics import all_standings, rivals

CLASSES = 60


def imported(folder, classes, rows):
    """Three images a patient, and a few patients of two classes."""
    random, patients = np.random.default_rng(0), np.arange(rows) // 3
    labels = np.where(np.arange(rows) % 50, patients, patients + 1) % classes
    table = pd.DataFrame(
        {
            "path": [f"{row}.png" for row in range(rows)],
            "label": [f"c{each}" for each in labels],
            "group": [f"p{each}" for each in patients],
            "site": random.choice(["north", "south"], rows),
            "age": random.integers(20, 80, rows),
        }
    )
    X = random.normal(size=(classes, 6))[labels] + 0.7 * random.normal(size=(rows, 6))
    fs.import_features(folder, X, table, name="x", dataset="many")
    return fs.Store(folder)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("many") / "store", CLASSES, 1080)


def both(store, clf="nb,lda", **options):
    """The whole run and the abridged one, as they are read from the store."""
    whole = fs.evaluate(store, "x", clf, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(abridging, "MOST_SCORES", 0)
        short = fs.evaluate(store, "x", clf, **options)
    assert "scores" in whole.arrays and "scores" not in short.arrays
    return fs.load_run(store, whole.id), fs.load_run(store, short.id)


@pytest.fixture(scope="module")
def runs(store):
    return both(store, rank_by="auc", by="site")


@pytest.mark.parametrize(
    "options",
    [
        {"by": "site", "rank_by": "auc"},
        {"by": "site", "score_by": "group", "clf": "knn(k=1),lda"},
        {"by": "site", "score_by": "group", "positive": "c7", "at": "specificity=0.9", "clf": "lda", "cv": 2},
        {"cv": "holdout:0.7", "covariates": "age", "clf": "lda"},
        {"clf": ["nb", SVC(kernel="precomputed"), "lda"], "cv": 3},  # the second fails
    ],
)
def test_an_abridged_run_has_every_metric_and_interval_of_the_whole_one(store, options, tmp_path):
    whole, short = both(store, **options)
    assert [replace(each, seconds=0) for each in whole.results] == [replace(each, seconds=0) for each in short.results]
    assert (whole.winner, whole.findings.gain) == (short.winner, short.findings.gain)
    assert short.scoring.measures[0].score("auc") == whole.results[0].auc
    rows, few = whole.predictions().to_pandas(), short.predictions().to_pandas()
    common = [name for name in rows if name in few]
    assert set(rows) - set(common) <= {f"score_c{each}" for each in range(CLASSES)}
    assert ("score_c7" in few) == ("called_positive" in few) == ("positive" in options)
    pd.testing.assert_frame_equal(rows[common], few[common])
    scores, places = rows.filter(like="score_").to_numpy(), {name: i for i, name in enumerate(whole.findings.classes)}
    for name in "label", "top1", "top2", "top3", "top4", "top5":
        np.testing.assert_array_equal(few[f"{name}_score"], scores[rows.index, few[name].map(places)])
    np.testing.assert_array_equal(few.filter(regex=r"top\d_score"), np.sort(scores)[:, :-6:-1])
    texts = [fs.report(store, run, tmp_path / "report.md").files[0].read_text() for run in (whole, short)]
    assert len({text[text.index("### Flow") : text.index("### Versions")] for text in texts}) == 1


def test_an_abridged_run_says_so_and_sweeps_each_repeat_as_its_seed_alone_would(store, monkeypatch):
    monkeypatch.setattr(abridging, "MOST_SCORES", 0)
    twice, second = fs.evaluate(store, "x", cv=3, repeats=2), fs.evaluate(store, "x", cv=3, seed=1)
    assert "keeps only 8 probabilities" in twice.findings.notes[-1]
    np.testing.assert_array_equal(twice.arrays["abridged_scores"][:, 1080:], second.arrays["abridged_scores"])


def test_repeats_of_one_split_calibrate_one_another_in_batches(store):
    whole, short = both(store, "lda", cv="holdout:0.8", repeats=11)
    assert short.results[0].folds == whole.results[0].folds
    assert short.results[0].auc == pytest.approx(whole.results[0].auc, abs=0.01)


def test_abridged_runs_compare_exactly_or_refuse(store, runs):
    whole, short = runs
    for metric in "auc", "macro_f1":
        expected, found = (fs.compare(store, (run, 1), (whole, 2), metric=metric) for run in runs)
        assert (found.difference, found.interval, found.p) == (expected.difference, expected.interval, expected.p)
    north = fs.evaluate(store, "x", where="site=north", cv=2)
    assert len({fs.compare(store, run, north, metric="accuracy").interval for run in runs}) == 1
    with pytest.raises(DataError, match="keeps too few probabilities"):
        fs.compare(store, short, north)


def test_a_model_from_an_abridged_run_gives_every_probability(store, runs):
    X = np.random.default_rng(1).normal(size=(5, 6)).astype(np.float32)
    expected, found = (refit(store, run).predictor({0: X}, {}, np.arange(5))[1] for run in runs)
    assert len(found) == 1 + CLASSES
    np.testing.assert_equal(found, expected)


def test_a_report_of_many_classes_shows_the_worst_of_them(store, runs, tmp_path):
    whole, short = runs
    page = fs.report(store, short, tmp_path / "report.html").files[0].read_text()
    assert "Of the 60 curves, these are the 12 with the lowest AUC." in page and len(page) < 1_000_000
    fs.report(store, short, tmp_path / "report.csv")
    found = pd.read_csv(next(tmp_path.glob("*commonest-confusions.csv")))
    matrix = pd.DataFrame(whole.results[0].confusion, *[whole.findings.classes] * 2).stack()
    mistakes = matrix[[true != taken for true, taken in matrix.index]]
    assert found.times.tolist() == mistakes.nlargest(20).tolist()
    assert found.times.tolist() == [mistakes[pair] for pair in zip(found["true class"], found.predicted, strict=True)]
    assert "and 50 more" in str(short)


def test_the_curve_from_wins_is_scikit_learns():
    random = np.random.default_rng(0)
    labels, folds = random.integers(3, size=200), np.zeros(200, int)
    scores, own = np.eye(3)[labels] + random.normal(size=(200, 3)), labels == 1
    x, y = curves.roc_of_wins(all_standings(labels, scores, folds)[own, 0], rivals(labels, folds)[own])
    false, true, _ = metrics.roc_curve(own, scores[:, 1], drop_intermediate=False)
    np.testing.assert_allclose(y[1:], true[false.searchsorted(x[1:] + 1e-9) - 1])


@pytest.mark.parametrize(("classes", "repeats", "clf"), [(40, 6, "lda,nb"), (200, 3, "lda")])
def test_score_bytes_is_near_the_measured_peak(classes, repeats, clf, tmp_path, monkeypatch):
    monkeypatch.setattr(abridging, "MOST_SCORES", 0)
    store = imported(tmp_path / "store", classes, rows := 12_000)
    fs.evaluate(store, "x", clf, where="age<35", cv=2)  # so that no import counts
    tracemalloc.start()
    fs.evaluate(store, "x", clf, repeats=repeats)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / abridging.score_bytes(rows, classes, repeats, len(clf.split(","))) < 1.2

"""Passes over the store, held to the sweep on whole matrices and to scikit-learn."""

import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurestore as fs
from featurestore.evaluation import budget, shelf
from featurestore.evaluation.fold_work import FoldWork
from featurestore.evaluation.sources import Source
from featurestore.evaluation.sweep import Sweep
from featurestore.learning import statistics
from featurestore.learning.streaming.tall import TallPart
from featurestore.specs import Spec
from featurestore.storage import segments

ROWS = 1500


@pytest.fixture
def tall(tmp_path, monkeypatch):
    """Rows that count as many, in small chunks and stretches. The sets `x` and `y` lie in different orders."""
    monkeypatch.setattr(statistics, "MANY_ROWS", 500)
    monkeypatch.setattr(segments, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(shelf, "STRETCH_BYTES", 16_000)
    monkeypatch.setattr(budget, "_HELD_BYTES", 0)
    random = np.random.default_rng(0)
    labels, hidden = random.choice(3, ROWS, p=[0.6, 0.3, 0.1]), random.normal(size=(ROWS, 3))
    table = pd.DataFrame(
        {
            "path": [f"{row}.png" for row in range(ROWS)],
            "label": np.array(list("abc"))[labels],
            "group": np.arange(ROWS) // 3,
            "site": np.arange(ROWS) // 3 % 4,
            "age": (60 + 10 * hidden[:, 0]).round(1),
            "A": (hidden[:, 1] > 0) * 1,
            "B": np.where(random.random(ROWS) < 0.1, "", np.where(hidden[:, 2] > 1, "1", "0")),
        }
    )
    store = fs.Store(tmp_path / "store")
    for name, width in ("x", 12), ("y", 7):
        X = random.normal(size=(ROWS, width)) + 0.5 * random.normal(size=(3, width))[labels]
        X = (X + hidden @ random.normal(size=(3, width)) + 100) * 10.0 ** random.integers(-3, 4, width)
        X[:, 0] = 0.1
        order = random.permutation(ROWS) if name == "y" else np.arange(ROWS)
        fs.import_features(store, X[order], table.iloc[order], name=name, dataset="tall")
    return store


@pytest.fixture
def passes(monkeypatch):
    """The questions of each pass that is made."""
    made, one_pass = [], shelf.Shelf.one_pass
    monkeypatch.setattr(shelf.Shelf, "one_pass", lambda *arguments: made.append(arguments[-1]) or one_pass(*arguments))
    return made


def scores(run):
    return {each.name: own for each, own in zip(run.results, run.tally.scores, strict=True)}


def assert_alike(first, second, tolerance=2e-3):
    assert not first.findings.failures
    assert scores(first).keys() == scores(second).keys()
    for name, own in scores(first).items():
        np.testing.assert_allclose(own, scores(second)[name], atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    "ask",
    [
        {"features": "x+y", "clf": "lda,nb,ridge,logreg", "combine": True, "repeats": 2},
        {"features": "x+y", "clf": "lda(balanced=true),nb(balanced=true),ridge(balanced=true),logreg(balanced=true)"},
        {"features": "x+y", "clf": "lda(scale=none),ridge(scale=none,penalty=1e5)", "cv": "by:site"},
        {"features": "x+y", "select": "anova(top=9),pca(top=6),anova(top=9)>pca(top=4)", "clf": "lda,kelm"},
        {"features": "x", "clf": "lda(shrinkage=0.01|0.9),vote(lda,nb,ridge)", "cv": "holdout:0.7"},
        {"features": "x", "clf": "lda,ridge", "per_class": 400},
        {"features": "x+y", "clf": "lda,nb,ridge,logreg", "target": "A,B", "select": "none,anova(top=9)"},
        {"features": "x+y", "clf": "ridge", "target": "age", "select": "none,anova(top=9)"},
    ],
    ids=str,
)
def test_passes_predict_what_whole_matrices_do(tall, monkeypatch, ask):
    with monkeypatch.context() as patch:
        patch.setattr(Source, "read", lambda *_: pytest.fail("a whole matrix was read"))
        patch.setattr(TallPart, "rows", property(lambda _: pytest.fail("a fold's rows were read whole")))
        streamed = fs.evaluate(tall, **ask)
    monkeypatch.setattr(Sweep, "_streams", lambda *_: False)
    assert_alike(streamed, fs.evaluate(tall, **ask), tolerance=5e-3)


def test_streamed_lda_predicts_what_scikit_learn_does(tall, passes):
    run, exported = fs.evaluate(tall, "y", "lda(shrinkage=0.1)"), fs.export(tall, "y")
    order = exported.rows["hash"].argsort()
    X, y = exported.X[order, 1:].astype(float), run.arrays["label"]
    # fstore shrinks toward the mean variance of all 7 columns, of which one is constant.
    peer = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", 0.6 / 7 / (0.9 + 0.6 / 7)))
    expected = [peer.fit(X[roles == 1], y[roles == 1]).predict(X[roles == 3]) for roles in run.arrays["role"]]
    assert passes
    assert (run.tally.predicted[0] == np.concatenate(expected)).mean() > 0.995


def test_five_folds_share_each_pass_and_multiply_each_row_once(tall, passes):
    fs.evaluate(tall, "x", "lda,nb,ridge")
    rows = [sum(len(question.positions) for question in questions) for questions in passes]
    # The moments, the products, lda's and nb's predictions, the rows that tune ridge, and its predictions.
    assert rows == [ROWS, ROWS, ROWS, ROWS, 4 * ROWS, ROWS]


def test_a_wild_test_row_changes_no_model_of_its_own_fold(tall):
    exported, ask = fs.export(tall, "x"), {"clf": "lda,nb,ridge,logreg", "cv": "by:site"}
    wild = exported.X.copy()
    wild[0] = 1e15
    fs.import_features(tall, wild, exported.rows["path"], name="wild")
    tame, spoilt = (fs.evaluate(tall, name, **ask) for name in ("x", "wild"))
    is_wild = tame.texts("path")[tame.tally.rows] == exported.rows["path"][0]
    others = (tame.tally.folds == tame.tally.folds[is_wild]) & ~is_wild
    ours, theirs = (
        {r.clf: own[others] for r, own in zip(e.results, e.tally.predicted, strict=True)} for e in (tame, spoilt)
    )
    assert all((ours[name] == theirs[name]).all() for name in ours)


def test_a_set_in_another_order_is_not_read_over_and_over(tall, passes, monkeypatch):
    reads, chunk = [], segments.Segment.chunk
    monkeypatch.setattr(segments.Segment, "chunk", lambda *arguments: reads.append(arguments[1:]) or chunk(*arguments))
    fs.evaluate(tall, "x+y", "lda")
    chunks = 4 * ROWS * 19 / 2000
    assert sum(layer != "hash" for layer, _ in reads) < 2 * len(passes) * chunks


def test_rows_that_are_compacted_between_passes_are_found_again(tall, monkeypatch):
    before, one_pass, calls = fs.evaluate(tall, "x", "lda"), shelf.Shelf.one_pass, []
    features = tall.features[next(spec for spec in tall.features.specs() if spec.name == "x")]

    def moving(*arguments):
        calls.append(old := features.segments())
        hashes = features.hashes()[::-1]
        features.append(hashes, features.read_layers(hashes), "test")
        for segment, _ in old:
            tall.root.delete(segment.key)
        return one_pass(*arguments)

    monkeypatch.setattr(shelf.Shelf, "one_pass", moving)
    assert_alike(fs.evaluate(tall, "x", "lda"), before, tolerance=0)
    assert len(calls) == 3


def test_a_damaged_chunk_is_never_used(tall, tmp_path):
    chunk = sorted(tmp_path.glob("store/features/x-*/*/[!h]*/c.3.0"))[0]
    chunk.write_bytes(bytes(len(chunk.read_bytes())))
    threads = threading.active_count()
    with pytest.raises(fs.MissingFeaturesError, match=r"x has not been imported .* of 1500 images"):
        fs.evaluate(tall, "x", "lda,nb")
    assert threading.active_count() <= threads + 1  # tqdm may start one


def test_a_row_that_is_not_finite_is_named(tall):
    dataset, values = tall.datasets.load(), np.ones((ROWS, 3), np.float32)
    values[700, 2] = np.nan
    tall.features[Spec(name="bad", extractor="made", size=1, layers=("v",))].append(dataset["hash"], {"v": values}, "")
    with pytest.raises(fs.DataError, match=f"not finite for {dataset['path'][700]}"):
        fs.evaluate(tall, "x+bad", "lda")


def test_a_streamed_model_is_fitted_on_all_rows_and_saved(tall, passes, monkeypatch):
    from featurestore.evaluation.refit import refit

    run, X = fs.evaluate(tall, "x", "ridge", select="pca(top=5)"), fs.export(tall, "x").X
    passes.clear()
    streamed = refit(tall, run).predictor.head({0: X}, 3).scores
    assert passes
    monkeypatch.setattr(Sweep, "_streams", lambda *_: False)
    np.testing.assert_allclose(streamed, refit(tall, run).predictor.head({0: X}, 3).scores, atol=1e-3)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_clusters_workers_read_their_own_rows_and_predict_the_same(tall, tmp_path, monkeypatch):
    ask = {"features": "x+y", "clf": "lda,nb,ridge,logreg", "select": "none,pca(top=5)"}
    here = fs.evaluate(tall, **ask)
    monkeypatch.setattr(shelf.Stretch, "matrix", lambda *_: pytest.fail("this process read rows"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as cluster:
        assert_alike(fs.evaluate(tall, **ask, scheduler=cluster.scheduler_address), here, tolerance=1e-6)
        monkeypatch.setattr(budget, "_MEMORY_SHARE", 0.002)
        with pytest.raises(fs.TooLargeError, match=r"x kelm would need .* a worker can spare"):
            fs.evaluate(tall, "x", "kelm", scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("select", [None, "pca(top=3)"])
def test_ctrl_c_ends_every_fold_without_its_further_fits(tall, monkeypatch, select):
    fits, outcome = [], FoldWork.outcome

    def interrupting(*arguments):
        fits.append(found := outcome(*arguments))
        if len(fits) == 7:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        return found

    monkeypatch.setattr(FoldWork, "outcome", interrupting)
    with pytest.raises(KeyboardInterrupt):
        fs.evaluate(tall, "x", ",".join(f"lda(shrinkage=0.{digit})" for digit in range(1, 10)), select=select)
    assert len(fits) < 20

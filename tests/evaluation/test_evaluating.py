import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import featurestore as fs
from featurestore import machine
from featurestore.errors import MissingFeaturesError, TooLargeError, UsageError
from featurestore.evaluation.fold_work import Cut
from featurestore.evaluation.scoring import Scoring
from featurestore.learning.tally import Tally
from featurestore.tasks.classification import Classification

EVERY = "lda,svm,knn,nb,dt,kelm,elm,logreg,vote(lda,nb,dt),vote(best=3),knn(k=1|5)"


@pytest.fixture
def noisy(stocked, put_features):
    """Three groups of weak features, on which classifiers disagree."""
    labels, random = (
        np.unique(stocked.datasets.load()["label"], return_inverse=True)[1],
        np.random.default_rng(0),
    )
    for name, width in {"x": 12, "y": 25, "z": 60}.items():
        put_features(stocked, name, random.normal(size=(90, width)) + 0.35 * random.normal(size=(3, width))[labels])
    return stocked


def predictions(run):
    rows = run.predictions().to_pandas().sort_values(["hash", "repeat"])
    return {key: own.predicted.tolist() for key, own in rows.groupby(["features", "select", "clf"])}


def refitted(store, run, features, make):
    """What a scikit-learn pipeline predicts on the run's own folds, in the order of the hashes."""
    exported = fs.export(store, features)
    order = exported.rows["hash"].argsort()
    X, y, found = exported.X[order].astype(float), exported.rows["label"][order], np.empty(90, object)
    for roles in run.arrays["role"]:
        train, test = roles == 1, roles == 3
        found[test] = make(*X[train].shape).fit(X[train], y[train]).predict(X[test])
    return found.tolist()


def test_a_sweep_predicts_as_scikit_learn_does_on_the_same_folds(noisy):
    references = {
        "lda": lambda n, p: LinearDiscriminantAnalysis("lsqr", p / (p + 4 * n)),
        "svm": lambda n, p: SVC(kernel="linear", C=10 / p),
        "knn": lambda n, p: KNeighborsClassifier(7),
        "nb": lambda n, p: GaussianNB(),
    }
    run = fs.evaluate(noisy, "x+y+z", list(references), combine=True)
    assert len(run.results) == 28
    for (features, _, clf), found in predictions(run).items():
        assert found == refitted(
            noisy, run, features, lambda n, p, clf=clf: make_pipeline(StandardScaler(), references[clf](n, p))
        )


def test_selection_is_fitted_on_each_folds_training_rows(noisy):
    run = fs.evaluate(noisy, "x+z", "nb", select="anova(top=5)")
    assert predictions(run)["x+z", "anova(top=5)", "nb"] == refitted(
        noisy, run, "x+z", lambda n, p: make_pipeline(SelectKBest(k=5), GaussianNB())
    )
    assert np.bincount(run.selected()[:, 0]).tolist() == [5] * 5


def test_a_selector_can_be_limited_to_one_group(noisy):
    run = fs.evaluate(noisy, "x+z", select="relieff(on=z,top=20)>anova(on=z,top=4)", combine=True)
    assert {each.features: each.columns for each in run.results} == {"x": 12, "z": 4, "x+z": 16}
    rank = 1 + [each.features for each in run.results].index("x+z")
    assert set(run.selected(rank)[:, 1]) == {1}


def test_selection_finds_nothing_in_noise(stocked, put_features):
    put_features(stocked, "noise", np.random.default_rng(0).normal(size=(90, 1500)))
    run = fs.evaluate(stocked, "noise", select="anova(top=30)", repeats=5)
    assert run.results[0].accuracy == pytest.approx(1 / 3, abs=0.12)


def test_a_configuration_predicts_the_same_alone_and_with_any_workers(noisy, monkeypatch):
    swept = predictions(fs.evaluate(noisy, "x+y+z", EVERY, combine=True, select="none,pca(top=6)"))
    monkeypatch.setattr(machine, "cores", lambda: 1)
    for select in "none", "pca(top=6)":
        for clf in fs.load_run(noisy).findings.request.clf if select == "none" else ["dt", "svm"]:
            assert predictions(fs.evaluate(noisy, "x+z", clf, select=select)).items() <= swept.items()
    monkeypatch.setattr(machine, "cores", lambda: 7)
    assert predictions(fs.evaluate(noisy, "x+y+z", EVERY, combine=True)).items() <= swept.items()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_predicts_the_same_though_a_worker_is_killed(noisy, tmp_path):
    import os
    import signal
    import threading
    import time

    ask = {"features": "x+y", "clf": "lda,knn,elm", "combine": True, "repeats": 8}
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim, killed = cluster.workers[0].pid, []

        def kill_in_mid_run():
            for _ in range(6000):
                if any(
                    task.state == "memory" and "fold" in task.prefix.name
                    for task in list(cluster.scheduler.tasks.values())
                ):
                    return killed.append(os.kill(victim, signal.SIGKILL))
                time.sleep(0.01)
            return None

        threading.Thread(target=kill_in_mid_run, daemon=True).start()
        remote = fs.evaluate(noisy, **ask, scheduler=cluster.scheduler_address)
    assert killed
    assert predictions(remote) == predictions(fs.evaluate(noisy, **ask))


def test_scores_are_those_of_the_predictions(noisy):
    run = fs.evaluate(noisy, "x", "lda", by="site")
    rows, (result,) = run.predictions().to_pandas(), run.results
    assert result.accuracy == pytest.approx(metrics.accuracy_score(rows.label, rows.predicted))
    assert result.macro_f1 == pytest.approx(metrics.f1_score(rows.label, rows.predicted, average="macro"))
    areas = [
        metrics.roc_auc_score(own.label, own.filter(like="score_"), multi_class="ovr")
        for _, own in rows.groupby("fold")
    ]
    assert result.auc == pytest.approx(np.mean(areas))
    assert result.confusion == metrics.confusion_matrix(rows.label, rows.predicted).tolist()
    assert result.folds.values == pytest.approx((rows.label == rows.predicted).groupby(rows.fold).mean().tolist())
    assert result.accuracy_interval[0] < result.accuracy < result.accuracy_interval[1]
    assert result.baseline == pytest.approx(1 / 3)
    site = rows[rows.path.str.contains("site1")]
    assert (result.by["site1"].images, result.by["site1"].accuracy) == (
        36,
        pytest.approx((site.label == site.predicted).mean()),
    )


def test_scoring_by_group_counts_each_patient_once(noisy):
    run = fs.evaluate(noisy, "x", score_by="group")
    rows = run.predictions().to_pandas()
    patients = rows.groupby(rows.path.str.extract(r"(\w+)-site")[0])
    guesses = patients[["score_a", "score_b", "score_c"]].mean().idxmax(axis=1).str[-1]
    assert np.sum(run.results[0].confusion) == 45
    assert run.results[0].accuracy == pytest.approx((guesses == patients.label.first()).mean(), abs=0.023)
    assert (patients.fold.nunique() == 1).all()


@pytest.mark.parametrize("metric", ["accuracy", "mcc", "auc"])
def test_a_sweep_is_ranked_and_its_winner_corrected(noisy, put_features, metric):
    put_features(noisy, "noise", np.random.default_rng(1).normal(size=(90, 9)))
    run = fs.evaluate(noisy, "x,y,noise", "lda,knn,nb", rank_by=metric)
    scores = [each.score(metric) for each in run.results]
    assert scores == sorted(scores, reverse=True)
    assert run.winner.corrected < scores[0]
    assert run.results[1].tied_with_winner
    assert not run.results[-1].tied_with_winner


def test_folds_do_not_depend_on_names(make_images, tmp_path):
    store, first = fs.Store(tmp_path / "store"), make_images(tmp_path / "first")
    second = shutil.copytree(first, tmp_path / "second")
    for path in list(second.glob("*/*.png")):
        path.rename(path.with_stem(path.stem[::-1]))
    for folder in first, second:
        fs.extract(store, "pixels@8", images=folder)
    one, other = (fs.evaluate(store, "pixels", dataset=name).arrays["role"] for name in ("first", "second"))
    assert (one == other).all()


def test_views_join_the_training_rows_alone(stocked, monkeypatch):
    cuts, of = [], Cut.of
    monkeypatch.setattr(Cut, "of", lambda *arguments: cuts.append(of(*arguments)) or cuts[-1])
    fs.evaluate(stocked, "pixels", cv="split", views="flip,rotate")
    fs.evaluate(stocked, "pixels", cv="split", views="flip", per_class=25)
    fs.evaluate(stocked, "pixels", cv="split", per_class=4)
    scored = [cut for cut in cuts if len(cut.test) == 30]  # the others rehearse, on training rows
    assert [np.bincount(cut.truth).tolist() for cut in scored] == [[80] * 3, [25] * 3, [4] * 3]
    assert [int(cut.guard.real.sum()) for cut in scored] == [60, 60, 12]
    assert all(cut.test.max() < 90 and not set(cut.train % 90) & set(cut.test) for cut in cuts)


def test_where_and_relabel_choose_the_classes(stocked):
    run = fs.evaluate(stocked, "lbp", where="site=site0", relabel="a=ab,b=ab", cv=3)
    assert (run.findings.classes, run.findings.images) == (("ab", "c"), 54)
    assert "pooled" in run.findings.notes[0]


def test_an_external_test_leaves_out_twins_of_training_images(stocked, stock, make_images, tmp_path):
    outside = make_images(tmp_path / "outside", "abc", count=4, seed=9)
    shutil.copy(next(stock.glob("pictures/train/a/*")), outside / "a" / "twin.png")
    fs.extract(stocked, "lbp@32", images=outside)
    run = fs.evaluate(stocked, "lbp", dataset="pictures", test_dataset="outside")
    paths = run.predictions()["path"].to_pylist()
    assert (len(paths), run.findings.left_out) == (12, 1)
    assert "a/twin.png" not in paths


def test_scikit_learn_classifiers_work_by_object_and_by_import_path(noisy):
    path = "sklearn.ensemble.RandomForestClassifier(n_estimators=9)"
    by_object, by_path = (fs.evaluate(noisy, "x", clf) for clf in (RandomForestClassifier(9), path))
    assert predictions(by_object) == predictions(by_path)


def test_the_command_prints_json_and_writes_predictions(noisy, fstore, tmp_path):
    done = fstore(
        "evaluate",
        "--features",
        "x",
        "--features",
        "y",
        "--clf",
        "lda,knn(k=3)",
        "--json",
        "--predictions",
        "out/p.csv",
    )
    found, rows = json.loads(done.stdout), pd.read_csv(tmp_path / "out/p.csv")
    assert list(rows) == [
        "path",
        "hash",
        "label",
        "repeat",
        "fold",
        "features",
        "select",
        "clf",
        "predicted",
        "score_a",
        "score_b",
        "score_c",
        "group",
    ]
    assert len(rows) == 4 * 90
    assert found["winner"]["corrected_accuracy"] <= found["results"][0]["accuracy"]
    assert fs.load_run(noisy, found["run"]).results[0].accuracy == found["results"][0]["accuracy"]
    assert found["run"] in fstore("ls").stdout


def test_one_failing_configuration_loses_no_other(noisy, fstore):
    done = fstore("evaluate", "--features", "x", "--clf", "knn(k=500),lda", "--json", status=1)
    assert [each["clf"] for each in json.loads(done.stdout)["results"]] == ["lda"]
    assert "x knn(k=500) failed" in done.stderr
    assert "Lower k" in fstore("evaluate", "--features", "x", "--clf", "knn(k=500)", status=1).stderr


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        ({"features": "x+x"}, "twice"),
        ({"select": "nca(on=hog)"}, "none of the features"),
        ({"select": "pca>nca(on=x)"}, "cannot follow"),
        ({"select": "relief"}, "mean relieff"),
        ({"rank_by": "acuracy"}, "mean accuracy"),
        ({"features": "+".join("abcdefghijklmnopqrstuvwxyz"), "combine": True}, "configurations"),
        ({"cv": "split", "repeats": 2}, "same folds"),
    ],
)
def test_a_wrong_call_is_refused_before_the_store_is_opened(tmp_path, ask, message):
    with pytest.raises(UsageError, match=message):
        fs.evaluate(fs.Store(tmp_path / "none"), **{"features": "x"} | ask)


def test_missing_features_are_an_error_that_gives_the_command(stocked, make_images, tmp_path):
    with pytest.raises(MissingFeaturesError, match="Run: fstore extract --dataset pictures --backbone xception"):
        fs.evaluate(stocked, "lbp+xception:logits")
    fs.extract(stocked, "pixels@8", images=make_images(tmp_path / "more", seed=7))
    with pytest.raises(MissingFeaturesError, match=r"lbp@32 has not been extracted for 'more' \(0 of 20 images"):
        fs.evaluate(stocked, "lbp", dataset="more")


def test_an_unreadable_file_is_left_out_with_a_note(make_images, tmp_path):
    store, folder = fs.Store(tmp_path / "store"), make_images(tmp_path / "some")
    (folder / "a" / "cut.png").write_bytes((folder / "a" / "0-000.png").read_bytes()[:200])
    fs.extract(store, "pixels@8", images=folder)
    findings = fs.evaluate(store, "pixels").findings
    assert (findings.images, findings.notes) == (20, ["Left out 1 file (a/cut.png) that could not be read."])


def test_a_method_that_cannot_fit_is_refused_and_another_named(noisy, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 160_000)
    with pytest.raises(TooLargeError, match=r"x kelm would need .* Use lda"):
        fs.evaluate(noisy, "x", "lda,kelm")
    assert fs.evaluate(noisy, "x", "lda").results


def test_evaluating_loads_no_engine_and_nothing_slow(stocked):
    code = f"import sys, featurestore as fs; fs.evaluate(fs.Store({stocked.location!r}), 'lbp'); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert not loaded & {"torch", "timm", "onnxruntime", "sklearn", "numba", "pandas", "distributed", "zarr"}


def test_a_patient_is_scored_under_each_of_their_values_on_those_images(make_images, put_features, tmp_path):
    store, folder = fs.Store(tmp_path / "store"), make_images(tmp_path / "two", count=20)
    for path in list(folder.glob("*/*.png")):
        index = int(path.stem[2:])
        path.rename(path.with_stem(f"{path.parent.name}{index // 2}-{'side' if index % 2 else 'front'}"))
    fs.extract(store, "survey", images=folder, pattern=r"(?P<group>\w+)-(?P<view>\w+)")
    rows = store.datasets.load()
    # The side view points, less strongly, to the wrong class.
    put_features(store, "x", (np.where(rows["label"] == "a", 1, -1) * np.where(rows["view"] == "side", -1, 3))[:, None])
    by = fs.evaluate(store, "x", score_by="group", by="view").results[0].by
    assert {view: (each.images, each.accuracy) for view, each in by.items()} == {"front": (20, 1), "side": (20, 0)}


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "g_mean", "auc"])
def test_a_rare_class_does_not_raise_the_corrected_winner(metric):
    labels = np.repeat([0, 1, 2], [50, 50, 1])
    predicted = np.tile(labels % 2, (2, 1))  # two equal configurations, which miss the rare class alone
    rows, zeros = np.arange(101), np.zeros(101, int)
    tally = Tally(rows, labels, rows, zeros, zeros, predicted, np.eye(3)[predicted])
    facts = {"features": "x", "select": "", "clf": "lda", "chosen": (), "columns": 1, "seconds": 0}
    scoring = Scoring(Classification(tuple("abc")), tally, metric, 0)
    best = scoring.results([facts] * 2)[0]
    assert scoring.winner(best).corrected == pytest.approx(best.score(metric))


def test_the_corrected_winner_among_guessers_is_at_chance():
    random, rows, zeros = np.random.default_rng(0), np.arange(100), np.zeros(100, int)
    found = []
    for predicted in random.integers(2, size=(100, 30, 100)):
        tally = Tally(rows, rows % 2, rows, zeros, zeros, predicted, np.eye(2)[predicted])
        found.append(Scoring(Classification(tuple("ab")), tally, "accuracy", 0).corrected(range(30))[0])
    assert np.mean(found) == pytest.approx(0.5, abs=0.015)


def test_a_class_on_one_side_of_a_given_split_is_noted(make_images, tmp_path):
    make_images(tmp_path / "sides" / "train", "abc", count=4)
    make_images(tmp_path / "sides" / "test", "abd", count=4, seed=1)
    fs.extract(store := fs.Store(tmp_path / "store"), "pixels@8", images=tmp_path / "sides")
    assert fs.evaluate(store, "pixels", cv="split").findings.notes == [
        "Tested in a fold that never trains on them, so missed there: d.",
        "Never tested, so left out of the means over classes: c.",
    ]


def test_numpy_integers_serve_as_options(noisy):
    cv, seed, repeats, per_class = np.array([3, 1, 2, 9])
    fs.evaluate(noisy, "x", cv=cv, seed=seed, repeats=repeats, per_class=per_class)
    request = fs.load_run(noisy).findings.request
    assert (request.cv, request.seed, request.repeats, request.per_class) == ("3", 1, 2, 9)


def test_an_approximated_kernel_is_named_in_the_result_and_by_a_refit_that_alone_needs_it(noisy, monkeypatch, tmp_path):
    from featurestore.evaluation.refit import refit
    from featurestore.learning import kernels

    monkeypatch.setattr(kernels, "MOST_EXACT_ROWS", 80)
    monkeypatch.setattr(kernels, "LANDMARKS", 40)
    run = fs.evaluate(noisy, "x", "kelm,kelm(landmarks=30),vote(lda,nb,svm(kernel=rbf,landmarks=20))")
    found = {each.clf.partition("(")[0] + "(" * ("(" in each.clf): each.approximation for each in run.results}
    assert found == {"kelm": "", "kelm(": "30 landmarks", "vote(": "20 landmarks"}
    assert any("x kelm(landmarks=30) is approximated from 30 landmarks" in text for text in run.findings.notes)
    fs.report(noisy, run, out=tmp_path / "report.md")
    assert "Nyström's method, from 20 landmarks or 30 landmarks" in (tmp_path / "report.md").read_text()
    exact = 1 + [each.clf for each in run.results].index("kelm")
    assert "approximated from 40 landmarks" in refit(noisy, run, exact).notes[-1]

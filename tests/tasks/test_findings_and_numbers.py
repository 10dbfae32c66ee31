import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurestore as fs
from featurestore.learning import registry


def folds_of(run, table):
    """For each fold: the training rows, the test rows, and the predictions for those."""
    for _, tested in run.predictions().to_pandas().groupby("fold"):
        yield table.drop(tested.path), table.loc[tested.path], tested


def X(rows):
    return rows.filter(regex=r"^x\d")


def test_findings_score_as_scikit_learn_does_with_unknown_cells_left_out(make_clinic, tmp_path):
    gaps = np.random.default_rng(0).choice([0, 1, 2], 300, p=[0.8, 0.1, 0.1])
    store, table = make_clinic(tmp_path, B=lambda rows: np.choose(gaps, [rows.B.astype(str), "-1", ""]))
    run = fs.load_run(store, fs.evaluate(store, "x", target="A,B,C").id)
    (result,), table = run.results, table.assign(B=pd.to_numeric(table.B).replace(-1, np.nan))
    for name in "ABC":
        areas, pairs = [], []
        for train, test, _ in folds_of(run, table):
            train, test = train.dropna(subset=name), test.dropna(subset=name)
            lda = LinearDiscriminantAnalysis("lsqr", 12 / (12 + 4 * len(train)))
            scores = make_pipeline(StandardScaler(), lda).fit(X(train), train[name]).decision_function(X(test))
            areas.append(metrics.roc_auc_score(test[name], scores))
            pairs.append(test[name].sum() * (1 - test[name]).sum())
        assert result.per_class[name]["auc"] == pytest.approx(np.average(areas, weights=pairs), abs=1e-4)
        known = run.predictions().to_pandas().join(table[name], on="path").dropna(subset=name)
        precision = metrics.average_precision_score(known[name], known[f"score_{name}"])
        assert result.per_class[name]["average_precision"] == pytest.approx(precision)
        assert known[f"score_{name}"].mean() == pytest.approx(known[name].mean(), abs=0.03)
    assert result.auc == pytest.approx(np.mean([each["auc"] for each in result.per_class.values()]))
    assert (run.findings.scored, run.winner.beats_baseline, result.accuracy) == (300, True, None)


def test_labels_with_several_findings_are_those_findings(clinic):
    store, _ = clinic
    by_label, by_columns = (fs.evaluate(store, "x", target=target).results[0] for target in ((), "A,B,C"))
    assert by_label.per_class == by_columns.per_class
    assert len(fs.evaluate(store, "x", task="class", cv=2).findings.classes) == 8


def test_a_number_scores_as_scikit_learn_does(clinic):
    store, table = clinic
    run = fs.evaluate(store, "x", "ridge(penalty=20)", target="age")
    guesses, (result,), rows = [], run.results, run.predictions().to_pandas()
    for train, test, found in folds_of(run, table):
        expected = make_pipeline(StandardScaler(), Ridge(20)).fit(X(train), train.age).predict(X(test))
        np.testing.assert_allclose(found.predicted, expected, atol=1e-3)
        guesses += list((test.age - train.age.mean()).abs())
    assert result.mae == pytest.approx(metrics.mean_absolute_error(rows.label, rows.predicted))
    assert result.r2 == pytest.approx(metrics.r2_score(rows.label, rows.predicted))
    assert result.baseline == run.winner.baseline == pytest.approx(np.mean(guesses))
    assert all(low < result.score(name) < high for name, (low, high) in result.intervals.items())
    assert (run.winner.beats_baseline, result.kappa) == (True, None)


@pytest.mark.parametrize(("target", "column"), [("A,B,C", "C"), ("age", "age")])
def test_folds_keep_patients_and_spread_the_target(clinic, target, column):
    store, table = clinic
    folds = list(folds_of(fs.evaluate(store, "x", target=target), table))
    assert all(not set(train.group) & set(test.group) for train, test, _ in folds)
    assert np.ptp([test[column].mean() for _, test, _ in folds]) < table[column].std() / 4


def test_the_least_error_wins_and_is_corrected_upward(clinic):
    run = fs.evaluate(clinic[0], "noise,x", "knn(k=20),knn(k=25),knn(k=30),kelm(c=1|10)", target="age")
    errors = [each.mae for each in run.results]
    assert errors == sorted(errors)
    assert errors[0] < run.winner.corrected < run.winner.corrected_interval[1]
    assert [each.tied_with_winner for each in run.results if each.features == "noise"] == [False] * 4


@pytest.mark.parametrize("target", ["A,B,C", "age"])
def test_every_selector_serves_every_task_and_finds_nothing_in_noise(clinic, target):
    select = [f"{name}(top=5)" for name in registry.SELECTORS]
    signal, noise = (fs.evaluate(clinic[0], name, select=select, target=target) for name in ("x", "noise"))
    assert len(signal.results) == len(noise.results) == 4
    assert (signal.winner.beats_baseline, noise.winner.beats_baseline) == (True, False)


def test_every_classifier_learns_findings(clinic):
    every = [
        *registry.CLASSIFIERS.keys() - {"argmax"},
        "vote(best=3)",
        "svm(c=0.1|1)",
        "sklearn.naive_bayes.GaussianNB",
    ]
    run = fs.evaluate(clinic[0], "x", every, cv=2, rank_by="average_precision")
    assert (run.findings.failures, min(each.auc for each in run.results) > 0.55) == ([], True)


def test_the_median_of_skewed_numbers_does_not_beat_the_baseline(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, cost=np.random.default_rng(0).lognormal(0, 1.5, 300).round(2))
    winner = fs.evaluate(store, "noise", "sklearn.dummy.DummyRegressor(strategy=median)", target="cost").winner
    assert winner.corrected < 0.9 * winner.baseline
    assert not winner.beats_baseline


def test_grades_are_classes_unless_asked_and_then_get_kappa(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, grade=lambda rows: rows.A + rows.B + rows.C)
    assert fs.evaluate(store, "x", target="grade").findings.classes == ("0", "1", "2", "3")
    run = fs.evaluate(store, "x", target="grade", task="regression", rank_by="kappa")
    rows = run.predictions().to_pandas()
    expected = metrics.cohen_kappa_score(rows.label, rows.predicted.round().clip(0, 3), weights="quadratic")
    assert run.results[0].kappa == pytest.approx(expected)


def test_many_numbers_are_never_taken_for_classes(make_clinic, tmp_path):
    with pytest.raises(fs.UsageError, match="--task regression"):
        fs.evaluate(make_clinic(tmp_path / "ages", label=lambda rows: rows.age)[0], "x")
    store, _ = make_clinic(tmp_path / "weights", label=lambda rows: rows.age / 7)
    assert fs.evaluate(store, "x").findings.request.task == "regression"
    store, _ = make_clinic(tmp_path / "codes", label=np.arange(300) % 30)
    assert len(fs.evaluate(store, "x").findings.classes) == 30


def test_unknown_numbers_are_left_out_and_counted(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, age=lambda rows: ["", "-1", "NA", "n/a", *rows.age[4:]])
    findings = fs.evaluate(store, "x", target="age", where="eye=left,right").findings
    assert (findings.scored, findings.flows[0].left_out) == (296, {"no age": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "agee"}, "Did you mean age"),
        ({"target": "age,A"}, "'age' has"),
        ({"target": "sex", "task": "regression"}, "must hold numbers"),
        ({"target": "A,B", "task": "class"}, "one --target"),
        ({"target": "age", "clf": "lda"}, "Use ridge"),
        ({"target": "A", "clf": "sklearn.svm.SVR"}, "Use a classifier"),
        ({"target": "age", "rank_by": "auc"}, "Rank by one of: mae"),
        ({"rank_by": "accuracy"}, "--task class"),
        ({"target": "age", "positive": "60"}, "--target age:60"),
        ({"target": "age", "per_class": 5}, "needs classes"),
        ({"target": "sex", "at": "specificity=0.9"}, "--positive with one of: F, M"),
        ({"target": "A", "at": "specificity=90"}, "between 0 and 1"),
        ({"target": "age:60", "covariates": "age"}, "what is to be predicted"),
        ({"target": "A", "covariates": "path"}, "no covariate"),
        ({"target": "eye", "pool": "mean"}, "150 of the 150 units"),
        ({"target": "age:70:60"}, "rising edges"),
        ({"target": "sex", "covariates": "label"}, "stands for the target"),
        ({"target": "age", "by": "label"}, "stands for the target"),
        ({"task": "ordinal"}, "Unknown task"),
    ],
)
def test_a_wrong_aim_is_refused_with_its_cure(clinic, options, message):
    with pytest.raises(fs.FstoreError, match=message):
        fs.evaluate(clinic[0], "x", **options)


def test_the_command_gives_each_tasks_scores_as_json(clinic, fstore):
    def best(*options):
        found = json.loads(fstore("evaluate", "--features", "x", "--json", *options).stdout)
        assert found["scored"] == 300
        return found["results"][0]

    assert best("--target", "age")["intervals"].keys() == {"mae", "rmse", "r2", "pearson", "spearman"}
    findings = best("--target", "A,B", "--target", "C", "--positive", "B", "--at", "sensitivity=80%")
    assert (list(findings["per_class"]), set(findings["intervals"])) == (list("ABC"), {"auc", "average_precision"})
    assert findings["operating_point"]["sensitivity"] == pytest.approx(0.8, abs=0.08)
    assert "(mae)" in fstore("ls").stdout


def test_minus_one_means_the_same_whichever_rows_are_chosen(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, d=np.resize([-3, -1, 0, 0.5, 2], 300), label=lambda rows: ["NA", *rows.label[1:]])
    assert fs.evaluate(store, "x", target="d", task="regression", where="d>-2").findings.scored == 240
    findings = fs.evaluate(store, "x").findings
    assert (findings.classes, findings.scored) == (("A", "B", "C"), 299)
    make_clinic(tmp_path, seed=1, dataset="abroad", A=lambda rows: 2 * rows.A - 1)
    run = fs.evaluate(store, "x", target="A,B", dataset="clinic", test_dataset="abroad", patient_ids="separate")
    assert (run.results[0].per_class["A"]["negatives"], run.results[0].auc) == (0, run.results[0].per_class["B"]["auc"])
    assert any(each.endswith("left out of the means: A.") for each in run.findings.notes)

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from scipy.stats import norm
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import featurestore as fs
from featurestore.tasks.diagnosis import Demand


def test_the_figures_at_a_threshold_are_those_of_the_predictions(make_clinic, tmp_path):
    run = fs.evaluate(make_clinic(tmp_path, patients=600)[0], "x", target="C", at="specificity=0.9")
    point, rows = run.results[0].operating_point, run.predictions().to_pandas()
    truth, called = rows.label == "1", rows.called_positive
    slope = LogisticRegression(C=1e9, tol=1e-9).fit(logit(rows[["score_1"]]), truth).coef_.item()
    expected = {
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(~truth, ~called),
        "ppv": metrics.precision_score(truth, called),
        "npv": metrics.precision_score(~truth, ~called),
        "average_precision": metrics.average_precision_score(truth, rows.score_1),
        "brier": metrics.brier_score_loss(truth, rows.score_1),
        "calibration_slope": slope,
        "auc": run.results[0].auc,
    }
    assert {name: point.score(name) for name in point.intervals} == pytest.approx(expected, abs=1e-4)
    assert all(low < point.score(name) < high for name, (low, high) in point.intervals.items())
    assert (point.specificity, slope) == (pytest.approx(0.9, abs=0.02), pytest.approx(1, abs=0.15))
    assert (called == (rows.score_1 >= rows.threshold)).all()
    assert (point.positives, point.negatives) == (truth.sum(), (~truth).sum())


def test_a_weak_classifiers_risks_do_not_pile_up_at_a_half(clinic):
    rows = fs.evaluate(clinic[0], "noise", "lda(balanced=true)", target="C", positive="1").predictions().to_pandas()
    assert rows.score_1.mean() == pytest.approx((rows.label == "1").mean(), abs=0.02)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=2), st.sampled_from([0.5, 0.8, 0.95]))
def test_a_threshold_meets_its_level_on_the_rows_that_set_it(rows, level):
    ticks, scores = np.array([(0, 3), (1, 5), *rows], float).T
    assert (scores[ticks == 0] < Demand("specificity", level).threshold(ticks, scores)).mean() >= level
    assert (scores[ticks == 1] >= Demand("sensitivity", level).threshold(ticks, scores)).mean() >= level


def test_subgroups_and_bins_get_their_own_counts_and_figures(clinic):
    store, table = clinic
    run = fs.evaluate(store, "x", target="A", at="sensitivity=0.8", by="sex,age:55:65", where="age>45")
    by, rows = run.results[0].by, run.predictions().to_pandas().join(table[["sex", "age"]], on="path")
    assert list(by) == ["sex=F", "sex=M", "age=under 55", "age=55 to under 65", "age=65 and over"]
    own = rows.query("55 <= age < 65 and label == '1'")
    point = by["age=55 to under 65"].operating_point
    assert (rows.age.min(), point.positives) == (46, len(own))
    assert point.sensitivity == pytest.approx(own.called_positive.mean())
    assert len(fs.evaluate(store, "x", target="A", by="age").results[0].by) == 4


def test_an_external_test_picks_on_the_training_rows_and_tests_once(make_clinic, tmp_path):
    def tested(folder, **changed):
        make_clinic(folder)
        store, _ = make_clinic(folder, seed=1, dataset="abroad", **changed)
        options = {"dataset": "clinic", "test_dataset": "abroad", "patient_ids": "separate", "at": "specificity=0.9"}
        return fs.load_run(store, fs.evaluate(store, "noise,x", "lda,knn", target="A", **options).id)

    true, flipped = tested(tmp_path / "true"), tested(tmp_path / "flipped", A=lambda rows: 1 - rows.A)
    (result,), (other,) = true.results, flipped.results
    assert result.name == other.name == true.findings.development[0].name == "x lda"
    assert (len(true.findings.development), other.auc) == (4, pytest.approx(1 - result.auc))
    assert result.operating_point.threshold == other.operating_point.threshold
    assert true.winner.corrected == pytest.approx(result.auc)


def test_compare_pairs_configurations_across_runs(clinic, fstore):
    store, _ = clinic
    first = fs.evaluate(store, "x,noise", target="age")
    second = fs.evaluate(store, "x", "ridge(penalty=10)", target="age", cv=3, seed=4, repeats=2)
    found = json.loads(fstore("compare", f"{first.id}:2", "last", "--json").stdout)
    assert (found["metric"], found["p"] < 0.01) == ("mae", True)
    assert found["difference"] == pytest.approx(first.results[1].mae - second.results[0].mae)
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    tie = fs.compare(store, first, second)
    assert tie.p > 0.05
    assert np.ptp(tie.interval) < np.ptp(tie.first.interval) / 2
    assert (fs.compare(store, first, first).p, "The second is better" in str(fs.compare(store, (first, 2), first))) == (
        1,
        True,
    )


def test_on_one_split_compare_is_near_delong(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, patients=500, group=np.arange(1000))
    run = fs.evaluate(store, "x", "lda,knn", target="A", cv="holdout:0.5", rank_by="auc")
    pairs = []
    for scores in run.tally.scores[..., 1]:
        positives, negatives = scores[run.tally.truth == 1, None], scores[run.tally.truth == 0]
        pairs.append((positives > negatives) + (positives == negatives) / 2)
    gaps = pairs[0] - pairs[1]
    error = sum(gaps.mean(axis=side).var(ddof=1) / gaps.shape[1 - side] for side in (0, 1)) ** 0.5
    assert fs.compare(store, run, (run, 2)).interval == pytest.approx(
        norm.interval(0.95, gaps.mean(), error), abs=0.002
    )


def test_compare_refuses_other_questions_and_counts_the_images_in_common(clinic):
    store, _ = clinic
    run = fs.evaluate(store, "x", target="A")
    for options, message in [
        ({"target": "age"}, "regression of age"),
        ({"target": "B"}, "differently"),
        ({"target": "A", "score_by": "group"}, "one --score-by"),
    ]:
        with pytest.raises(fs.FstoreError, match=message):
            fs.compare(store, run, fs.evaluate(store, "x", **options))
    assert "Only 150 of their 300" in str(fs.compare(store, run, fs.evaluate(store, "x", target="A", where="eye=left")))


def test_a_threshold_from_few_negatives_is_doubted_and_its_calls_are_counted(make_clinic, tmp_path):
    run = fs.evaluate(make_clinic(tmp_path, patients=40)[0], "x", target="A", at="specificity=0.9", repeats=2)
    point, rows = run.results[0].operating_point, run.predictions().to_pandas()
    assert any("threshold was set on only" in each for each in run.verdict.doubts)
    counts = metrics.confusion_matrix(rows.label == "1", rows.called_positive).ravel() / 2
    assert [point.calls[name] for name in ("tn", "fp", "fn", "tp")] == counts.tolist()
    assert point.intervals["auc"] == run.results[0].intervals["auc"]


def test_an_external_sets_covariates_must_be_written_as_the_training_sets(make_clinic, tmp_path, caplog):
    options = {"target": "A", "dataset": "clinic", "test_dataset": "abroad", "patient_ids": "separate"}
    make_clinic(tmp_path)
    store, _ = make_clinic(tmp_path, seed=1, dataset="abroad", sex="w", age=lambda rows: 12 * rows.age)
    with pytest.raises(fs.DataError, match="Unknown value of sex 'w'"):
        fs.evaluate(store, "x", covariates="sex", **options)
    run = fs.evaluate(store, "x", covariates="age", **options)
    assert caplog.text.count("age is far from all that was trained on for 300 images") == 1
    assert any("age is far from all" in text for text in run.findings.notes)
    assert "a covariate is far from all that was trained on" in repr(run.verdict)


@pytest.mark.parametrize("aim", [{"target": "A,B,C", "positive": "C"}, {"target": "kind", "positive": "c"}])
def test_the_positive_one_picks_the_winner(make_clinic, tmp_path, aim):
    store, table = make_clinic(
        tmp_path, kind=lambda rows: np.select([rows.C == 1, rows.B == 1, rows.A == 1], list("cba"), "d")
    )
    for name, columns in ("others", ["A", "B"]), ("own", ["x2"]):
        values = table[columns] + np.random.default_rng(0).normal(size=(300, len(columns))) / 9
        fs.import_features(store, values.to_numpy(), table.index.tolist(), name=name)
    run = fs.evaluate(store, "others,own", **aim)
    assert [each.features for each in run.results] == ["own", "others"]
    assert run.results[0].class_means["auc"] < run.results[1].class_means["auc"]
    assert fs.compare(store, run, (run, 2)).difference == pytest.approx(
        np.subtract(*(each.diagnosis.auc for each in run.results))
    )


def test_compare_holds_pooling_against_averaging(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, A=lambda rows: rows.A * (rows.eye == "left"))
    runs = [fs.evaluate(store, "x", target="A,B", score_by="group", pool=pool) for pool in (None, "mean")]
    assert fs.compare(store, *runs).difference == pytest.approx(runs[0].results[0].auc - runs[1].results[0].auc)


def test_codes_and_dates_make_subgroups(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, code=[*np.arange(298) % 14, "7b", "NA"], date=20200101 + np.arange(300) % 28)
    assert [len(fs.evaluate(store, "x", target="A", by=by).results[0].by) for by in ("code", "date")] == [16, 4]


def test_a_patients_sick_eye_does_not_relabel_the_other(make_clinic, tmp_path):
    store, table = make_clinic(tmp_path, state=lambda rows: np.where((rows.A == 1) & (rows.eye == "left"), "ill", "ok"))
    run, ill = fs.evaluate(store, "x", target="state", positive="ill", score_by="group", by="eye"), table.state == "ill"
    assert (run.tally.truth == 0).sum() == (run.scored.truth == 0).sum() == ill.sum()
    assert len(run.scored.rows) == 150
    assert {eye: each.diagnosis.positives for eye, each in run.results[0].by.items()} == {"left": ill.sum(), "right": 0}
    assert any(text.startswith(f"{ill.sum()} of the units count as ill") for text in run.findings.notes)


def test_a_minus_one_that_relabel_gives_is_a_number(clinic):
    run = fs.evaluate(clinic[0], "x", target="site", relabel="north=-2,south=-1,west=0", task="regression")
    assert np.unique(run.tally.truth, return_counts=True)[1].tolist() == [100] * 3


def test_the_areas_of_different_classes_are_not_compared(clinic):
    runs = [fs.evaluate(clinic[0], "x", target="site", positive=each) for each in ("north", "south")]
    with pytest.raises(fs.UsageError, match="one --positive"):
        fs.compare(clinic[0], *runs)


def test_calls_over_several_repeats_are_called_means(clinic):
    assert "On average over the 3 repeats" in str(fs.evaluate(clinic[0], "x", target="A", positive="1", repeats=3))

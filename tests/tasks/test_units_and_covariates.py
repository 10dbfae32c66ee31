import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurestore as fs
from featurestore.tasks.covariates import Coding, Covariate


@pytest.mark.parametrize("pool", ["mean", "max"])
def test_pooling_learns_from_one_row_for_each_patient(clinic, pool):
    store, table = clinic
    run = fs.evaluate(store, "x", "ridge(penalty=5)", target="age", pool=pool)
    patients = table.filter(regex=r"^x\d|age|group").groupby("group").agg(pool)
    rows = run.predictions().to_pandas()
    assert len(rows) == rows.group.nunique() == run.findings.scored == 150
    for _, found in rows.groupby("fold"):
        tested = table.group[found.path]
        train, test = patients.drop(tested), patients.loc[tested]
        model = make_pipeline(StandardScaler(), Ridge(5)).fit(train.drop(columns="age"), train.age)
        np.testing.assert_allclose(found.predicted, model.predict(test.drop(columns="age")), atol=1e-3)


def test_a_patients_answer_is_the_mean_of_their_images(clinic):
    images, patients = (
        fs.evaluate(clinic[0], "x", score_by=unit).predictions().to_pandas() for unit in ("image", "group")
    )
    means = images.groupby("group").score_B.mean()
    np.testing.assert_allclose(patients.score_B, means[patients.group])


def test_a_columns_units_lie_within_patients_whom_the_folds_keep(clinic):
    run = fs.evaluate(clinic[0], "x", target="A", score_by="eye")
    rows = run.predictions().to_pandas()
    assert (run.findings.scored, run.winner.groups, set(rows.eye)) == (300, 150, {"left", "right"})
    assert rows.groupby("group").fold.nunique().max() == 1


def test_a_unit_is_kept_whole_where_no_patients_are_known(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, slide=lambda rows: rows.group, group=None)
    run = fs.evaluate(store, "x", target="A", score_by="slide")
    assert run.findings.scored == run.winner.groups == len(run.predictions()) == 150


def test_covariates_alone_are_a_logistic_regression(clinic):
    store, table = clinic
    run = fs.evaluate(store, "x", target="A", covariates="age,sex")
    assert {each.features for each in run.results} == {"covariates", "x", "x+covariates"}
    coded = table[["age"]].assign(F=table.sex == "F", M=table.sex == "M")
    for _, found in run.predictions().to_pandas().query("features == 'covariates'").groupby("fold"):
        model = make_pipeline(
            make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough"), LogisticRegression(tol=1e-8)
        )
        model.fit(coded.drop(found.path), table.A.drop(found.path))
        np.testing.assert_allclose(found.score_1, model.predict_proba(coded.loc[found.path])[:, 1], atol=2e-3)
    alone = fs.evaluate(store, "x", target="A").results[0]
    assert next(each.auc for each in run.results if each.features == "x") == pytest.approx(alone.auc)


@pytest.mark.parametrize("target", ["A", "A,B,C", "age"])
def test_only_what_tells_something_gains(make_clinic, tmp_path, target):
    random = np.random.default_rng(1)
    store, _ = make_clinic(
        tmp_path,
        patients=300,
        luck=random.normal(size=600).round(2),
        hint=lambda rows: (
            (rows.age / 10 if target == "age" else rows.A + rows.B + rows.C) + random.normal(size=600) / 2
        ),
    )
    gains = {
        pair: fs.evaluate(store, pair[0], target=target, covariates=pair[1]).findings.gain
        for pair in [("x", "luck,sex"), ("noise", "hint")]
    }
    found = [(each.over_covariates.favours_first, each.over_images.favours_first) for each in gains.values()]
    assert found == [(True, False), (False, True)]


def test_two_covariates_do_not_drown_beside_many_features(make_clinic, tmp_path):
    store, _ = make_clinic(tmp_path, hint=lambda rows: rows.A + np.random.default_rng(1).normal(size=300).round(2) / 2)
    fs.import_features(
        store, np.random.default_rng(2).normal(size=(300, 1000)), store.datasets.load()["path"], name="wide"
    )
    areas = {each.features: each.auc for each in fs.evaluate(store, "wide", target="A", covariates="hint").results}
    assert areas["wide+covariates"] > areas["covariates"] - 0.02 > 0.85


def test_a_missing_covariate_takes_the_usual_value_and_a_flag():
    cells = {"age": ["50", "", "70", "-1", "80"], "sex": ["F", "m", "NA", "M", "M"]}
    covariates = [Covariate.of(name, np.array(own, object)) for name, own in cells.items()]
    values = np.column_stack([each.values(np.array(cells[each.name], object)) for each in covariates])
    coded = Coding.fit(covariates, values)(values) * [np.std([50, 70, 70, 70, 80]), 1, 1, 1, 1]
    assert coded[:3].round(9).tolist() == [[50, 1, 0, 0, 0], [70, 0, 1, 1, 0], [70, 0, 1, 0, 1]]


def test_no_test_label_moves_a_blend_or_a_threshold(make_clinic, tmp_path):
    def northern(folder, **changed):
        options = {
            "target": "A",
            "covariates": "age",
            "at": "specificity=0.8",
            "select": "anova(top=3)",
            "cv": "by:site",
        }
        rows = fs.evaluate(make_clinic(folder, **changed)[0], "x", **options).predictions().to_pandas()
        return rows[rows.fold == 0].sort_values(["features", "path"])[["score_1", "threshold"]]

    flipped = northern(tmp_path / "flipped", A=lambda rows: rows.A ^ (rows.site == "north").astype(int))
    np.testing.assert_array_equal(northern(tmp_path / "true"), flipped)


def test_no_label_picks_the_images_by_which_a_patient_is_scored(make_clinic, tmp_path):
    store, table = make_clinic(tmp_path, bleed=lambda rows: rows.A * (rows.eye == "left"))
    images, patients, diagnosed = (
        fs.evaluate(store, "x", target="bleed", **options)
        for options in ({}, {"score_by": "group"}, {"score_by": "group", "positive": "1"})
    )
    means, rows = images.predictions().to_pandas().groupby("group").score_1.mean(), patients.predictions().to_pandas()
    np.testing.assert_allclose(rows.score_1, means[rows.group])
    found = diagnosed.results[0].diagnosis
    assert (found.positives, found.positives + found.negatives) == (table.bleed.sum(), 150)


def test_the_mean_of_units_is_their_baseline_however_many_images_each_has(make_clinic, tmp_path):
    owners = np.r_[np.arange(100), 100 + np.arange(200) // 10]
    store, _ = make_clinic(tmp_path, group=owners, size=np.where(owners < 100, 10.5, 40.5) + owners % 7)
    winner = fs.evaluate(store, "noise", target="size", task="regression", score_by="group").winner
    assert (winner.baseline, winner.beats_baseline) == (pytest.approx(8.4, abs=0.2), False)


def test_many_useless_covariates_cost_little_and_keep_the_threshold(make_clinic, tmp_path):
    def joined(seed):
        sites = np.random.default_rng(seed).integers(45, size=300).repeat(2)
        store, _ = make_clinic(tmp_path / str(seed), patients=300, seed=seed, site=[f"site {each}" for each in sites])
        results = fs.evaluate(store, "x", target="A", covariates="site", at="specificity=0.9").results
        both, images = (next(each for each in results if each.features == name) for name in ("x+covariates", "x"))
        return both.operating_point.specificity, images.auc - both.auc

    specificity, loss = np.mean(list(map(joined, range(4))), axis=0)
    assert (specificity, loss < 0.04) == (pytest.approx(0.9, abs=0.03), True)

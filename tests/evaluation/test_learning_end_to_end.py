"""Probabilities, selectors and choices of settings, through `evaluate` and `predict`."""

import numpy as np
import pytest
from PIL import Image
from sklearn.ensemble import VotingClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC

import featurestore as fs
from featurestore.learning.registry import SELECTORS

EVERY = "lda,svm,knn,nb,dt,kelm,elm,logreg,vote(lda,nb,dt)"
ROWS = 600


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Three classes of 360, 180 and 60 pictures, whose pixels are their features: 5 hidden factors in 64 columns."""
    folder, random = tmp_path_factory.mktemp("learning"), np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [360, 180, 60])
    factors = random.normal(size=(ROWS, 5)) + 1.8 * np.eye(5)[labels]
    pixels = 128 + 12 * factors @ random.normal(size=(5, 64)) + 4 * random.normal(size=(ROWS, 64))
    for row, label in enumerate(labels):
        (path := folder / "made" / "abc"[label] / f"{'fm'[row % 2]}-{row % 3}-{row}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels[row].clip(0, 255).astype(np.uint8).reshape(8, 8)).save(path)
    fs.extract(folder / "store", "pixels@8", images=folder / "made", pattern=r"(?P<sex>[fm])-(?P<view>\d)")
    return fs.Store(folder / "store")


def assert_probabilities(rows):
    scores = rows.filter(like="score_")
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert (scores.to_numpy() >= 0).all()
    return scores.max(axis=1).mean()


@pytest.mark.parametrize(("cv", "within"), [(5, 0.02), ("holdout:0.5", 0.07)])
def test_every_classifier_is_as_confident_as_it_is_right(store, cv, within):
    rows = fs.evaluate(store, "pixels", EVERY, cv=cv).predictions().to_pandas()
    assert rows.clf.nunique() == 9
    for clf, own in rows.groupby("clf"):
        assert assert_probabilities(own) == pytest.approx((own.predicted == own.label).mean(), abs=within), clf


def test_a_rare_class_is_named_with_no_more_confidence_than_its_precision(store):
    rows = fs.evaluate(store, "pixels", "lda(balanced=true),logreg,kelm", relabel="b=a").predictions().to_pandas()
    for clf, own in rows[rows.predicted == "c"].groupby("clf"):
        assert own.score_c.mean() == pytest.approx(max((own.label == "c").mean(), 0.5), abs=0.04), clf


def test_predict_gives_probabilities_from_a_classifier_of_margins(store):
    run = fs.evaluate(store, "pixels", "svm")
    rows = fs.predict(store, run, store.datasets.load().root).to_pandas()
    assert assert_probabilities(rows) == pytest.approx(run.results[0].accuracy, abs=0.03)


def test_no_selector_ruins_any_classifier(store):
    """Most of 40 components are noise, which drowned the others once each was brought to unit variance."""
    run = fs.evaluate(store, "pixels", EVERY, select=["none", *(f"{name}(top=40)" for name in SELECTORS)], cv=3)
    assert len(run.results) == 9 * (1 + len(SELECTORS))
    plain = {each.clf: each.accuracy for each in run.results if not each.select}
    assert [each.name for each in run.results if each.accuracy < plain[each.clf] - 0.06] == []


@pytest.mark.parametrize("clf", ["knn(k=3|301)", "vote(knn(k=3),knn(k=301),best=1)"])
def test_settings_and_voters_are_chosen_by_the_ranking_metric(store, put_features, clf):
    """Naming the common class is the more accurate here, and is no better than chance at the rare one."""
    rare = store.datasets.load()["label"] == "c"
    put_features(store, "weak", np.random.default_rng(1).normal(size=(ROWS, 1)) + 1.1 * rare[:, None])
    chosen = {}
    for metric in "accuracy", "balanced_accuracy":
        (result,) = fs.evaluate(store, "weak", clf, relabel="b=a", rank_by=metric).results
        chosen[metric] = np.mean(["301" in each[0] for each in result.chosen])
    assert chosen["accuracy"] > 0.5 > chosen["balanced_accuracy"]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svm_estimator_gives_scikit_learns_margins(store, classes):
    data = fs.export(store, "pixels")
    rows = np.isin(data.rows["label"], list("abc")[:classes])
    X, y = data.X[rows], data.rows["label"][rows]
    ours = fs.estimators.SVM(kernel="rbf", c=1, width=2, scale="none").fit(X, y).decision_function(X)
    theirs = SVC(gamma=0.5, decision_function_shape="ovo").fit(X, y).decision_function(X)
    if classes == 3:  # each class has its margin against its strongest rival
        ab, ac, bc = theirs.T
        theirs = np.minimum([ab, -ab, -ac], [ac, bc, -bc]).T
    np.testing.assert_allclose(ours, theirs, atol=0.02)


def test_a_classifier_of_counts_gets_them_unscaled(store):
    run = fs.evaluate(store, "pixels", [MultinomialNB(), "sklearn.naive_bayes.ComplementNB"])
    assert (len(run.results), run.findings.failures) == (2, [])


def test_objects_that_print_alike_stay_apart(store):
    def crowd(middle):
        return VotingClassifier([(f"m{n}", GaussianNB(var_smoothing=middle if n == 20 else 1e-8)) for n in range(40)])

    assert repr(crowd(1)) == repr(crowd(2))
    assert len({each.clf for each in fs.evaluate(store, "pixels", [crowd(1), crowd(2)], cv=2).results}) == 2


def test_a_repeated_by_breaks_the_score_down_by_each_column(store, fstore):
    fstore("evaluate", "--features", "pixels", "--by", "sex", "--by", "view", "--store", store.location)
    counts = {name: each.images for name, each in fs.load_run(store).results[0].by.items()}
    assert counts == {"sex=f": 300, "sex=m": 300, "view=0": 200, "view=1": 200, "view=2": 200}


def test_a_classifier_that_is_worse_than_a_guess_claims_no_more_than_equal_odds(store, put_features):
    rare = store.datasets.load()["label"] == "c"
    put_features(store, "faint", np.random.default_rng(2).normal(size=(ROWS, 1)) * (1 + 3 * ~rare[:, None]))
    rows = fs.evaluate(store, "faint", "nb(balanced=true)", relabel="b=a").predictions().to_pandas()
    assert assert_probabilities(rows) == pytest.approx(max((rows.label == rows.predicted).mean(), 0.5), abs=0.02)

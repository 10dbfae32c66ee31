import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from featurestore.learning import metrics, registry
from featurestore.learning.classifiers.ridge import RUNGS
from featurestore.learning.learner import Guard, Rows, Training
from featurestore.learning.selectors.anova import Anova
from featurestore.learning.statistics import Block
from featurestore.learning.targets import Classes, Numbers, Ticks

SHAPES = {"tall": (200, 12), "wide": (80, 150)}


def problem(shape, seed=0):
    """Rows, further rows, and three noisy signals in them."""
    (n, p), random = SHAPES[shape], np.random.default_rng(seed)
    X = (random.normal(size=(n + 50, 4)) @ random.normal(size=(4, p)) + random.normal(size=(n + 50, p))) * 3 + 5
    signals = StandardScaler().fit_transform(X @ random.normal(size=(p, 3)))[:n] + random.normal(size=(n, 3)) / 2
    return X[:n].astype(np.float32), X[n:].astype(np.float32), signals


def halves(rows):
    return [Block(np.ascontiguousarray(half)) for half in np.array_split(rows, 2, axis=1)]


def training(X, target, groups=None):
    guard = Guard.of_independent(len(X))
    return Training(halves(X), target, Guard(guard.groups if groups is None else groups, guard.real, guard.reserved))


def scores(clf, X, target, Q, groups=None):
    return Rows(halves(Q)).predicted(training(X, target, groups).model(registry.classifiers(clf)[0].classifier)).scores


def standardised(X, Q):
    scaler = StandardScaler().fit(X.astype(float))
    return scaler.transform(X.astype(float)), scaler.transform(Q.astype(float))


@pytest.mark.parametrize("shape", SHAPES)
def test_lda_gives_each_finding_the_log_odds_that_scikit_learn_does(shape):
    X, Q, signals = problem(shape)
    ticks = (signals > [0, 0.5, 1.2]).astype(float)
    ticks[:20, 1] = np.nan
    for found, own in zip(scores("lda", X, Ticks(ticks), Q).T, ticks.T, strict=True):
        Z, V = standardised(X[own >= 0], Q)
        lda = LinearDiscriminantAnalysis("lsqr", Z.shape[1] / (Z.shape[1] + 4 * len(Z))).fit(Z, own[own >= 0])
        np.testing.assert_allclose(found, lda.decision_function(V), atol=2e-3)


@pytest.mark.parametrize("balanced", ["", "(balanced=true)"])
@pytest.mark.parametrize("name", sorted(registry.CLASSIFIERS.keys() - {"argmax"}))
def test_findings_learnt_together_rank_as_each_does_alone(name, balanced):
    X, Q, signals = problem("tall")
    ticks = np.column_stack([signals > [0, 0.5, 1.2], np.zeros(len(X))])
    ticks[:20, 1] = np.nan
    together = scores(name + balanced, X, Ticks(ticks), Q)
    assert not together[:, 3].any()
    for found, own in zip(together.T, ticks.T[:3], strict=False):
        alone = np.diff(scores(name + balanced, X[own >= 0], Classes(own[own >= 0].astype(int)), Q))[:, 0]
        assert np.corrcoef(found, alone)[0, 1] > 0.99999


@pytest.mark.parametrize("shape", SHAPES)
def test_regressors_predict_as_scikit_learn_does(shape):
    X, Q, signals = problem(shape)
    y, (Z, V) = 60 + 10 * signals[:, 0], standardised(X, Q)
    kernel = KernelRidge(kernel="rbf", gamma=1 / (2 * X.shape[1]), alpha=0.01).fit(Z, y - y.mean())
    for clf, expected in {
        "ridge(penalty=30)": Ridge(30).fit(Z, y).predict(V),
        "kelm": kernel.predict(V) + y.mean(),
        "knn": KNeighborsRegressor(7).fit(Z, y).predict(V),
        "sklearn.linear_model.Ridge(alpha=30)": Ridge(30).fit(Z, y).predict(V),
    }.items():
        np.testing.assert_allclose(scores(clf, X, Numbers(y), Q)[:, 0], expected, atol=0.01, err_msg=clf)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("groups", [3, 25])
def test_ridge_takes_the_penalty_that_refitting_without_each_group_would(shape, groups):
    X, Q, signals = problem(shape, seed=groups)
    random = np.random.default_rng(0)
    members = random.integers(groups, size=len(X))
    X += 3 * random.normal(size=(groups, X.shape[1])).astype(np.float32)[members]
    y, (Z, V) = signals[:, 0] + random.normal(size=groups)[members], standardised(X, Q)

    def error(alpha):
        return np.square(cross_val_predict(Ridge(alpha), Z, y, groups=members, cv=LeaveOneGroupOut()) - y).sum()

    best = min(X.shape[1] * 4.0 ** np.array(RUNGS[:10]), key=error)
    expected = Ridge(best).fit(Z, y).predict(V)
    np.testing.assert_allclose(scores("ridge", X, Numbers(y), Q, members)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("balanced", [False, True])
def test_ridge_classifies_as_scikit_learn_does(shape, balanced):
    X, Q, signals = problem(shape)
    y, (Z, V) = np.digitize(signals[:, 0], [0.3, 1]), standardised(X, Q)
    expected = RidgeClassifier(5, class_weight="balanced" if balanced else None).fit(Z, y).decision_function(V)
    np.testing.assert_allclose(scores(f"ridge(penalty=5,balanced={balanced})", X, Classes(y), Q), expected, atol=1e-3)


def test_anova_keeps_the_columns_that_f_regression_does():
    X, _, signals = problem("wide")
    kept = Anova(top=20).learn(training(X, Numbers(signals[:, 0])).design("standard"))
    assert kept.columns.tolist() == np.argsort(-f_regression(X.astype(float), signals[:, 0])[0])[:20].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_of_numbers_and_findings_are_the_usual_ones(seed):
    random = np.random.default_rng(seed)
    true = random.integers(5, size=90).astype(float)
    predicted = (true + random.normal(size=90)).round(1)
    expected = {
        "mae": reference.mean_absolute_error(true, predicted),
        "rmse": reference.root_mean_squared_error(true, predicted),
        "r2": reference.r2_score(true, predicted),
        "pearson": stats.pearsonr(true, predicted)[0],
        "spearman": stats.spearmanr(true, predicted)[0],
        "kappa": reference.cohen_kappa_score(true, predicted.round().clip(0, 4), weights="quadratic"),
    }
    for name, measure in metrics.FROM_SUMS.items():
        assert measure(metrics.Sums(*metrics.terms(name, true, predicted).sum(axis=0))) == pytest.approx(expected[name])
    assert metrics.area(true > 2, predicted) == pytest.approx(reference.roc_auc_score(true > 2, predicted))
    precision = reference.average_precision_score(true > 2, predicted)
    assert metrics.average_precision(true > 2, predicted) == pytest.approx(precision)

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import StandardScaler

from featurestore import estimators as ours
from featurestore.learning.pairwise import manhattan
from featurestore.learning.selectors import nca


def matlab_example():
    X = np.random.RandomState(5489).random_sample(2000).reshape(20, 100).T.copy()
    return X, (X[:, 2] * X[:, 8] / X[:, 14] < 0.4).astype(int)


@pytest.mark.parametrize(("m", "n", "p"), [(1, 1, 1), (7, 5, 3), (131, 70, 1100)])
def test_manhattan_distances_are_scipys(m, n, p):
    a, b = np.random.default_rng(0).random((m, p)), np.random.default_rng(1).random((n, p))
    np.testing.assert_allclose(manhattan(a, b), cdist(a, b, "cityblock"))
    np.testing.assert_allclose(manhattan(a), cdist(a, a, "cityblock"))


def test_relieff_gives_matlabs_weights_on_iris():
    weights = ours.ReliefF().fit(*load_iris(return_X_y=True)).weights_
    np.testing.assert_allclose(weights, [0.1399, 0.1226, 0.3590, 0.3754], atol=5e-5)


def test_relieff_weights_misses_by_prior_and_survives_small_classes():
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat([0, 1, 2, 3], [40, 15, 4, 1]))
    X = random.random((60, 5)) + y[:, None] * [0.3, 0.1, 0, 0, 0]
    Z, expected = X / np.ptp(X, axis=0), np.zeros(5)
    for row, label in enumerate(y):
        for other in range(4):
            gaps = np.abs(Z[(y == other) & (np.arange(60) != row)] - Z[row])
            if len(nearest := gaps[gaps.sum(axis=1).argsort()[:10]]):
                expected += nearest.mean(axis=0) * (-1 if other == label else (y == other).sum() / (y != label).sum())
    selector = ours.ReliefF().fit(X, y)
    np.testing.assert_allclose(selector.weights_, expected / 60, atol=1e-12)
    assert (selector.get_support() == (expected > 0)).all()


def test_nca_gives_matlabs_values():
    X, y = matlab_example()
    selector = ours.NCA(scale="none").fit(X, y)
    assert nca.objective(np.ones(20), X, y, 0.01)[0] == pytest.approx(-0.35503, abs=1e-5)
    assert nca.objective(selector.weights_, X, y, 0.01)[0] == pytest.approx(-0.62934, abs=1e-5)
    np.testing.assert_allclose(selector.weights_[[2, 8, 14]], [2.452, 2.284, 2.471], atol=2e-3)
    assert selector.get_support(indices=True).tolist() == [2, 8, 14]


def test_the_nca_gradient_is_its_objectives():
    X, y = matlab_example()
    parts = (lambda w, i=i: nca.objective(w, X, y, 0.01)[i] for i in (0, 1))
    assert check_grad(*parts, np.linspace(0.2, 1.5, 20)) < 1e-5


def test_nca_by_minibatches_finds_the_informative_columns():
    X, y = make_classification(
        1500, 200, n_informative=6, n_redundant=0, n_clusters_per_class=4, shuffle=False, random_state=0
    )
    assert ours.NCA(top=6).fit(X.astype(np.float32), y).get_support(indices=True).tolist() == list(range(6))


def test_anova_gives_scikit_learns_f():
    X, y = make_classification(200, 30, n_informative=6, n_classes=3, random_state=0)
    np.testing.assert_allclose(ours.Anova().fit(X, y).weights_, f_classif(X, y)[0])


@pytest.mark.parametrize("p", [20, 300])
def test_pca_gives_scikit_learns_components(p):
    X, _ = make_classification(120, p, n_informative=8, random_state=0)
    scaler = StandardScaler().fit(X[:80])
    expected = PCA(5, svd_solver="full").fit(scaler.transform(X[:80])).transform(scaler.transform(X[80:]))
    np.testing.assert_allclose(ours.PCA(top=5).fit(X[:80]).transform(X[80:]), expected, atol=1e-8)


def test_pca_keeps_no_direction_that_the_rows_do_not_span():
    X = np.random.default_rng(0).random((10, 50), np.float32)
    assert ours.PCA(top=40).fit_transform(X).shape == (10, 9)


@pytest.mark.parametrize("kind", [ours.ReliefF, ours.NCA, ours.Anova, ours.PCA])
def test_constant_columns_still_leave_a_finite_column(kind):
    kept = kind().fit_transform(np.full((12, 5), 0.3, np.float32), np.arange(12) % 2)
    assert kept.shape[1] >= 1
    assert np.isfinite(kept).all()

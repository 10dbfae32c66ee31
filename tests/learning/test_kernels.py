import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from featurestore import estimators as ours
from featurestore.errors import DataError
from featurestore.learning import kernels, registry
from featurestore.learning.classifiers import svm
from featurestore.learning.classifiers.svm_descent import descend
from featurestore.learning.learner import Guard, Rows, Shape, Training
from featurestore.learning.statistics import Block, scaled
from featurestore.learning.targets import Classes, Numbers, Ticks


def problem(n, p, classes=3):
    """Standardised float32 rows of unequal classes, and 200 new ones."""
    weights = np.arange(1, classes + 1) / np.arange(1, classes + 1).sum()
    X, y = make_classification(
        n + 200, p, n_informative=min(p, 8), n_redundant=0, n_classes=classes, weights=list(weights), random_state=0
    )
    X = ((X - X[:n].mean(axis=0)) / X[:n].std(axis=0)).astype(np.float32)
    return X[:n], y[:n], X[n:], y[n:]


def fit(clf, X, target, groups=1):
    training = Training(list(map(Block, np.hsplit(X, groups))), target, Guard.of_independent(len(X)))
    return training.model(registry.classifiers(clf)[0].classifier)


def scores(model, Q, groups=1):
    return Rows(list(map(Block, np.hsplit(Q, groups)))).predicted(model).scores


def kernel(name, a, b, width):
    a, b = a.astype(float), b.astype(float)
    if name != "wavelet":
        return pairwise_kernels(a, b, name, gamma=1 / width)
    waves = np.cos(1.75 * (a[:, None] - b) / np.sqrt(width / 2)).prod(axis=2)
    return waves * np.exp(-cdist(a, b, "sqeuclidean") / width)


def kernel_ridge(X, targets, Q, c=100, name="rbf", weights=None):
    width = 2 * X.shape[1]
    reference = KernelRidge(alpha=1 / c, kernel="precomputed").fit(kernel(name, X, X, width), targets, weights)
    return reference.predict(kernel(name, Q, X, width))


@pytest.mark.parametrize("shared_rows", [0, 10**6])
@pytest.mark.parametrize("name", ["rbf", "poly", "laplacian"])
def test_kelm_in_float32_gives_the_float64_outputs(name, shared_rows, monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_SHARED_ROWS", shared_rows)
    X, y, Q, _ = problem(1300, 100)
    model = fit(f"kelm(kernel={name},balanced=true)", X, Classes(y), groups=2)
    expected = kernel_ridge(X, Classes(y).matrix(), Q, name=name, weights=compute_sample_weight("balanced", y))
    np.testing.assert_allclose(scores(model, Q, groups=2), expected, atol=2e-4)
    assert model.solution.kernel.norms.dtype == np.float32


@pytest.mark.parametrize("c", [1e2, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("p", [6, 100])
def test_a_large_c_and_copies_under_other_labels_cost_kelm_no_precision(c, p):
    X, y, Q, _ = problem(1100, p)
    X[900:] = X[:200]
    model = fit(f"kelm(c={c},scale=none)", X, Classes(y))
    expected = kernel_ridge(X, Classes(y).matrix(), np.vstack([Q, X[:50]]), c)
    np.testing.assert_allclose(scores(model, np.vstack([Q, X[:50]])), expected, atol=2e-3)


@pytest.mark.parametrize("p", [30, 2500])
def test_the_linear_kelm_is_ridge_regression_on_any_number_of_bands(p):
    X, y, Q, _ = problem(5000 if p == 30 else 100, p)
    weights = compute_sample_weight("balanced", y)
    reference = Ridge(0.01, fit_intercept=False).fit(X.astype(float), Classes(y).matrix(), weights)
    found = ours.KELM(kernel="linear", balanced=True, scale="none").fit(X, y).decision_function(Q)
    np.testing.assert_allclose(found, reference.predict(Q), atol=1e-4)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid", "laplacian", "wavelet"])
def test_kelm_on_landmarks_is_least_squares_within_their_span(name, balanced):
    X, y, Q, _ = problem(2500, 20)
    model = fit(f"kelm(kernel={name},landmarks=60,c=1,balanced={str(balanced).lower()})", X, Classes(y), groups=2)
    chosen = np.hstack([each.rows for each in model.solution.kernel.exemplars])
    assert (cdist(chosen, X).min(axis=1) < 1e-4).all()
    across, (values, vectors) = kernel(name, X, chosen, 40), np.linalg.eigh(kernel(name, chosen, chosen, 40))
    weighted = across.T * compute_sample_weight("balanced" if balanced else None, y)
    weights = np.linalg.solve(weighted @ across + vectors * abs(values) @ vectors.T, weighted @ Classes(y).matrix())
    np.testing.assert_allclose(scores(model, Q, groups=2), kernel(name, Q, chosen, 40) @ weights, atol=3e-3)


def test_enough_landmarks_give_the_exact_numbers_and_findings():
    X, _, Q, _ = problem(1500, 5)
    numbers, ticks = 50 + np.sin(X[:, 0]) * X[:, 1].astype(float), (X[:, :2] > 0).astype(float)
    expected = kernel_ridge(X, numbers - numbers.mean(), Q, c=1) + numbers.mean()
    np.testing.assert_allclose(
        scores(fit("kelm(c=1,landmarks=700)", X, Numbers(numbers)), Q)[:, 0], expected, atol=0.02
    )
    expected = kernel_ridge(X, 2 * ticks - 1, Q, c=1)
    np.testing.assert_allclose(scores(fit("kelm(c=1,landmarks=700)", X, Ticks(ticks)), Q), expected, atol=0.02)


@pytest.mark.parametrize("clf", ["kelm(c=100", "kelm(c=1e12", "svm(kernel=rbf"])
def test_landmarks_that_are_copies_or_span_little_still_learn(clf):
    X = np.random.default_rng(0).normal(size=(1500, 2)).astype(np.float32).round(1)
    y = (np.hypot(*X.T) > 1.1).astype(int)
    assert ours.Expression(clf=f"{clf},landmarks=500)").fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.95
    flat = ours.Expression(clf=f"{clf},landmarks=5)").fit(X[:40] * 0, y[:40])
    assert np.isfinite(flat.decision_function(X)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "balanced"), [("rbf", False), ("rbf", True), ("poly", False)])
def test_the_svm_on_enough_landmarks_has_the_exact_margins(name, balanced, classes):
    X, y, Q, _ = problem(1200, 4, classes)
    weight = "balanced" if balanced else None
    reference = SVC(C=1, kernel=name, gamma=1 / 4, coef0=1, class_weight=weight, decision_function_shape="ovo")
    expected = reference.fit(X, y).decision_function(Q).reshape(len(Q), -1) * (-1 if classes == 2 else 1)
    found = ours.SVM(kernel=name, c=1, balanced=balanced, landmarks=700).fit(X, y)
    gaps = found.model_.solution.margins(Rows([Block(Q)])).scores - expected
    assert np.abs(gaps).mean() < 0.02 * np.abs(expected).mean()
    assert (found.predict(Q) == reference.predict(Q)).mean() >= 0.98


@pytest.mark.parametrize(("c", "balanced"), [(0.5, False), (0.5, True), (1e-7, False)])
def test_a_linear_svm_that_outgrows_its_working_set_has_the_same_margins(c, balanced, monkeypatch):
    monkeypatch.setattr(svm, "_LARGEST_GRAM", 0)
    monkeypatch.setattr(svm, "_LARGEST_WORKING_SET", 600)
    X, y, Q, _ = problem(2500, 20, 2)
    reference = SVC(kernel="linear", C=c, class_weight="balanced" if balanced else None).fit(X, y)
    assert len(reference.support_) > 600
    found = ours.SVM(c=c, balanced=balanced).fit(X, y).decision_function(Q)
    np.testing.assert_allclose(found, reference.decision_function(Q), atol=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [5, 30])
def test_descent_finds_the_widest_margin_between_a_few_rows_that_lie_far_apart(n, seed):
    y = np.arange(n) <= seed
    X = (np.random.default_rng(seed).normal(size=(n, 50)) + 5 * y[:, None]).astype(np.float32)
    plane = descend(X, np.arange(n), y, np.full(n, 0.2), 1e-3)
    expected = SVC(kernel="linear", C=0.2).fit(X, y).decision_function(X)
    np.testing.assert_allclose(X @ plane[:-1] + plane[-1], expected, atol=0.01)


@pytest.mark.parametrize("name", ["linear", "rbf"])
def test_an_svm_of_many_classes_votes_in_bands_as_scikit_learn_does(name, monkeypatch):
    monkeypatch.setattr(svm, "_MOST_MARGINS", 30_000)
    X, y, Q, _ = problem(700, 10, 40)
    reference = SVC(kernel=name, C=1, gamma=0.1).fit(X, y)
    assert (ours.SVM(kernel=name, c=1).fit(X, y).predict(Q) == reference.predict(Q)).mean() >= 0.99


def test_the_approximation_starts_at_a_fixed_size_and_is_named():
    kelm = ours.KELM()
    assert [kelm.approximation(rows) for rows in (20_000, 20_001, 10**6)] == ["", *["6,144 landmarks"] * 2]
    assert ours.SVM(kernel="rbf").approximation(20_001) == "6,144 landmarks"
    assert [ours.KELM(landmarks=30_000).approximation(rows) for rows in (30_000, 30_001)] == ["", "30,000 landmarks"]
    assert ours.SVM(landmarks=5).approximation(10**6) == ours.KELM(kernel="linear").approximation(10**6) == ""


def test_landmarks_go_where_the_classes_are_hard_to_tell():
    X = np.random.default_rng(0).normal(size=(2000, 10)).astype(np.float32)
    X[:1600, 0] += 8
    y = np.where(np.arange(2000) < 1600, 2, X[:, 1] * X[:, 2] > 0)
    chosen = ours.KELM(landmarks=120).fit(X, y).model_.solution.kernel.exemplars[0]
    assert (chosen.rows[:, 0] / chosen.scaler.gain[0] + chosen.scaler.shift[0] < 4).mean() > 0.5


def test_landmarks_are_seeded_and_leave_no_class_out(monkeypatch):
    monkeypatch.setattr(kernels, "MOST_EXACT_ROWS", 500)
    monkeypatch.setattr(kernels, "LANDMARKS", 20)
    X, y, *_ = problem(501, 10)
    y[77] = 3
    first, again, other = (ours.KELM(seed=s).fit(X, y).model_.solution.kernel.exemplars[0].rows for s in (0, 0, 1))
    assert len(first) == 20
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert 77 in cdist(first, X).argmin(axis=1)


@pytest.mark.parametrize(
    ("clf", "shape"),
    [
        ("kelm", Shape(1500, 60, 3, 40)),
        ("kelm(c=1e9,width=1e7)", Shape(400, 2000, 2, 3)),
        ("kelm(kernel=poly)", Shape(2000, 20, 1, 3)),
        ("kelm(kernel=sigmoid)", Shape(1500, 20, 1, 3)),
        ("kelm(kernel=laplacian)", Shape(1500, 20, 2, 3)),
        ("kelm(kernel=wavelet)", Shape(1200, 20, 2, 3)),
        ("kelm(kernel=linear)", Shape(9000, 200, 2, 30)),
        ("kelm(landmarks=500)", Shape(9000, 20, 1, 30)),
        ("kelm(kernel=poly,landmarks=500)", Shape(3000, 20, 2, 3)),
        ("svm", Shape(1000, 20, 1, 100)),
        ("svm", Shape(12_600, 20, 2, 2)),
        ("svm(kernel=poly)", Shape(2000, 20, 2, 3)),
        ("svm(kernel=rbf,landmarks=200)", Shape(9000, 20, 1, 3)),
        ("elm", Shape(5000, 20, 1, 3)),
        ("elm(units=2000)", Shape(600, 1000, 2, 30)),
    ],
)
def test_a_learner_takes_no_more_memory_than_it_says_and_not_far_less(clf, shape):
    random, y = np.random.default_rng(0), np.arange(shape.n) % shape.classes
    X = (random.normal(size=(shape.n, shape.p)) + random.normal(size=(shape.classes, shape.p))[y] / 3).astype("f4")
    classifier, blocks = registry.classifiers(clf)[0].classifier, list(map(Block, np.hsplit(X, shape.groups)))

    def peak():
        training, test = (
            Training(blocks, Classes(y), Guard.of_independent(shape.n)),
            Rows(blocks).take(np.arange(len(y))),
        )
        scaled(test, training.design(classifier.scaling()).scalers)
        tracemalloc.start()
        test.predicted(training.model(classifier))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak()  # so that whatever it imports or compiles is loaded
    blocks = [each.take(np.arange(shape.n)) for each in blocks]
    assert classifier.memory(shape) / 3 < peak() <= classifier.memory(shape)


def test_the_exact_svm_is_libsvms_where_the_kernel_is_nearly_flat():
    X, y, Q, _ = problem(400, 20)
    theirs = SVC(C=1e6, gamma=1e-7).fit(X.astype(float), y).predict(Q.astype(float))
    assert (ours.SVM(kernel="rbf", c=1e6, width=1e7).fit(X, y).predict(Q) == theirs).mean() >= 0.99


def test_descent_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("featurestore.learning.classifiers.svm_descent._MOST_PASSES", 20)
    X, y, *_ = problem(600, 10, classes=2)
    with pytest.raises(DataError, match="did not converge"):
        descend(X * np.geomspace(0.1, 300, 10, dtype=X.dtype), np.arange(600), y == 1, np.ones(600), 1e-3)


def test_a_tuned_voter_and_an_estimator_name_their_landmarks():
    X, y, *_ = problem(100, 10)
    assert (
        registry.classifiers("vote(kelm(c=1|10,landmarks=20),lda)")[0].classifier.approximation(100) == "20 landmarks"
    )
    assert ours.KELM(landmarks=20).fit(X, y).approximation_ == "20 landmarks"

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

from featurestore import estimators as ours
from featurestore.errors import UsageError
from featurestore.learning import learner, registry
from featurestore.learning.classifiers import svm
from featurestore.learning.classifiers.tree import Node
from featurestore.learning.classifiers.vote import majority

SHAPES = {"tall": (400, 30, 3), "wide": (90, 300, 4), "two classes": (300, 40, 2)}


def problem(n, p, classes, seed=0):
    """Unequal classes, columns of very different sizes, and one constant column."""
    weights = np.arange(1, classes + 1) / np.arange(1, classes + 1).sum()
    X, y = make_classification(
        n + 200, p, n_informative=10, n_classes=classes, weights=weights.tolist(), random_state=seed
    )
    X = (X * np.geomspace(0.1, 10, p) + 3).astype(np.float32)
    X[:, 1] = 0.7
    return X[:n], y[:n], X[n:], y[n:]


def references(n, p, classes):
    shrinkage, even = p / (p + 4 * n), np.full(classes, 1 / classes)
    return {
        "lda": LinearDiscriminantAnalysis("lsqr", shrinkage),
        "lda(shrinkage=0.5)": LinearDiscriminantAnalysis("lsqr", 0.5),
        "lda(shrinkage=0.0001)": LinearDiscriminantAnalysis("lsqr", 0.0001),
        "lda(balanced=true)": LinearDiscriminantAnalysis("lsqr", shrinkage, priors=even),
        "svm": SVC(kernel="linear", C=10 / p),
        "svm(balanced=true)": SVC(kernel="linear", C=10 / p, class_weight="balanced"),
        "svm(kernel=rbf)": SVC(C=10, gamma=1 / p),
        "svm(kernel=poly,degree=2,c=1)": SVC(kernel="poly", degree=2, gamma=1 / p, coef0=1),
        "knn": KNeighborsClassifier(7),
        "knn(k=2)": KNeighborsClassifier(2),
        "nb": GaussianNB(),
        "nb(balanced=true)": GaussianNB(priors=even),
        "logreg": LogisticRegression(tol=1e-8, max_iter=5000),
        "logreg(c=0.01,balanced=true)": LogisticRegression(C=0.01, class_weight="balanced", tol=1e-8),
    }


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # its successor is not in every supported scikit-learn
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("clf", references(1, 1, 1))
def test_classifiers_predict_as_scikit_learn_does(clf, shape):
    X, y, Q, _ = problem(*SHAPES[shape])
    reference = make_pipeline(StandardScaler(), references(*SHAPES[shape])[clf]).fit(X.astype(float), y)
    differing = (ours.Expression(clf=clf).fit(X, y).predict(Q) != reference.predict(Q.astype(float))).sum()
    assert differing <= (2 if "logreg" in clf else 0)  # an iterative fit stops near the optimum, not on it


@pytest.mark.parametrize("clf", ["lda", "svm", "knn", "nb"])
def test_scale_none_uses_the_raw_features(clf):
    X, y, Q, _ = problem(*SHAPES["tall"])
    expected = references(*SHAPES["tall"])[clf].fit(X.astype(float), y).predict(Q.astype(float))
    assert (ours.Expression(clf=f"{clf}(scale=none)").fit(X, y).predict(Q) == expected).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_lda_probabilities_are_scikit_learns(shape):
    X, y, Q, _ = problem(*SHAPES[shape])
    reference = make_pipeline(StandardScaler(), references(*SHAPES[shape])["lda"]).fit(X.astype(float), y)
    np.testing.assert_allclose(ours.LDA().fit(X, y).predict_proba(Q), reference.predict_proba(Q), atol=2e-4)


def test_unshrunk_lda_is_the_pseudo_inverse_solution():
    X, y, Q, _ = problem(*SHAPES["wide"])
    scaler = StandardScaler().fit(X.astype(float))
    Z = scaler.transform(X.astype(float))
    means = np.array([Z[y == label].mean(axis=0) for label in range(4)])
    weights = np.linalg.pinv((Z - means[y]).T @ (Z - means[y]) / len(Z), rcond=1e-10) @ means.T
    scores = scaler.transform(Q) @ weights - np.diag(means @ weights) / 2 + np.log(np.bincount(y))
    assert (ours.LDA(shrinkage=0).fit(X, y).predict(Q) == scores.argmax(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("balanced", [False, True])
def test_the_svm_on_a_working_set_is_the_svm_on_all_rows(classes, balanced, monkeypatch):
    monkeypatch.setattr(svm, "_LARGEST_GRAM", 1000)
    X, y, Q, _ = problem(1100 * classes, 20, classes)
    reference = make_pipeline(
        StandardScaler(), SVC(kernel="linear", C=0.05, class_weight="balanced" if balanced else None)
    )
    found = ours.SVM(c=0.05, balanced=balanced).fit(X, y)
    assert (found.predict(Q) == reference.fit(X, y).predict(Q)).all()
    if classes == 2:
        np.testing.assert_allclose(found.decision_function(Q) > 0, reference.decision_function(Q) > 0)


def wavelet(a, b, width):
    gaps = (a[:, None] - b) / np.sqrt(width / 2)
    return np.prod(np.cos(1.75 * gaps) * np.exp(-(gaps**2) / 2), axis=2)


KERNELS = {
    "rbf": lambda a, b, w: pairwise_kernels(a, b, "rbf", gamma=1 / w),
    "linear": lambda a, b, w: a @ b.T,
    "poly": lambda a, b, w: pairwise_kernels(a, b, "poly", gamma=1 / w),
    "sigmoid": lambda a, b, w: pairwise_kernels(a, b, "sigmoid", gamma=1 / w),
    "laplacian": lambda a, b, w: np.exp(-cdist(a, b, "cityblock") / w),
    "wavelet": wavelet,
}


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_kelm_outputs_are_its_equation(kernel, shape):
    X, y, Q, _ = problem(*SHAPES[shape])
    scaler, width = StandardScaler().fit(X.astype(float)), 2 * X.shape[1]
    Z, V = scaler.transform(X.astype(float)), scaler.transform(Q.astype(float))
    weights = np.linalg.solve(np.eye(len(Z)) / 100 + KERNELS[kernel](Z, Z, width), 2 * np.eye(y.max() + 1)[y] - 1)
    found = ours.KELM(kernel=kernel).fit(X.astype(float), y).decision_function(Q.astype(float))
    np.testing.assert_allclose(found, KERNELS[kernel](V, Z, width) @ weights, atol=1e-5)


def test_the_papers_kelm_is_kernel_ridge_on_raw_features():
    X, y, Q, _ = problem(*SHAPES["tall"])
    reference = KernelRidge(kernel="rbf", gamma=0.001, alpha=0.01).fit(X.astype(float), 2 * np.eye(3)[y] - 1)
    found = ours.KELM(c=100, width=1000, scale="none").fit(X, y).predict(Q)
    assert (found == reference.predict(Q.astype(float)).argmax(axis=1)).all()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("balanced", [False, True])
def test_the_tree_is_cart_where_no_splits_tie(seed, balanced):
    X, y, *_ = problem(800, 14, 2 + seed % 3, seed)
    X[:, :6] = np.maximum(X[:, :6], 3)  # as after a ReLU: half of the values are equal
    weights = compute_sample_weight("balanced" if balanced else None, y)
    theirs = DecisionTreeClassifier(min_samples_leaf=3, min_samples_split=10, random_state=0)
    theirs = theirs.fit(X, y, weights).tree_
    tree = ours.Tree(balanced=balanced).fit(X, y).model_.solution
    nodes = list(map(Node, tree.shares, tree.columns, tree.thresholds, tree.lefts))
    scaled = (X - tree.scalers[0].shift) * tree.scalers[0].gain

    def purity(*sides):
        return sum((np.bincount(y[side], weights[side]) ** 2).sum() / weights[side].sum() for side in sides)

    def agreeing(node, other, rows):
        """How many nodes are the same. Where the trees part, their splits must be equally good."""
        if node.column < 0:
            assert theirs.feature[other] < 0 or node.shares.max() == 1  # rounding makes them split pure nodes
            np.testing.assert_allclose(node.shares, theirs.value[other, 0], atol=1e-12)
            return 1
        low, reference = (
            scaled[rows, node.column] <= node.threshold,
            X[rows, theirs.feature[other]] <= theirs.threshold[other],
        )
        if (low != reference).any():
            assert purity(rows[low], rows[~low]) == pytest.approx(purity(rows[reference], rows[~reference]))
            return 0
        left = agreeing(nodes[node.left], theirs.children_left[other], rows[low])
        return 1 + left + agreeing(nodes[node.left + 1], theirs.children_right[other], rows[~low])

    assert agreeing(nodes[0], 0, np.arange(len(X))) > 30


def test_a_shallow_tree_predicts_as_scikit_learns():
    X, y, Q, _ = problem(800, 14, 3)
    expected = DecisionTreeClassifier(min_samples_leaf=3, max_depth=3).fit(X, y).predict_proba(Q)
    np.testing.assert_allclose(ours.Tree(depth=3).fit(X, y).predict_proba(Q), expected)


def test_the_elm_learns_on_wide_features_without_saturating():
    X, y = make_classification(900, 2000, n_informative=10, n_redundant=1000, class_sep=2, random_state=0)
    assert ours.ELM().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def test_a_tied_vote_goes_to_the_first_member():
    found = majority(np.array([[2, 0, 1], [1, 1, 1], [0, 1, 2]]), classes=3)
    assert found.labels.tolist() == [2, 1, 1]
    np.testing.assert_allclose(found.scores[1], [1 / 3, 2 / 3, 0])


def test_tuning_finds_the_setting_that_works():
    X, y, Q, _ = problem(*SHAPES["tall"])
    tuned = ours.Expression(clf="svm(kernel=rbf,width=0.001|30)").fit(X, y)
    assert (tuned.predict(Q) == ours.SVM(kernel="rbf", width=30).fit(X, y).predict(Q)).all()


def test_tuning_is_not_fooled_by_copies_when_it_knows_the_groups():
    random = np.random.default_rng(0)
    y = random.integers(2, size=300)
    X = (y + random.normal(size=300))[:, None] + np.zeros(2)
    X, y, groups = X.repeat(3, axis=0), y.repeat(3), np.arange(300).repeat(3)
    assert ours.Expression(clf="knn(k=1|75)").fit(X, y).model_.solution.chosen == (0,)
    assert ours.Expression(clf="knn(k=1|75)").fit(X, y, groups).model_.solution.chosen == (1,)


@pytest.mark.parametrize("name", sorted(registry.CLASSIFIERS.keys() - {"argmax"}))
class TestEveryClassifier:
    def test_degenerate_data_gives_finite_scores(self, name):
        y = np.array([0] * 6 + [1] * 5 + [2])
        for X in (
            np.ones((12, 20)),
            np.column_stack([y, np.zeros(12)]),
            np.random.default_rng(0).random((12, 99)),
        ):
            assert np.isfinite(ours.Expression(clf=name).fit(X.astype(np.float32), y).decision_function(X + 0.1)).all()

    def test_batches_change_no_prediction(self, name, monkeypatch):
        X, y, Q, _ = problem(*SHAPES["tall"])
        Q = np.vstack([Q, Q + 0.1, Q - 0.1])
        whole = ours.Expression(clf=name).fit(X, y).predict(Q)
        monkeypatch.setattr(learner, "BATCH_CELLS", 1)
        assert (ours.Expression(clf=name).fit(X, y).predict(Q) == whole).all()

    def test_a_fitted_estimator_keeps_training_rows_only_if_its_method_must(self, name):
        X, y, Q, _ = problem(6000, 30, 2)
        fitted = ours.Expression(clf=name.replace("kelm", "kelm(kernel=linear)")).fit(X, y)
        saved = pickle.dumps(fitted)
        assert (len(saved) > X.nbytes / 2) == (name == "knn")
        assert (pickle.loads(saved).predict(Q) == fitted.predict(Q)).all()

    def test_balancing_helps_the_rare_class(self, name):
        X, y = make_classification(1500, 8, weights=[0.9], class_sep=0.6, flip_y=0, random_state=1)
        plain, balanced = (
            ours.Expression(clf=f"{name}(balanced={flag})").fit(X[:700], y[:700]) for flag in ("false", "true")
        )
        assert balanced.predict(X[700:][y[700:] == 1]).mean() > plain.predict(X[700:][y[700:] == 1]).mean()


ESTIMATORS = [kind for name, kind in vars(ours).items() if name[0].isupper() and hasattr(kind, "fit")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_passes_check_estimator(kind):
    checks = check_estimator(kind(), on_fail=None)
    assert {each["check_name"]: each["exception"] for each in checks if each["status"] == "failed"} == {}


def test_every_learner_has_an_estimator():
    learners = [
        *(kind for name, kind in registry.CLASSIFIERS.items() if name != "argmax"),
        *registry.SELECTORS.values(),
    ]
    assert all(any(issubclass(estimator, kind) for estimator in ESTIMATORS) for kind in learners)


@pytest.mark.parametrize(
    ("clf", "message"),
    [
        ("ldaa", "Did you mean lda"),
        ("knn(kk=3)", "Did you mean k"),
        ("knn(k=0)", "k=0 does not suit knn"),
        ("svm(c=nan)", "c=nan does not suit svm"),
        ("svm(kernel=cubic)", "does not suit svm"),
        ("knn(3)", "key=value"),
        ("lda@3", "takes no size"),
        ("vote(lda,svm,best=3)", "Cannot try every 3 of 2"),
        ("sklearn.svm.Nothing", "Cannot import"),
        ("sklearn.svm.OneClassSVM", "not a scikit-learn classifier"),
        ("os.system(command=x)", "not a scikit-learn classifier"),
        ("sklearn.svm.SVC(kernal=rbf)", "Did you mean kernel"),
    ],
)
def test_a_wrong_classifier_is_refused_with_its_cause(clf, message):
    with pytest.raises(UsageError, match=message):
        registry.classifiers(clf)


def test_stored_text_may_name_only_scikit_learns_classifiers():
    assert (
        registry.classifiers("vote(lda,sklearn.svm.SVC(C=2))", trusted=False)[0].classifier.members[1].estimator.C == 2
    )
    with pytest.raises(UsageError, match="name it again"):
        registry.classifiers("vote(lda,antigravity.Classifier)", trusted=False)


def test_lda_on_very_many_rows_is_scikit_learns_and_takes_little_memory():
    X, y, Q, _ = problem(60_000, 40, 3)
    X[:, 2], Q[:, 2] = X[:, 3], Q[:, 3]  # so that only the shrinkage makes the covariance invertible
    tracemalloc.start()
    found = ours.LDA().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    reference = make_pipeline(StandardScaler(), references(60_000, 40, 3)["lda"]).fit(X.astype(float), y)
    np.testing.assert_allclose(found.predict_proba(Q), reference.predict_proba(Q), atol=1e-3)
    assert peak < 2.5 * X.nbytes

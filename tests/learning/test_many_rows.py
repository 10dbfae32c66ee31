"""What learners do differently once rows are many, held to scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import featurestore as fs
from featurestore.learning import statistics
from featurestore.learning.classifiers import logreg, ridge
from featurestore.learning.classifiers.knn import Knn
from featurestore.learning.learner import Guard, Rows, Training
from featurestore.learning.statistics import Block
from featurestore.learning.targets import Classes


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(statistics, "MANY_ROWS", 1000)


def layered(n, p, hidden, noise, classes=4):
    """Rows that vary in few directions, as a network's features do."""
    random = np.random.default_rng(0)
    y = np.arange(n) % classes
    X = (random.normal(size=(n, hidden)) + random.normal(size=(classes, hidden))[y]) @ random.normal(size=(hidden, p))
    return (X + noise * random.normal(size=(n, p)) + 50).astype(np.float32), y


@pytest.mark.parametrize(("hidden", "noise", "is_sieved"), [(6, 0.3, True), (6, 0, True), (130, 30, False)])
def test_the_sieve_loses_no_neighbour(hidden, noise, is_sieved):
    X, y = layered(4600, 130, hidden, noise)
    X[4000:4050], X[100:150] = X[:50], X[:50]
    train, test = ([Block(np.ascontiguousarray(half)) for half in np.hsplit(rows, 2)] for rows in (X[:4000], X[4000:]))
    neighbours = Knn().learn(Training(train, Classes(y[:4000]), Guard.of_independent(4000))).neighbours
    assert bool(neighbours.sieve) == is_sieved
    found, scaled = neighbours(Rows(test)), StandardScaler().fit(X[:4000].astype(float)).transform(X.astype(float))
    expected = NearestNeighbors(n_neighbors=7).fit(scaled[:4000]).kneighbors(scaled[4000:])[0]
    distances = np.sort(np.linalg.norm(scaled[found] - scaled[4000:, None], axis=2))
    np.testing.assert_allclose(distances, expected, atol=1e-3)
    assert (np.diff(np.sort(found)) > 0).all()


@pytest.mark.parametrize(("classes", "balanced"), [(2, False), (5, False), (5, True)])
def test_whitened_logreg_finds_the_same_model_in_fewer_passes(classes, balanced, monkeypatch):
    X, y = layered(3000, 60, 8, 0.3, classes)
    X[:, 0], y[:900] = 1, np.where(y[:900] == 1, 0, y[:900])
    passes, terms = [], logreg._terms
    monkeypatch.setattr(logreg, "_terms", lambda *arguments: passes.append(1) or terms(*arguments))
    ours, whitened = fs.estimators.LogisticRegression(balanced=balanced).fit(X, y), len(passes)
    scaled = StandardScaler().fit_transform(X.astype(float))
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-9, class_weight="balanced" if balanced else None)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(scaled, y).predict_proba(scaled), atol=0.02)
    monkeypatch.setattr(statistics, "MANY_ROWS", 10**6)
    fs.estimators.LogisticRegression(balanced=balanced).fit(X, y)
    assert whitened < len(passes) - whitened


def test_ridge_that_is_tuned_on_some_rows_is_fitted_on_all(monkeypatch):
    monkeypatch.setattr(ridge, "_MOST_TRIED", 600)
    X, y = layered(3000, 60, 8, 3, classes=2)
    ours = fs.estimators.Ridge().fit(X, y, groups=np.arange(3000) // 7).decision_function(X) / 2
    scaled = StandardScaler().fit_transform(X.astype(float))
    ladder = [Ridge(60 * 4.0**rung).fit(scaled, 2 * y - 1).predict(scaled) for rung in ridge.RUNGS[:8]]
    assert min(np.abs(ours - each).max() for each in ladder) < 1e-3


def test_logreg_with_hardly_any_penalty_still_learns_from_repeated_columns():
    X, y = layered(3000, 20, 8, 3)
    X = np.hstack([X, X, X])
    usual, free = (fs.estimators.LogisticRegression(c=c).fit(X, y).score(X, y) for c in (1e4, 1e30))
    assert free == pytest.approx(usual, abs=0.005)

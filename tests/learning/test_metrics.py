import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, gmean
from sklearn import metrics as reference

from featurestore.learning import metrics
from featurestore.learning.bootstrap import Bootstrap


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_metrics_are_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    counts = metrics.Counts.of(labels, predicted, 4, np.zeros_like(labels))
    expected = {
        "accuracy": reference.accuracy_score(labels, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
        "macro_f1": reference.f1_score(labels, predicted, average="macro"),
        "g_mean": gmean(reference.recall_score(labels, predicted, labels=np.unique(labels), average=None)),
        "mcc": reference.matthews_corrcoef(labels, predicted),
    }
    assert {name: measure(counts)[0] for name, measure in metrics.FROM_COUNTS.items()} == pytest.approx(expected)
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        labels, predicted, labels=range(4), average=None
    )
    found = metrics.per_class(counts)
    np.testing.assert_allclose(
        np.vstack([found["precision"], found["sensitivity"], found["f1"]]), [precision, recall, f1]
    )
    assert found["specificity"][0, 0] == pytest.approx(reference.recall_score(labels != 0, predicted != 0))
    assert found["accuracy"][0, 0] == pytest.approx(np.mean((labels == 0) == (predicted == 0)))


def test_auc_is_scikit_learns_with_ties_and_weights():
    random = np.random.default_rng(0)
    labels, weights = random.integers(3, size=200), random.integers(4, size=(2, 200)).astype(float)
    scores = np.round(np.eye(3)[labels] + random.normal(size=(200, 3)), 1)
    expected = [reference.roc_auc_score(np.eye(3)[labels], scores, sample_weight=each) for each in weights]
    np.testing.assert_allclose(metrics.auc(labels, scores, weights), expected)


def test_the_interval_covers_the_true_accuracy_of_grouped_test_sets():
    random, covered = np.random.default_rng(0), 0
    for seed in range(1000):
        groups = np.arange(80).repeat(random.integers(1, 7, 80))
        right = random.random(len(groups)) < random.beta(4, 1, 80)[groups]  # some patients are harder; 0.8 overall
        bootstrap = Bootstrap(np.ones_like(groups), groups, 2, seed)
        low, high = bootstrap.interval(metrics.accuracy(bootstrap.counts(right.astype(int))))
        covered += low <= 0.8 <= high
    print(f"covered {covered} of 1000")
    assert 920 <= covered <= 980


def test_pooling_many_groups_keeps_the_width_of_the_interval():
    right = (np.random.default_rng(0).random(20_000) < 0.9).astype(int)
    bootstrap = Bootstrap(np.ones_like(right), np.arange(20_000), 2, 0)
    low, high = bootstrap.interval(metrics.accuracy(bootstrap.counts(right)))
    assert high - low == pytest.approx(2 * 1.96 * (0.09 / 20_000) ** 0.5, rel=0.1)


def test_a_perfect_score_gets_wilsons_interval_over_groups():
    labels = np.arange(60) % 2
    bootstrap = Bootstrap(labels, np.arange(60) // 3, 2, 0)
    expected = binomtest(20, 20).proportion_ci(method="wilson")
    assert bootstrap.interval(metrics.accuracy(bootstrap.counts(labels))) == pytest.approx(expected)
    assert bootstrap.corrected(np.ones((2, 1000)), np.ones((2, 1000))) == (1, pytest.approx(expected))


def test_the_corrected_winner_of_random_guessers_is_at_chance():
    random, labels, picked, corrected = np.random.default_rng(0), np.arange(200) % 2, [], []
    for seed in range(200):
        guesses, bootstrap = random.integers(2, size=(70, 200)), Bootstrap(labels, np.arange(200), 2, seed)
        inside, outside = (
            np.array([bootstrap.scores("accuracy", each, None, out) for each in guesses]) for out in (False, True)
        )
        picked.append((guesses == labels).mean(axis=1).max())
        corrected.append(bootstrap.corrected(inside, outside)[0])
    print(f"uncorrected {np.mean(picked):.4f}, corrected {np.mean(corrected):.4f}")
    assert np.mean(picked) > 0.57
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.01)

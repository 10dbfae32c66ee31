import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gmean
from sklearn import metrics as reference

from featurestore.learning import curves, metrics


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


@pytest.fixture
def ranked():
    """Labels, tied scores and folds of unequal sizes, each fold on a scale of its own."""
    random = np.random.default_rng(0)
    labels, folds = random.integers(3, size=300), random.choice(3, 300, p=[0.6, 0.3, 0.1])
    return labels, np.round(np.eye(3)[labels] + random.normal(size=(300, 3)), 1) + 5 * folds[:, None], folds


def test_auc_is_scikit_learns_in_each_fold_weighted_by_its_pairs(ranked):
    labels, scores, folds = ranked
    for label, area in metrics.Ranking.of(*ranked).areas.items():
        parts = [(labels[folds == fold] == label, scores[folds == fold, label]) for fold in range(3)]
        pairs = [positive.sum() * (~positive).sum() for positive, _ in parts]
        assert area == pytest.approx(np.average([reference.roc_auc_score(*each) for each in parts], weights=pairs))
        false, true = curves.roc(labels == label, scores[:, label], folds)
        assert reference.auc(false, true) == pytest.approx(area, abs=0.001)


def test_credits_give_auc_as_a_balanced_accuracy(ranked):
    labels, _, folds = ranked
    areas, credits = metrics.Ranking.of(*ranked)
    recalls = np.bincount(labels, credits) / np.bincount(labels, metrics.rivals(labels, folds))
    assert recalls.mean() == pytest.approx(np.mean([areas[label] for label in range(3)]))


def test_a_class_that_shares_no_fold_has_no_auc():
    labels, folds = np.array([0, 1, 2, 2, 0]), np.array([0, 0, 1, 1, 2])
    assert metrics.Ranking.of(labels, np.eye(3)[labels], folds).areas == {0: 1, 1: 1}


@pytest.mark.parametrize("metric", [*metrics.FROM_COUNTS, "auc"])
def test_chance_is_the_best_score_of_blind_guesses(metric):
    random = np.random.default_rng(0)
    labels, scores = random.choice(3, 30_000, p=[0.6, 0.3, 0.1]), []
    for shares in [1, 0, 0], [0.6, 0.3, 0.1], [1 / 3] * 3:
        guesses = random.choice(3, len(labels), p=shares)
        if metric == "auc":
            scores.append(reference.roc_auc_score(np.eye(3)[labels], np.eye(3)[guesses]))
        else:
            scores.append(metrics.FROM_COUNTS[metric](metrics.Counts.of(labels, guesses, 3, 0 * labels))[0])
    assert metrics.chance(metric, labels) == pytest.approx(max(scores), abs=0.01)

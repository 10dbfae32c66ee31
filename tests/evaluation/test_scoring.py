"""Intervals and verdicts on made-up predictions. `benchmarks/intervals.py` has the full tables."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, mannwhitneyu, norm
from sklearn.metrics import roc_auc_score

import featurestore as fs
from featurestore.errors import UsageError
from featurestore.evaluation.scoring import Scoring
from featurestore.learning.tally import Tally
from featurestore.tasks.classification import Classification

FACTS = {"features": "x", "select": "", "clf": "lda", "chosen": (), "columns": 1, "seconds": 0}


def made(labels, margins, groups=None, folds=None):
    """Predictions that are right where a margin (configurations, n) is positive, and else name the next class."""
    rows, classes, margins = np.arange(len(labels)), max(labels.max() + 1, 2), np.atleast_2d(margins)
    predicted = np.where(margins > 0, labels, (labels + 1) % classes)
    scores = margins[..., None] * (2 * np.eye(classes)[labels] - 1)
    groups, folds = rows if groups is None else groups, 0 * rows if folds is None else folds
    return Tally(rows, labels, groups, 0 * rows, folds, predicted, scores)


def scoring_of(tally, metric="accuracy", seed=0):
    return Scoring(Classification(tuple(map(str, range(tally.scores.shape[2])))), tally, metric, seed)


def scored(tally, metric="accuracy", seed=0, slices=None):
    scoring = scoring_of(tally, metric, seed)
    results = scoring.results([FACTS] * len(tally.predicted), slices or {})
    return results, scoring.winner(results[0])


def intervals(tally, seed=0):
    return scored(tally, seed=seed)[0][0].intervals


def with_mistakes(count, images):
    return np.where(np.arange(images) < count, -1.0, 1.0)


@pytest.mark.parametrize(("patients", "clustering"), [(6, 0), (6, 0.7), (10, 1), (40, 0.5)])
def test_intervals_cover_the_truth_for_patients_of_unequal_sizes(patients, clustering):
    random, covered = np.random.default_rng(0), []
    for seed in range(200):
        accuracy, groups = random.uniform(0.6, 0.99), np.arange(patients).repeat(random.geometric(0.2, patients))
        noise = clustering**0.5 * random.normal(size=patients)[groups]
        noise += (1 - clustering) ** 0.5 * random.normal(size=len(groups))
        found = intervals(made(groups % 2, noise + norm.ppf(accuracy), groups), seed)
        truths = dict.fromkeys(Classification.metrics, accuracy)
        truths |= {"mcc": 2 * accuracy - 1, "auc": norm.cdf(2**0.5 * norm.ppf(accuracy))}
        covered.append([found[name][0] <= truth <= found[name][1] for name, truth in truths.items()])
    assert np.mean(covered, axis=0).min() >= 0.92
    assert np.mean(covered) < 0.99 or patients == 6


@pytest.mark.parametrize(
    ("metric", "doubtful", "sure"), [("accuracy", 6, 0), ("accuracy", 100, 0), ("balanced_accuracy", 5, 200)]
)
def test_intervals_cover_with_few_mistakes_and_few_positives(metric, doubtful, sure):
    labels, counts = np.repeat([1, 0], [doubtful, sure]), np.arange(min(doubtful, 15) + 1)
    low, high = np.array([intervals(made(labels, with_mistakes(each, len(labels))))[metric] for each in counts]).T
    rates = np.linspace(0.05, 3, 60)[:, None] / doubtful
    truths = 1 - rates / (2 if sure else 1)
    coverage = (binom.pmf(counts, doubtful, rates) * ((low <= truths) & (truths <= high))).sum(axis=1)
    assert coverage.min() > 0.9
    assert 0.94 < coverage.mean() < 0.99


def test_one_mistake_among_ten_patients_leaves_doubt():
    groups = np.arange(10).repeat(100)
    none, one = (intervals(made(groups % 2, with_mistakes(each, 1000), groups))["accuracy"] for each in (0, 1))
    assert 0.7 < one[0] <= none[0] < 0.8


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7), st.booleans()), min_size=1, max_size=40), st.data())
def test_one_more_mistake_never_raises_a_bound(rows, data):
    labels, groups, right = np.array(rows).T
    worse = right * (np.arange(len(rows)) != data.draw(st.integers(0, len(rows) - 1)))
    folds = groups % data.draw(st.integers(1, 3))
    before, after = (scored(made(labels, each - 0.5, groups, folds))[0][0] for each in (right, worse))
    for metric in "accuracy", "balanced_accuracy", "g_mean":
        assert (np.array(after.intervals[metric]) <= before.intervals[metric]).all()
    for metric, (low, high) in after.intervals.items():
        assert -(metric == "mcc") <= low <= after.score(metric) <= high <= 1 + 1e-12


@pytest.mark.parametrize("accuracy", [0.02, 0.8, 1])
def test_intervals_hold_their_scores_with_a_hundred_classes(accuracy):
    margins = accuracy - np.random.default_rng(0).random(500)
    (result,), _ = scored(made(np.arange(500) % 100, margins))
    assert all(low <= result.score(name) <= high for name, (low, high) in result.intervals.items())
    assert result.intervals["balanced_accuracy"] == pytest.approx(result.accuracy_interval, abs=0.01)


def test_classes_of_one_image_are_no_surer_in_their_mean_than_in_their_sum():
    found = intervals(made(np.arange(100), with_mistakes(20, 100)))
    assert found["balanced_accuracy"][0] < found["accuracy"][0] < found["accuracy"][1] < found["balanced_accuracy"][1]


@pytest.mark.parametrize(("folds", "widening"), [(1, 1), (5, 1.5)])
def test_many_images_get_the_normal_interval_widened_only_for_several_folds(folds, widening):
    rows = np.arange(20_000)
    low, high = intervals(made(rows % 2, 0.9 - np.random.default_rng(0).random(20_000), folds=rows % folds))["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (widening * 0.09 / 20_000) ** 0.5, rel=0.1)


def test_the_interval_of_auc_is_near_delongs():
    labels, margins = np.repeat([0, 1], [300, 100]), np.random.default_rng(0).normal(0.5, size=400)
    ordered = margins[300:, None] > -margins[:300]
    error = (ordered.mean(axis=1).var(ddof=1) / 100 + ordered.mean(axis=0).var(ddof=1) / 300) ** 0.5
    area = mannwhitneyu(margins[300:], -margins[:300]).statistic / ordered.size
    assert intervals(made(labels, margins))["auc"] == pytest.approx(norm.interval(0.95, area, error), abs=0.007)


def test_repeats_add_no_evidence():
    groups = np.arange(40) // 2
    once = made(groups % 2, np.random.default_rng(0).normal(1, size=40), groups, groups // 4)
    repeats = np.arange(10).repeat(40)
    often = once.take(np.tile(once.rows, 10))
    often = replace(often, repeats=repeats, folds=often.folds + 5 * repeats)
    np.testing.assert_allclose(list(intervals(often).values()), list(intervals(once).values()), atol=1e-5)


def test_a_slice_is_as_doubtful_as_its_own_patients():
    groups = np.arange(100).repeat(10)
    tally = made(groups % 2, np.ones(1000), groups)
    (result,), _ = scored(tally, slices={"few": tally.take(groups < 6)})
    assert result.by["few"].accuracy_interval == (pytest.approx(0.63, abs=0.03), 1)


@pytest.mark.parametrize(("patients", "tied"), [(2, True), (4, True), (8, False)])
def test_a_few_patients_make_no_difference_real(patients, tied):
    """By luck alone, four patients all favour one side one time in eight."""
    groups = np.arange(patients).repeat(50)
    results, winner = scored(made(groups % 2, np.outer([1, -1], np.ones(len(groups))), groups))
    assert [each.tied_with_winner for each in results] == [True, tied]
    assert (winner.groups, winner.rarest_class_groups) == (patients, patients // 2)


@pytest.mark.parametrize("images", [8, 200])
def test_the_best_of_seventy_guessers_is_corrected_to_chance(images):
    random, labels, found = np.random.default_rng(0), np.arange(images) % 2, []
    for seed in range(100):
        margins = random.normal(size=(70, images))
        scores = dict(sorted(enumerate((margins > 0).mean(axis=1)), key=lambda each: -each[1]))
        expected, (low, high) = scoring_of(made(labels, margins), seed=seed).corrected(range(70))
        assert low <= expected <= high
        found.append((max(scores.values()), expected, low <= 0.5 <= high))
    picked, corrected, covered = np.mean(found, axis=0)
    assert picked > 0.57
    assert corrected == pytest.approx(0.5, abs=0.15 / images**0.5)
    assert covered >= 0.92


@pytest.mark.parametrize(("metric", "tried"), [("accuracy", 1), ("accuracy", 5), ("auc", 5)])
def test_skill_beats_the_baseline_and_guessing_rarely_does(metric, tried):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    claims = [scored(made(labels, random.normal(size=(tried, 60))), metric, seed)[1] for seed in range(100)]
    assert np.mean([each.beats_baseline for each in claims]) <= 0.06
    _, winner = scored(made(labels, random.normal(1.2, size=(tried, 60))), metric)
    assert (winner.baseline, winner.beats_baseline) == (0.5, True)


def test_accuracy_is_paired_with_naming_the_commonest_class():
    labels = np.repeat([0, 1], [900, 100])
    _, winner = scored(made(labels, 0.5 - labels))
    assert (winner.baseline, winner.beats_baseline) == (0.9, False)
    _, winner = scored(made(labels, 909.5 - np.arange(1000)))  # ten more are right, and none fewer
    assert winner.corrected_interval[0] < winner.baseline
    assert winner.beats_baseline


def test_auc_by_site_ranks_within_each_site(stocked, put_features):
    rows = stocked.datasets.load()
    noise = np.random.default_rng(0).normal(size=90)
    put_features(stocked, "x", (noise + 2 * (rows["label"] == "a") + 6 * (rows["site"] == "site1"))[:, None])
    run = fs.evaluate(stocked, "x", "lda", relabel="c=b", cv="by:site", rank_by="auc")
    predictions, (result,) = run.predictions().to_pandas(), run.results
    own = [roc_auc_score(site.label == "a", site.score_a) for _, site in predictions.groupby("fold")]
    assert roc_auc_score(predictions.label == "a", predictions.score_a) < min(own) - 0.1
    assert min(own) <= result.per_class["a"]["auc"] <= max(own)
    assert result.intervals["auc"][0] < min(own)


def test_folds_of_one_class_measure_no_auc(make_images, tmp_path):
    store = fs.Store(tmp_path / "store")
    fs.extract(store, "pixels@8", images=make_images(tmp_path / "few", count=4), pattern=r"(?P<patient>[ab]/0-\d+)")
    run = fs.load_run(store, fs.evaluate(store, "pixels", "lda,nb", cv="by:patient").id)
    best = run.results[0]
    assert (best.auc, best.per_class["a"]["auc"], best.intervals.get("auc")) == (None, None, None)
    assert "AUC" not in run.table().columns
    page = fs.report(store, run, tmp_path / "report.html").files[0].read_text()
    assert "AUC is not measured" in page
    assert "Bayesian bootstrap" in page
    with pytest.raises(UsageError, match="--rank-by balanced_accuracy"):
        fs.evaluate(store, "pixels", cv="by:patient", rank_by="auc")

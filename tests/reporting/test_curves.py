import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from featurestore.learning import curves
from featurestore.learning.bootstrap import Resampling
from featurestore.learning.measures.detection import Cases, Detection
from featurestore.learning.tally import Tally


def drawn(count=400, seed=0, gap=1.2, copies=1):
    random = np.random.default_rng(seed)
    positive = random.random(count) < 0.3
    risks = 1 / (1 + np.exp(1 - gap * positive - random.normal(size=count)))
    positive, risks, groups = (each.repeat(copies) for each in (positive, risks, np.arange(count)))
    zeros = np.zeros(len(groups), int)
    tally = Tally(np.arange(len(groups)), positive * 1, groups, zeros, zeros, zeros[None], risks[None, :, None])
    return Detection(Cases(tally, positive * 1.0, Resampling(positive * 1, groups, 1, 0)), risks)


@pytest.mark.parametrize("digits", [1, 9])
def test_roc_and_precision_recall_are_scikit_learns(digits):
    found = drawn()
    positive, scores, one = found.cases.positive, found.probabilities.round(digits), found.cases.folds
    false, true = curves.roc(positive, scores, one)
    assert true[1:] == pytest.approx(np.interp(false[1:], *reference.roc_curve(positive, scores)[:2]))
    recall, precision = curves.precision_recall(positive, scores, one)
    assert set(precision.round(9)) <= set(reference.precision_recall_curve(positive, scores)[0].round(9))
    area = reference.average_precision_score(positive, scores)
    assert reference.auc(recall, precision) == pytest.approx(area, abs=0.002)


def test_the_band_holds_the_true_curve_about_as_often_as_it_says():
    bands, at = [curves.roc_band(drawn(150, seed)) for seed in range(60)], [20, 50, 100]
    truth = norm.cdf(1.2 + norm.ppf(bands[0].x[at]))
    assert 0.9 < np.mean([(each.low[at] <= truth) & (truth <= each.high[at]) for each in bands]) < 0.995


def test_copies_do_not_narrow_the_band_and_a_faultless_few_keep_one():
    alone, copied = (curves.roc_band(drawn(100, copies=copies)) for copies in (1, 5))
    assert copied.low == pytest.approx(alone.low, abs=0.01)
    faultless = curves.roc_band(drawn(30, gap=30))
    assert faultless.low[100] < 0.95
    assert faultless.high[100] == pytest.approx(1)


def test_the_calibration_curve_is_scikit_learns():
    found = drawn()
    bins = curves.reliability(found, np.linspace(0, 1, 11)[1:-1])
    observed, predicted = calibration_curve(found.cases.positive, found.probabilities, n_bins=10)
    assert (bins.observed, bins.predicted) == (pytest.approx(observed), pytest.approx(predicted))
    assert bins.counts.sum() == 400
    fullest = bins.counts.argmax()
    error = np.sqrt(observed * (1 - observed) / bins.counts)[fullest]
    assert (bins.high - bins.low)[fullest] == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_net_benefit_weighs_false_positives_by_the_odds_of_the_threshold():
    positive, risks = np.array([1, 1, 0, 0, 0], bool), np.array([0.9, 0.2, 0.5, 0.2, 0.1])
    assert curves.net_benefit(positive, risks, np.array([0, 0.2, 0.5, 0.95])) == pytest.approx([0.4, 0.3, 0, 0])

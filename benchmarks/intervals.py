"""How often the intervals hold a known truth, in seeded simulations and on real features."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

import featurestore as fs
from benchmarks import stores
from featurestore.estimators import KNN, LDA
from featurestore.evaluation.scoring import Scoring
from featurestore.learning import metrics
from featurestore.learning.partition import deal
from featurestore.learning.tally import Tally
from featurestore.tables import Table, as_text
from featurestore.tasks.classification import Classification

TRIALS = 400
FACTS = {"features": "x", "select": "", "clf": "made", "chosen": (), "columns": 1, "seconds": 0}


@dataclass(frozen=True)
class Clinic:
    """Patients of one class each, and classifiers of a known accuracy."""

    patients: tuple[int, ...]
    """By class."""
    images: int = 1
    """A patient's mean number."""
    unequal: bool = False
    clustering: float = 0
    """The correlation between the margins of one patient's images."""

    def __str__(self):
        many = len(self.patients) > 4
        patients = f"{len(self.patients)} x {self.patients[0]}" if many else " + ".join(map(str, self.patients))
        return f"{patients} of {'about ' * self.unequal}{self.images}, clustering {self.clustering}"

    def rows(self, random):
        """Labels and groups."""
        count = sum(self.patients)
        groups = np.arange(count).repeat(random.geometric(1 / self.images, count) if self.unequal else self.images)
        return np.arange(len(self.patients)).repeat(self.patients)[groups], groups

    def noise(self, groups, width, random):
        """Standard normal (n, width)."""
        shared, own = random.normal(size=(2, len(groups), width))
        return self.clustering**0.5 * shared[groups] + (1 - self.clustering) ** 0.5 * own

    def tally(self, accuracies, random):
        """One test set. An image is right if its margin is above 0, and else goes to any other class."""
        (labels, groups), k = self.rows(random), len(self.patients)
        margins = (self.noise(groups, len(accuracies), random) + ndtri(accuracies)).T
        predicted = np.where(margins > 0, labels, (labels + random.integers(1, k, margins.shape)) % k)
        others = -margins[..., None] if k == 2 else random.normal(size=(*margins.shape, k))
        scores, zeros = np.where(labels[:, None] == np.arange(k), margins[..., None], others), np.zeros_like(labels)
        return Tally(np.arange(len(labels)), labels, groups, zeros, zeros, predicted, scores)

    def truth(self, accuracy):
        """Every metric on endless patients."""
        shares, k = np.array(self.patients) / sum(self.patients), len(self.patients)
        counts = metrics.Counts(shares * accuracy, shares * accuracy + (1 - shares) * (1 - accuracy) / (k - 1), shares)
        auc = ndtr(ndtri(accuracy) * (2**0.5 if k == 2 else 0.5**0.5))
        return {name: measure(counts) for name, measure in metrics.FROM_COUNTS.items()} | {"auc": auc}


CLINICS = [
    Clinic((3, 3)),
    Clinic((3, 3), 10),
    Clinic((3, 3), 10, clustering=0.7),
    Clinic((3, 3), 10, unequal=True),
    Clinic((3, 3), 10, unequal=True, clustering=0.7),
    Clinic((5, 5), 10, unequal=True, clustering=1),
    Clinic((15, 15), 5, unequal=True, clustering=0.7),
    Clinic((100, 5)),
    Clinic((20, 20, 20, 5)),
]


def scoring_of(tally, metric, seed):
    return Scoring(Classification(tuple(map(str, range(tally.scores.shape[2])))), tally, metric, seed)


def scored(tally, metric="accuracy", seed=0, slices=None):
    """The order of the configurations, their results and the winner."""
    scoring = scoring_of(tally, metric, seed)
    results = scoring.results([FACTS] * len(tally.predicted), slices or {})
    return scoring.ranked(), results, scoring.winner(results[0])


def cross_validated(X, labels, groups, learners, seed, folds=5, repeats=1):
    parts = []
    for repeat in range(repeats):
        dealt = deal(labels, groups, [1.0] * folds, seed + repeat)
        for test in (dealt == fold for fold in range(folds)):
            scores = np.zeros((len(learners), test.sum(), labels.max() + 1))
            for own, learner in zip(scores, learners, strict=True):
                learner.fit(X[~test], labels[~test])
                own[:, learner.classes_] = learner.predict_proba(X[test])
            parts.append((np.flatnonzero(test), np.full(test.sum(), len(parts)), scores))
    rows, places, scores = (np.hstack(each) for each in zip(*parts, strict=True))
    return Tally(rows, labels[rows], groups[rows], places // folds, places, scores.argmax(axis=2), scores)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def cases(bench):
    def tabulate(title, settings, trial, trials=TRIALS):
        """A row for each setting, with the means in percent of what its trials give by name."""
        rows = []
        for name, setting in settings.items():
            found, random = defaultdict(list), np.random.default_rng(0)
            for seed in range(trials):
                for column, value in trial(*setting, random, seed).items():
                    found[column].append(value)
            rows.append((name, *(f"{100 * np.mean(values):.1f}" for values in found.values())))
        bench.fact(as_text(Table(f"{title}; {trials} trials a row, in percent", ("", *found), rows)))

    def covered(clinic, lowest, highest, random, seed):
        accuracy = random.uniform(lowest, highest)
        _, (result,), _ = scored(clinic.tally([accuracy], random), seed=seed)
        return {name: holds(result.intervals[name], truth) for name, truth in clinic.truth(accuracy).items()}

    def many_mistakes():
        clinics = [*CLINICS, Clinic((300, 300), 3, unequal=True, clustering=0.7)]
        tabulate("Coverage at accuracies of 60-90%", {str(each): (each, 0.6, 0.9) for each in clinics}, covered)

    def few_mistakes():
        errors = {each: 1 / (sum(each.patients) * each.images) for each in CLINICS}
        settings = {str(each): (each, 1 - 3 * error, 1 - error / 4) for each, error in errors.items()}
        tabulate("Coverage where 1/4 to 3 mistakes are expected", settings, covered)

    def small_classes():
        clinics = Clinic((1,) * 100), Clinic((2,) * 30), Clinic((5,) * 100)
        settings = {str(each): (each, 0.6, 0.99) for each in clinics}
        tabulate("Coverage with many small classes", settings, covered, TRIALS // 2)

    def parts():
        def trial(clinic, random, seed):
            accuracy = random.uniform(0.6, 0.99)
            images = clinic.tally([accuracy], random)
            # With an odd number of independent images, a patient's majority is right with a binomial chance.
            majority = accuracy**3 + 3 * accuracy**2 * (1 - accuracy) if clinic.clustering == 0 else accuracy
            _, (result,), _ = scored(images, seed=seed, slices={"half": images.take(images.groups % 2 == 0)})
            _, (by_group,), _ = scored(
                Classification(("0", "1")).by_unit(replace(images, units=images.groups)), seed=seed
            )
            _, (folded,), _ = scored(replace(images, folds=images.groups % 3), seed=seed)
            return {
                "AUC within three folds": holds(folded.intervals["auc"], clinic.truth(accuracy)["auc"]),
                "accuracy of a slice of half": holds(result.by["half"].accuracy_interval, accuracy),
                "accuracy by group": holds(by_group.accuracy_interval, majority),
            }

        clinics = [Clinic((half, half), 3, clustering=clustering) for half in (3, 6, 30) for clustering in (0, 1)]
        tabulate("Coverage", {str(each): (each,) for each in clinics}, trial)

    some = [CLINICS[0], *CLINICS[4:8]]

    def corrected_winner():
        def trial(clinic, spread, random, seed):
            accuracies = random.uniform(0.6, 0.98) - spread * random.random(20)
            tally, found = clinic.tally(accuracies, random), {}
            for metric in "accuracy", "balanced_accuracy", "auc":
                scoring = scoring_of(tally, metric, seed)
                expected, interval = scoring.corrected(range(20))
                truth = clinic.truth(accuracies[scoring.ranked()[0]])[metric]
                found |= {metric: holds(interval, truth), f"{metric} bias": expected - truth}
            return found

        settings = {f"{each}, within {spread:.0%}": (each, spread) for each in some for spread in (0, 0.2)}
        tabulate("Coverage of the best of 20", settings, trial, TRIALS // 2)

    def false_claims():
        def trial(clinic, count, random, seed):
            tally = clinic.tally([0.5] * count, random)
            return {name: scored(tally, name, seed)[2].beats_baseline for name in ("accuracy", "macro_f1", "auc")}

        settings = {
            f"{each}, best of {count}": (each, count) for each in [*some, Clinic((100, 100))] for count in (1, 20)
        }
        tabulate("Guessers said to beat the baseline", settings, trial, TRIALS // 2)

    def false_differences():
        def trial(clinic, random, seed):
            tally = clinic.tally([random.uniform(0.5, 0.95)] * 2, random)
            return {name: not scored(tally, name, seed)[1][1].tied_with_winner for name in ("accuracy", "mcc", "auc")}

        tabulate("Two equal configurations told apart", {str(each): (each,) for each in some}, trial)

    def few_groups():
        def trial(clinic, random, seed):
            labels, groups = clinic.rows(random)
            tally = cross_validated(clinic.noise(groups, 20, random), labels, groups, [LDA(), KNN()], seed)
            order, results, winner = scored(tally, "balanced_accuracy", seed)
            lda, knn = (results[order.index(place)] for place in (0, 1))
            return {
                "lda, balanced accuracy": lda.balanced_accuracy,
                "knn": knn.balanced_accuracy,
                "lda's interval holds chance": holds(lda.intervals["balanced_accuracy"], 1 / tally.scores.shape[-1]),
                "winner beats it": winner.beats_baseline,
            }

        # Groups that five folds cannot share equally, since that is when the training rows lack what is tested.
        sizes = [(each, each) for each in (3, 4, 6, 8, 12, 22)] + [(2,) * 3, (4,) * 3, (3, 30)]
        clinics = [Clinic(patients, 10, clustering=clustering) for clustering in (0, 0.7) for patients in sizes]
        tabulate(
            "Five folds of features that mean nothing", {str(each): (each,) for each in clinics}, trial, TRIALS // 2
        )

    def fresh_images():
        def trial(X, labels, groups, size, repeats, random, seed):
            ranks = random.permutation(groups.max() + 1)[groups]
            seen = ranks <= np.sort(ranks)[size - 1]
            fresh, learners = random.permutation(np.flatnonzero(~seen))[:1500], [LDA(), KNN()]
            tally = cross_validated(X[seen], labels[seen], groups[seen], learners, seed, repeats=repeats)
            order, results, winner = scored(tally, seed=seed)
            truths = [each.fit(X[seen], labels[seen]).score(X[fresh], labels[fresh]) for each in learners]
            lda, knn = (holds(results[order.index(place)].accuracy_interval, truths[place]) for place in (0, 1))
            return {"lda": lda, "knn": knn, "corrected": holds(winner.corrected_interval, truths[order[0]])}

        settings = {}
        for name, store in stores.three_kinds(bench).items():
            data = fs.export(store, stores.SMALL)
            owners = np.where(data.rows["group"] == "", data.rows["hash"], data.rows["group"])
            labels, groups = (np.unique(each, return_inverse=True)[1] for each in (data.rows["label"], owners))
            for size, repeats in (80, 1), (80, 3), (250, 1):
                settings[f"{name}, {size} images, {repeats} x 5 folds"] = data.X, labels, groups, size, repeats
        tabulate("Coverage of the refitted model's accuracy on fresh images", settings, trial, TRIALS // 2)

    simulated = many_mistakes, few_mistakes, small_classes, parts, corrected_winner, false_claims, false_differences
    return [*simulated, few_groups, fresh_images]

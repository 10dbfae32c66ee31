"""What each configuration of a trial predicts in each fold, with its scores as probabilities.

Probabilities are learnt from the predictions that other folds made for this fold's training rows. A single split has no
other folds, so it is rehearsed on folds of its own training rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Indices, Mask
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.folds import Fold, Role, inner_folds
from featurestore.cohorts.models import ALL
from featurestore.evaluation.fold_work import Cut, Outcome
from featurestore.evaluation.sweep import Sweep
from featurestore.evaluation.trained_folds import rehearsed_folds
from featurestore.evaluation.trial import Trial
from featurestore.learning.calibration import Calibration
from featurestore.learning.targets import Prediction
from featurestore.specs import stored_views
from featurestore.storage.store import Store

Outcomes: TypeAlias = list[list[Outcome] | str]
"""For each configuration, its outcome in every fold, or the reason why it failed in one."""

_ENOUGH_ROWS = 1000
"""A rehearsal needs no more folds once it has predicted so many rows."""
_MOST_FOLDS = 20


def outcomes_of(store: Store, trial: Trial, scheduler: str | None = None) -> Outcomes:
    if len(trial.folds) > 1:
        return _calibrated_by_each_other(trial, _sweep(store, trial, scheduler))
    if trial.plans and trial.networks == [ALL] and (known := rehearsed_folds(trial.cohort, trial.plans)):
        # This network has seen the training rows, so settings and voters are chosen with the folds' networks.
        rehearsal = _rehearsal(trial, *known, list(map(str, range(len(known[1])))))
        rehearsed = _sweep(store, rehearsal, scheduler)
        outcomes = _sweep(store, _settled(trial, rehearsed), scheduler)
        outcomes = list(map(_as_rehearsed, outcomes, rehearsed))
    else:
        outcomes = _sweep(store, trial, scheduler)
        folds = inner_folds(trial.cohort, trial.folds[0]) if trial.can_calibrate else []
        rehearsal = _rehearsal(_settled(trial, outcomes), trial.cohort, folds, trial.networks * len(folds))
        rehearsed = _sweep(store, rehearsal, scheduler)
    truths = [rehearsal.cohort.labels[fold.test] for fold in rehearsal.folds]
    return [
        own if isinstance(own, str) else [_calibrated(own[0], [] if isinstance(other, str) else other, truths)]
        for own, other in zip(outcomes, rehearsed, strict=True)
    ]


def _sweep(store: Store, trial: Trial, scheduler: str | None) -> Outcomes:
    if not trial.folds:
        return [[] for _ in trial.configurations]
    specs = store.features.specs() if trial.plans else []
    sources = [
        {group: each.of_network(name, specs) for group, each in trial.sources.items()} for name in trial.networks
    ]
    cuts = [Cut.of(trial.cohort, fold, trial.request) for fold in trial.folds]
    views = stored_views(trial.request.views)
    return Sweep(store, trial.cohort.parts, views, cuts, sources, trial.configurations).run(scheduler)


def _rehearsal(trial: Trial, cohort: Cohort, folds: Sequence[Fold], networks: Sequence[str]) -> Trial:
    """The trial on as many of these folds as it takes."""
    usable = [place for place, fold in enumerate(folds) if len(fold.test) and len(set(cohort.labels[fold.train])) > 1]
    usable = usable[: 1 + np.searchsorted(np.cumsum([len(folds[place].test) for place in usable]), _ENOUGH_ROWS)]
    return replace(trial, cohort=cohort, folds=[folds[i] for i in usable], networks=[networks[i] for i in usable])


def _favourite(outcomes: Sequence[Outcome]) -> Outcome:
    """The first fold that chose as most of them did."""
    choices = [each.settled for each in outcomes]
    return outcomes[max(range(len(choices)), key=lambda place: choices.count(choices[place]))]


def _settled(trial: Trial, outcomes: Outcomes) -> Trial:
    """The trial with nothing left to choose: each classifier has the settings and voters that its outcomes favour."""
    configurations = [
        replace(each, classifier=replace(each.classifier, classifier=_favourite(own).settled))
        if own and not isinstance(own, str)
        else each
        for each, own in zip(trial.configurations, outcomes, strict=True)
    ]
    return replace(trial, configurations=configurations)


def _as_rehearsed(own: list[Outcome] | str, rehearsed: list[Outcome] | str) -> list[Outcome] | str:
    """The outcome, crediting the choice that its rehearsal made."""
    if isinstance(rehearsed, str):
        return rehearsed
    return [own[0]._replace(chosen=_favourite(rehearsed).chosen)] if rehearsed and not isinstance(own, str) else own


def _calibrated_by_each_other(trial: Trial, outcomes: Outcomes) -> Outcomes:
    tests, calibrated = [fold.test for fold in trial.folds], [each[:] for each in outcomes]
    for place, fold in enumerate(trial.folds):
        others = [(place + step) % len(tests) for step in range(1, min(len(tests), _MOST_FOLDS))]
        trained_on = [np.isin(fold.roles[tests[other]], (Role.TRAIN, Role.VALIDATION)) for other in others]
        truths = [trial.cohort.labels[tests[other][rows]] for other, rows in zip(others, trained_on, strict=True)]
        for raw, own in zip(outcomes, calibrated, strict=True):
            if not (isinstance(raw, str) or isinstance(own, str)):
                own[place] = _calibrated(raw[place], list(map(_part, (raw[i] for i in others), trained_on)), truths)
    return calibrated


def _part(outcome: Outcome, rows: Mask) -> Outcome:
    return outcome._replace(predicted=outcome.predicted[rows], scores=outcome.scores[rows])


def _calibrated(outcome: Outcome, others: Sequence[Outcome], truths: Sequence[Indices]) -> Outcome:
    """With probabilities as its scores. Other settings score on other scales, so folds that chose alike count."""
    alike = [place for place, other in enumerate(others) if other.settled == outcome.settled] or range(len(others))
    calibration = Calibration()
    if alike:
        rows = [(others[place].predicted, others[place].scores, truths[place]) for place in alike]
        labels, scores, truth = map(np.concatenate, zip(*rows, strict=True))
        calibration = Calibration.fit(Prediction(labels, scores), truth)
    return outcome._replace(scores=calibration(Prediction(outcome.predicted, outcome.scores)))

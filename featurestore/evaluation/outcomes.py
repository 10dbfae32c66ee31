"""What each configuration of a trial predicts in each fold, as probabilities or numbers.

Scores become those by what is learnt from predictions for the fold's training rows. The other folds have made such
predictions, which serve to calibrate. Their models saw this fold's test rows, so whatever could change a ranking or a
call is learnt from a rehearsal instead, on folds of the training rows. So is all of it for a single split.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from featurestore.arrays import Indices, Mask
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.folds import Fold
from featurestore.errors import DataError
from featurestore.evaluation.answers import Answers
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Cut, Outcome
from featurestore.evaluation.sweep import Sweep
from featurestore.evaluation.trial import Trial
from featurestore.learning.partition import inner_tests
from featurestore.learning.pooling import members
from featurestore.learning.targets import Prediction, highest
from featurestore.specs import stored_views
from featurestore.storage.store import Store
from featurestore.tasks.covariates import Blend
from featurestore.tasks.diagnosis import Demand
from featurestore.tasks.predictor import Finish, one_fold

Outcomes: TypeAlias = list[list[Outcome] | str]
"""For each configuration, its outcome in every fold, or the reason why it failed in one."""
_Sweeping: TypeAlias = Callable[[Trial], Outcomes]

_ROWS_TO_CALIBRATE, _ROWS_TO_DECIDE = 1000, 20_000
"""A rehearsal needs no more folds once it has predicted so many rows."""
_MOST_FOLDS = 20


class _Lesson(NamedTuple):
    """Predictions for one fold's training rows, by models that had not seen them. They come in lots."""

    cohort: Cohort
    rows: list[Indices]
    outcomes: Outcomes
    picks: list[Mask] | None = None
    """Which of each lot's predictions are for those rows, if not all."""

    def prediction(self, outcome: Outcome, lot: int) -> Prediction:
        if self.picks is None or self.picks[lot].all():
            return outcome.prediction
        return outcome.prediction.take(self.picks[lot])


def outcomes_of(store: Store, trial: Trial, scheduler: str | None = None, answers: Answers | None = None) -> Outcomes:
    """Without their predictions, which go to `answers` fold by fold."""
    finished: Outcomes = [[] for _ in trial.configurations]
    sweep = partial(_sweep, store, scheduler, trial.score_bytes)
    for batch in trial.batches:
        for place, number, outcome in _finishing(sweep, trial.of_folds(batch), finished):
            if answers:
                threshold = outcome.finish.threshold if outcome.finish else None
                answers.add(number, batch[place], outcome.prediction, threshold)
    return finished


def _finishing(sweep: _Sweeping, trial: Trial, finished: Outcomes) -> Iterator[tuple[int, int, Outcome]]:
    """The places of a fold and of a configuration with its outcome, of which `finished` gets all but the prediction."""
    plain = {str(each.of_images): each.of_images for each in trial.configurations if each.groups}
    places = {name: place for place, name in enumerate(plain)}
    steps = _steps(sweep, replace(trial, configurations=list(plain.values())))
    for at, (fold, (raw, lesson)) in enumerate(zip(trial.folds, steps, strict=True)):
        for number, (configuration, own) in enumerate(zip(trial.configurations, finished, strict=True)):
            if isinstance(own, str):
                continue
            try:
                if configuration.groups:
                    place = places[str(configuration.of_images)]
                    outcome = _finished(trial, fold, configuration, _sound(raw[place])[0], lesson, place)
                else:
                    outcome = _of_covariates(trial, fold, configuration)
            except DataError as error:
                finished[number] = str(error)
            else:
                own.append(outcome._replace(prediction=outcome.prediction.take(np.arange(0))))
                yield at, number, outcome


def _steps(sweep: _Sweeping, trial: Trial) -> Iterator[tuple[Outcomes, _Lesson]]:
    """For each fold, its own raw outcomes and its lesson."""
    enough = _ROWS_TO_DECIDE if trial.decides else _ROWS_TO_CALIBRATE
    if trial.network_knows_training_rows:
        # So settings and voters are chosen with the folds' networks.
        rehearsal = trial.rehearsal(0, enough)
        rehearsed = sweep(rehearsal)
        raw = list(map(_as_rehearsed, sweep(_settled(trial, rehearsed)), rehearsed))
        yield raw, _Lesson(rehearsal.cohort, [fold.test for fold in rehearsal.folds], rehearsed)
        return
    every = sweep(trial)
    for place in range(len(trial.folds)):
        raw = [own if isinstance(own, str) else own[place : place + 1] for own in every]
        if len(trial.folds) > 1 and not trial.decides:
            yield raw, _of_other_folds(trial, every, place)
        else:
            rehearsal = _settled(trial.rehearsal(place, enough), raw)
            tests = [fold.test for fold in rehearsal.folds]
            yield raw, _Lesson(rehearsal.cohort, tests, sweep(rehearsal))


def _sweep(store: Store, scheduler: str | None, score_bytes: int, trial: Trial) -> Outcomes:
    if not (trial.folds and trial.configurations):
        return [[] for _ in trial.configurations]
    specs = store.features.specs() if trial.plans else []
    sources = [
        {group: each.of_network(name, specs) for group, each in trial.sources.items()} for name in trial.networks
    ]
    cuts = [Cut.of(trial.cohort, fold, trial.request) for fold in trial.folds]
    views = stored_views(trial.request.views)
    return Sweep(store, trial.cohort.parts, views, cuts, sources, trial.configurations, score_bytes).run(scheduler)


def _of_other_folds(trial: Trial, every: Outcomes, place: int) -> _Lesson:
    folds, trains = trial.folds, trial.folds[place].trains
    others = [(place + step) % len(folds) for step in range(1, min(len(folds), _MOST_FOLDS))]
    tests = [folds[other].test for other in others]
    picks = [trains[test] for test in tests]
    lots: Outcomes = [own if isinstance(own, str) else [own[other] for other in others] for own in every]
    return _Lesson(trial.cohort, [test[own] for test, own in zip(tests, picks, strict=True)], lots, picks)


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


def _sound(outcomes: list[Outcome] | str) -> list[Outcome]:
    if isinstance(outcomes, str):
        raise DataError(outcomes)
    return outcomes


def _finished(
    trial: Trial, fold: Fold, configuration: Configuration, outcome: Outcome, lesson: _Lesson, place: int
) -> Outcome:
    """With answers as its scores. Other settings score on other scales, so the lots that chose alike count."""
    lots = lesson.outcomes[place]
    lots = [] if isinstance(lots, str) and not trial.decides else _sound(lots)
    alike = [lot for lot, other in enumerate(lots) if other.settled == outcome.settled] or range(len(lots))
    rows = np.concatenate([fold.train[:0], *(lesson.rows[lot] for lot in alike)])
    held_out = [outcome.prediction.take(rows[:0]), *(lesson.prediction(lots[lot], lot) for lot in alike)]
    raw = Prediction(*map(np.concatenate, zip(*held_out, strict=True)))
    finish = _finish(trial, configuration, lesson.cohort, rows, raw)
    answered = finish(outcome.prediction, trial.cohort.covariate_values[fold.test])
    return outcome._replace(prediction=answered, finish=finish)


def _of_covariates(trial: Trial, fold: Fold, configuration: Configuration) -> Outcome:
    cohort = trial.cohort
    nothing = highest(np.zeros((len(cohort), len(cohort.task.names))))
    finish = _finish(trial, configuration, cohort, fold.train, nothing.take(fold.train))
    answered, kept = finish(nothing.take(fold.test), cohort.covariate_values[fold.test]), np.empty((0, 2), int)
    return Outcome(answered, 0.0, len(cohort.covariates), kept, (), configuration.classifier.classifier, None, finish)


def _finish(trial: Trial, configuration: Configuration, cohort: Cohort, rows: Indices, raw: Prediction) -> Finish:
    """From the raw predictions for some training rows."""
    task, request = cohort.task, trial.request
    if trial.decides and not len(rows):
        raise DataError("There are too few training rows to set some aside for --at or --covariates.")
    if request.pool and cohort.units is not None:
        firsts = members(cohort.units[rows])[0]
        rows, raw = rows[firsts], raw.take(firsts)
    truth, values = cohort.truth[rows], cohort.covariate_values[rows]
    for_risks = bool(request.positive or cohort.covariates)
    finish = Finish(task.calibrator(raw, truth, for_risks) if configuration.groups else None)
    answers = finish.calibrator(raw) if finish.calibrator and configuration.covariates else None

    def blend(own: Mask) -> Blend:
        return Blend.fit(task, cohort.covariates, values[own], None if answers is None else answers[own], truth[own])

    if configuration.covariates:
        finish = replace(finish, blend=blend(np.ones(len(rows), bool)))
    if not (request.at and request.positive):
        return finish
    answered = finish(raw, values)
    if finish.blend:  # it has seen these rows, so blends that have not answer for them
        strata = task.strata(truth)
        for test in inner_tests(strata, cohort.groups[rows], np.zeros(len(rows), bool)):
            if len(set(strata[~test])) > 1:
                answered.scores[test] = replace(finish, blend=blend(~test))(raw.take(test), values[test]).scores
    units, place = None if cohort.units is None else cohort.units[rows], task.names.index(request.positive)
    scored = task.by_unit(one_fold(answered, truth, units), request.positive)
    ticks = task.ticks_for(request.positive, scored.truth)
    return replace(finish, threshold=Demand.parse(request.at).threshold(ticks, scored.scores[0, :, place]))

"""`evaluate`: from a request to a saved run."""

import platform
import secrets
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from featurestore import __version__
from featurestore.arrays import Array, Texts
from featurestore.auditing.shortcuts import probe
from featurestore.cohorts.copies.known import lack_images
from featurestore.cohorts.units import GROUP, IMAGE, patients_or_copies
from featurestore.errors import DataError
from featurestore.evaluation.answers import Answers
from featurestore.evaluation.cautions import approximation_notes, doubts_of, notes_on
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Outcome
from featurestore.evaluation.outcomes import outcomes_of
from featurestore.evaluation.results import Failure, Findings, Gain, Winner
from featurestore.evaluation.run import Run
from featurestore.evaluation.scoring import REVISION, Scoring
from featurestore.evaluation.trial import Trial, resolve
from featurestore.evaluation.verdict import judge, tried_before
from featurestore.feedback import note
from featurestore.learning.pooling import count_kinds
from featurestore.learning.registry import recipes_of
from featurestore.learning.targets import Classes
from featurestore.requests import EvaluateRequest
from featurestore.storage.store import Store
from featurestore.tasks.scores import Result

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask")


def evaluate(store: Store, request: EvaluateRequest) -> Run:
    """Score every configuration and save the run. One that fails is listed in `findings.failures`."""
    run = _evaluated(store, request)  # the trial's memory is free by the time that the run is packed
    if run.winner:
        run.save(store)
    for text in approximation_notes({each.name: each.approximation for each in run.results}):
        note(text)
    for failure in run.findings.failures:
        note(f"{failure.configuration} failed: {failure.reason}")
    return run


def _evaluated(store: Store, request: EvaluateRequest) -> Run:
    start, trial = time.perf_counter(), resolve(store, request)
    for text in (notes := notes_on(trial) + trial.outdated(store)):
        note(text)
    trial, development = _developed(store, trial, request.scheduler)
    run = _swept(store, trial, request.scheduler, notes, start)
    if development:
        failures = development.findings.failures + run.findings.failures
        run = replace(run, findings=replace(run.findings, development=development.results, failures=failures))
    return replace(run, findings=_judged(store, trial, run, run.winner)) if run.winner else run


def _developed(store: Store, trial: Trial, scheduler: str | None) -> tuple[Trial, Run | None]:
    """An external test is looked at once, so folds of its training rows pick the one configuration that it gets."""
    tried = {str(each): each.of_images for each in trial.configurations if each.groups}
    if not trial.request.test_dataset or len(set(map(str, tried.values()))) == 1:
        return trial, None
    rehearsal = replace(trial.rehearsal(0), request=replace(trial.request, at=None, by=None))
    if not rehearsal.folds:
        raise DataError("There are too few training rows to pick a configuration on. Name one.")
    run = _swept(store, rehearsal, scheduler, [], 0)
    best = next((str(tried[each.name]) for each in run.results if each.name in tried), None)
    kept = [each for each in trial.configurations if best and (not each.groups or str(each.of_images) == best)]
    return replace(trial, configurations=kept), run


def _swept(store: Store, trial: Trial, scheduler: str | None, notes: list[str], start: float) -> Run:
    request, cohort, answers, failures = trial.request, trial.cohort, Answers(trial), []
    outcomes = outcomes_of(store, trial, scheduler, answers)
    done: list[tuple[Configuration, list[Outcome]]] = []
    for configuration, own in zip(trial.configurations, outcomes, strict=True):
        if isinstance(own, str):
            failures.append(Failure(str(configuration), own))
        else:
            done.append((configuration, own))
    answers.keep([place for place, own in enumerate(outcomes) if not isinstance(own, str)])
    results, winner, gain = list[Result](), None, None
    if done:
        order, results, winner, gain = _scored(trial, answers, done)
        answers.keep(order)
        answers.arrays["kept"] = _kept([done[place] for place in order])
    now = datetime.now(UTC)
    findings = Findings(
        run=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        results=results,
        winner=winner,
        failures=failures,
        classes=cohort.task.names,
        images=len(cohort),
        left_out=trial.left_out,
        grouping=cohort.grouping,
        notes=notes + approximation_notes({each.name: each.approximation for each in results}),
        request=request,
        groups={trial.names[group]: source.name for group, source in trial.sources.items()},
        versions=_versions(),
        created=now.isoformat(timespec="seconds"),
        seconds=time.perf_counter() - start,
        scoring=REVISION,
        gain=gain,
        flows=cohort.flows,
        patients=all(cohort.rows["group"]),
        calibrated=trial.can_calibrate,
        recipes=recipes_of(each.classifier for each in trial.configurations),
    )
    return Run(findings, _texts(trial) | answers.arrays)


def _scored(
    trial: Trial, answers: Answers, done: list[tuple[Configuration, list[Outcome]]]
) -> tuple[list[int], list[Result], Winner, Gain | None]:
    """The places of the configurations from best to worst, and what was found."""
    request = trial.request
    scoring = Scoring(trial.cohort.task, answers.scored(), str(request.rank_by), request.seed or 0, request.positive)
    order, results = scoring.ranked(), scoring.results([_facts(*each) for each in done], answers.slices())
    return order, results, scoring.winner(results[0]), _gain(scoring, [each for each, _ in done])


def _gain(scoring: Scoring, done: list[Configuration]) -> Gain | None:
    places = {str(each): place for place, each in enumerate(done)}
    joined = [place for place, each in enumerate(done) if each.groups and each.covariates]
    if not joined or done[0].groups:
        return None
    best = scoring.ranked(joined)[0]
    return scoring.gain(str(done[best]), best, joined, 0, places[str(done[best].of_images)])


def _judged(store: Store, trial: Trial, run: Run, winner: Winner) -> Findings:
    """The findings with their verdict. An external test is probed for shortcuts without its training rows."""
    cohort = trial.cohort
    rows = trial.folds[0].test if trial.request.test_dataset else np.arange(len(cohort))
    probed = winner.beats_baseline and trial.request.groups and not lack_images(*cohort.parts)
    task, positive = cohort.task, trial.request.positive
    target, metric = task.kind(cohort.truth[rows]), "auc" if winner.metric == "auc" else task.probe_metric
    if positive and metric == "auc":
        ticks = task.ticks_for(positive, cohort.truth[rows])
        rows, target = rows[ticks >= 0], Classes(ticks[ticks >= 0].astype(int))
    findings = replace(
        run.findings,
        trained=int(np.any([fold.trains for fold in trial.folds], axis=0).sum()),
        scored=count_kinds(run.scored.rows),
        shortcuts=probe(store, cohort.rows, cohort.groups, rows, target, metric) if probed else [],
        tried_before=tried_before(store, run.findings),
    )
    return replace(findings, verdict=judge(findings, winner, doubts_of(trial)))


def _texts(trial: Trial) -> dict[str, Array]:
    cohort, score_by = trial.cohort, trial.request.score_by
    texts = {name: cohort.rows[name] for name in ("hash", "path")}
    texts["patient"] = patients_or_copies(cohort.parts, cohort.groups)
    texts |= {} if score_by in (IMAGE, GROUP) else {"unit_name": cohort.rows[score_by]}
    return {name: _encoded(own) for name, own in texts.items()}


def _encoded(texts: Texts) -> Array:
    """A part at a time, since a million Python objects take several times the memory of their bytes."""
    parts = np.array_split(texts, len(texts) // 10_000 + 1)
    return np.concatenate([np.array(list(map(str.encode, part))) for part in parts])


def _facts(configuration: Configuration, outcomes: list[Outcome]) -> dict[str, Any]:
    choices = configuration.classifier.choices
    return {
        "features": configuration.features,
        "select": configuration.select,
        "clf": configuration.classifier.name,
        "chosen": tuple(tuple(choices[place] for place in each.chosen) for each in outcomes) if choices else (),
        "columns": float(np.mean([each.columns for each in outcomes])),
        "seconds": sum(each.seconds for each in outcomes),
        "approximation": max(each.approximation for each in outcomes),
    }


def _kept(ranked: list[tuple[Configuration, list[Outcome]]]) -> Array:
    """(k, 4): rank, fold, feature group and column. Of the configurations that share a selection, the best has it."""
    best: dict[tuple[str, str], int] = {}
    for place, (configuration, _) in enumerate(ranked):
        best.setdefault((configuration.features, configuration.select), place)
    blocks = [
        np.column_stack([np.tile((place, fold), (len(outcome.kept), 1)), outcome.kept])
        for place in best.values()
        for fold, outcome in enumerate(ranked[place][1])
    ]
    return np.vstack(blocks, dtype=np.int32)


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), "featurestore": __version__} | {
        name: version(name) for name in _LIBRARIES
    }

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
from featurestore.arrays import Array
from featurestore.auditing.shortcuts import probe
from featurestore.cohorts.cohort import columns_in
from featurestore.cohorts.copies.known import lack_images
from featurestore.cohorts.units import GROUP, IMAGE, patients_or_copies
from featurestore.datasets.numbers import without_edges
from featurestore.errors import DataError
from featurestore.evaluation.cautions import doubts_of, notes_on
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Outcome
from featurestore.evaluation.outcomes import Outcomes, outcomes_of
from featurestore.evaluation.results import Failure, Findings, Gain, Winner
from featurestore.evaluation.run import Run, tally_of
from featurestore.evaluation.scoring import REVISION, Scoring, subgroups
from featurestore.evaluation.trial import Trial, resolve
from featurestore.evaluation.verdict import judge, tried_before
from featurestore.feedback import note
from featurestore.learning.registry import recipes_of
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Classes
from featurestore.requests import EvaluateRequest
from featurestore.storage.store import Store
from featurestore.tasks.scores import Result

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask")


def evaluate(store: Store, request: EvaluateRequest) -> Run:
    """Score every configuration and save the run. One that fails is listed in `findings.failures`."""
    start, trial = time.perf_counter(), resolve(store, request)
    for text in (notes := notes_on(trial) + trial.outdated(store)):
        note(text)
    trial, development = _developed(store, trial, request.scheduler)
    run = _assemble(trial, outcomes_of(store, trial, request.scheduler), notes, start)
    if development:
        failures = development.findings.failures + run.findings.failures
        run = replace(run, findings=replace(run.findings, development=development.results, failures=failures))
    if run.winner:
        run = replace(run, findings=_judged(store, trial, run, run.winner))
        run.save(store)
    for failure in run.findings.failures:
        note(f"{failure.configuration} failed: {failure.reason}")
    return run


def _developed(store: Store, trial: Trial, scheduler: str | None) -> tuple[Trial, Run | None]:
    """An external test is looked at once, so folds of its training rows pick the one configuration that it gets."""
    tried = {str(each): each.of_images for each in trial.configurations if each.groups}
    if not trial.request.test_dataset or len(set(map(str, tried.values()))) == 1:
        return trial, None
    rehearsal = replace(trial.rehearsal(0), request=replace(trial.request, at=None, by=None))
    if not rehearsal.folds:
        raise DataError("There are too few training rows to pick a configuration on. Name one.")
    run = _assemble(rehearsal, outcomes_of(store, rehearsal, scheduler), [], 0)
    best = next((str(tried[each.name]) for each in run.results if each.name in tried), None)
    kept = [each for each in trial.configurations if best and (not each.groups or str(each.of_images) == best)]
    return replace(trial, configurations=kept), run


def _assemble(trial: Trial, outcomes: Outcomes, notes: list[str], start: float) -> Run:
    request, cohort, failures = trial.request, trial.cohort, []
    done: list[tuple[Configuration, list[Outcome]]] = []
    for configuration, own in zip(trial.configurations, outcomes, strict=True):
        if isinstance(own, str):
            failures.append(Failure(str(configuration), own))
        else:
            done.append((configuration, own))
    arrays, results, winner, gain = _arrays(trial, [own for _, own in done]), list[Result](), None, None
    if done:
        images, task = tally_of(arrays), cohort.task
        scored = task.by_unit(images, request.positive)
        scoring = Scoring(task, scored, str(request.rank_by), request.seed or 0, request.positive)
        order, results = scoring.ranked(), scoring.results([_facts(*each) for each in done], _slices(trial, images))
        winner, gain = scoring.winner(results[0]), _gain(scoring, [each for each, _ in done])
        arrays |= {name: arrays[name][order] for name in arrays.keys() & {"predicted", "scores", "threshold"}}
        arrays["kept"] = _kept([done[place] for place in order])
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
        notes=notes,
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
    return Run(findings, arrays)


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
    rows = np.unique(run.tally.rows) if trial.request.test_dataset else np.arange(len(cohort))
    probed = winner.beats_baseline and trial.request.groups and not lack_images(*cohort.parts)
    task, positive = cohort.task, trial.request.positive
    target, metric = task.kind(cohort.truth[rows]), "auc" if winner.metric == "auc" else task.probe_metric
    if positive and metric == "auc":
        ticks = task.ticks_for(positive, cohort.truth[rows])
        rows, target = rows[ticks >= 0], Classes(ticks[ticks >= 0].astype(int))
    findings = replace(
        run.findings,
        trained=len(np.unique(np.concatenate([fold.train for fold in trial.folds]))),
        scored=len(np.unique(run.scored.rows)),
        shortcuts=probe(store, cohort.rows.take(rows), cohort.groups[rows], target, metric) if probed else [],
        tried_before=tried_before(store, run.findings),
    )
    return replace(findings, verdict=judge(findings, winner, doubts_of(trial)))


def _slices(trial: Trial, images: Tally) -> dict[str, Tally]:
    """The predictions for each value of `--by`, called `COLUMN=VALUE` if there are several columns.

    A patient with several values is scored under each, on those images.
    """
    cohort, slices = trial.cohort, dict[str, Tally]()
    for column in (columns := columns_in(trial.request.by, cohort.rows)):
        prefix = f"{without_edges(column)}=" if len(columns) > 1 else ""
        slices |= {
            prefix + (kind or "(none)" * bool(prefix)): part
            for kind, part in subgroups(cohort.task, images, cohort.rows, column, trial.request.positive).items()
        }
    return slices


def _arrays(trial: Trial, outcomes: list[list[Outcome]]) -> dict[str, Array]:
    """docs/store-format.md describes them."""
    cohort, folds, request = trial.cohort, trial.folds, trial.request
    shape = len(outcomes), sum(len(fold.test) for fold in folds), len(cohort.task.names)
    predicted = np.array([np.hstack([each.prediction.labels for each in own]) for own in outcomes], np.int32)
    scores = np.array([np.vstack([each.prediction.scores for each in own]) for own in outcomes])
    texts = {name: cohort.rows[name] for name in ("hash", "path")}
    texts["patient"] = patients_or_copies(cohort.parts, cohort.groups)
    texts |= {} if request.score_by in (IMAGE, GROUP) else {"unit_name": cohort.rows[request.score_by]}
    guesses = [cohort.guess(fold.train) for fold in folds]
    arrays = {name: np.array([text.encode() for text in own]) for name, own in texts.items()} | {
        "label": cohort.labels,
        "truth": None if cohort.classes else cohort.truth,
        "group": cohort.groups,
        "unit": cohort.units,
        "role": np.array([fold.roles for fold in folds]),
        "repeat": np.array([fold.repeat for fold in folds]),
        "fold": np.array([fold.number for fold in folds]),
        "guess": None if None in guesses else np.array(guesses),
        "predicted": predicted.reshape(shape[:2]),
        "scores": scores.reshape(shape),
    }
    if request.at:
        arrays["threshold"] = np.array([[each.finish and each.finish.threshold for each in own] for own in outcomes])
    return {name: values for name, values in arrays.items() if values is not None}


def _facts(configuration: Configuration, outcomes: list[Outcome]) -> dict[str, Any]:
    choices = configuration.classifier.choices
    return {
        "features": configuration.features,
        "select": configuration.select,
        "clf": configuration.classifier.name,
        "chosen": tuple(tuple(choices[place] for place in each.chosen) for each in outcomes) if choices else (),
        "columns": float(np.mean([each.columns for each in outcomes])),
        "seconds": sum(each.seconds for each in outcomes),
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

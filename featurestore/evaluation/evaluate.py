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
from featurestore.cohorts.copies.known import lack_images
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Outcome
from featurestore.evaluation.outcomes import Outcomes, outcomes_of
from featurestore.evaluation.results import Failure, Findings, Result, Winner
from featurestore.evaluation.run import Run, tally_of
from featurestore.evaluation.scoring import REVISION, Tally, score
from featurestore.evaluation.trial import Trial, resolve
from featurestore.evaluation.verdict import judge, tried_before
from featurestore.feedback import note
from featurestore.requests import EvaluateRequest, listed
from featurestore.storage.store import Store

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "dask")


def evaluate(store: Store, request: EvaluateRequest) -> Run:
    """Score every configuration and save the run. One that fails is listed in `findings.failures`."""
    start, trial = time.perf_counter(), resolve(store, request)
    for text in (notes := trial.notes() + trial.outdated(store)):
        note(text)
    outcomes = outcomes_of(store, trial, request.scheduler)
    run = _assemble(trial, outcomes, notes, start)
    if run.winner:
        run = replace(run, findings=_judged(store, trial, run, run.winner))
        run.save(store)
    for failure in run.findings.failures:
        note(f"{failure.configuration} failed: {failure.reason}")
    return run


def _assemble(trial: Trial, outcomes: Outcomes, notes: list[str], start: float) -> Run:
    request, cohort, failures = trial.request, trial.cohort, []
    done: list[tuple[Configuration, list[Outcome]]] = []
    for configuration, own in zip(trial.configurations, outcomes, strict=True):
        if isinstance(own, str):
            failures.append(Failure(str(configuration), own))
        else:
            done.append((configuration, own))
    arrays, results, winner = _arrays(trial, [own for _, own in done]), list[Result](), None
    if done:
        images, facts = tally_of(arrays), [_facts(*each) for each in done]
        tally, slices = images.counted_by(request.score_by), _slices(trial, images)
        order, results, winner = score(tally, facts, cohort.classes, request.rank_by, slices, request.seed or 0)
        arrays |= {name: arrays[name][order] for name in ("predicted", "scores")}
        arrays["kept"] = _kept([done[place] for place in order])
    now = datetime.now(UTC)
    findings = Findings(
        run=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        results=results,
        winner=winner,
        failures=failures,
        classes=cohort.classes,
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
    )
    return Run(findings, arrays)


def _judged(store: Store, trial: Trial, run: Run, winner: Winner) -> Findings:
    """The findings with their verdict. An external test is probed for shortcuts without its training rows."""
    cohort = trial.cohort
    rows = np.unique(run.tally.rows) if trial.request.test_dataset else np.arange(len(cohort))
    probed = winner.beats_baseline and trial.request.groups and not lack_images(*cohort.parts)
    findings = replace(
        run.findings,
        trained=len(np.unique(np.concatenate([fold.train for fold in trial.folds]))),
        scored=len(np.unique(run.scored.rows)),
        shortcuts=probe(store, cohort.rows.take(rows), cohort.groups[rows]) if probed else [],
        tried_before=tried_before(store, run.findings),
    )
    return replace(findings, verdict=judge(findings, winner, trial.doubts()))


def _slices(trial: Trial, images: Tally) -> dict[str, Tally]:
    """The predictions for each value of `--by`, called `COLUMN=VALUE` if there are several columns.

    A patient with several values is scored under each, on those images.
    """
    slices, columns = {}, list(dict.fromkeys(listed(trial.request.by or ())))
    for column in columns:
        values, prefix = trial.cohort.rows[column][images.rows], f"{column}=" if len(columns) > 1 else ""
        for value in sorted(set(values)):
            slices[prefix + value] = images.take(values == value).counted_by(trial.request.score_by)
    return slices


def _arrays(trial: Trial, outcomes: list[list[Outcome]]) -> dict[str, Array]:
    cohort, folds = trial.cohort, trial.folds
    shape = len(outcomes), sum(len(fold.test) for fold in folds), len(cohort.classes)
    predicted = np.array([np.hstack([each.predicted for each in own]) for own in outcomes], np.int32)
    scores = np.array([np.vstack([each.scores for each in own]) for own in outcomes])
    return {name: np.array([text.encode() for text in cohort.rows[name]]) for name in ("hash", "path")} | {
        "label": cohort.labels,
        "group": cohort.groups,
        "role": np.array([fold.roles for fold in folds]),
        "repeat": np.array([fold.repeat for fold in folds]),
        "fold": np.array([fold.number for fold in folds]),
        "predicted": predicted.reshape(shape[:2]),
        "scores": scores.reshape(shape),
    }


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

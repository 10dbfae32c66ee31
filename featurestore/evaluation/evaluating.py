"""`evaluate`: from a request to a saved run."""

import platform
import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from featurestore.arrays import Array
from featurestore.cohorts.cohort import Cohort, gather
from featurestore.cohorts.folds import Fold, Role, make_folds, with_defaults
from featurestore.cohorts.models import ALL, Plan, load_plan
from featurestore.errors import UsageError, unknown
from featurestore.evaluation import trained
from featurestore.evaluation.configurations import Configuration, configurations, group_names
from featurestore.evaluation.fold_work import Cut, Outcome
from featurestore.evaluation.results import Failure, Result
from featurestore.evaluation.run import Findings, Run, tally_of
from featurestore.evaluation.scoring import score
from featurestore.evaluation.sources import Source, find
from featurestore.evaluation.sweep import Sweep
from featurestore.expressions import Term
from featurestore.feedback import note
from featurestore.learning.classifiers.argmax import Argmax
from featurestore.learning.metrics import METRICS
from featurestore.requests import EvaluateRequest, listed
from featurestore.specs import stored_views
from featurestore.storage.store import Store

MAX_SLICES = 200
_LIBRARIES = ("featurestore", "numpy", "scipy", "scikit-learn", "numba", "dask")


@dataclass(frozen=True)
class Trial:
    """A request, checked and resolved against the store."""

    request: EvaluateRequest
    configurations: list[Configuration]
    sources: dict[str, Source]
    cohort: Cohort
    folds: list[Fold]


def evaluate(store: Store, request: EvaluateRequest) -> Run:
    """Score every configuration and save the run. One that fails is listed in `findings.failures`."""
    start, trial = time.perf_counter(), _resolve(store, request)
    for text in (notes := _notes(trial)):
        note(text)
    outcomes = _sweep(store, trial).run(request.scheduler)
    run = _assemble(trial, outcomes, notes, start)
    if run.results:
        run.save(store)
    for failure in run.findings.failures:
        note(f"{failure.configuration} failed: {failure.reason}")
    return run


def _resolve(store: Store, request: EvaluateRequest) -> Trial:
    terms, chosen = check(request)
    dataset = store.datasets.load(request.dataset)
    external = store.datasets.load(request.test_dataset) if request.test_dataset else None
    sources = find(store, terms, dataset)
    plans = {source.spec.model: load_plan(store, source.spec.model) for source in sources if source.spec.model}
    models = list(plans.values())
    request = with_defaults(trained.adopt_split(request, models))
    cohort = gather(store, dataset, request, external)
    if request.by and len(set(cohort.rows[request.by])) > MAX_SLICES:
        raise UsageError(f"--by takes a column with {MAX_SLICES} values at most, such as a site or a view.")
    _check_argmax(chosen, sources, plans, cohort)
    if external:
        folds = [trained.external_fold(store, dataset, cohort, models, request.groups)]
    else:
        folds = (
            trained.stored_folds(store, dataset, cohort, models, request.groups)
            if plans
            else make_folds(cohort, request)
        )
    pinned = [f"{part.name}@{part.version}" for part in cohort.parts]
    request = replace(
        request,
        dataset=pinned[0],
        test_dataset=pinned[1] if external else None,
        clf=list(dict.fromkeys(each.classifier.name for each in chosen)),
        scheduler=None,
    )
    return Trial(request, chosen, dict(zip(group_names(terms), sources, strict=True)), cohort, folds)


def _sweep(store: Store, trial: Trial) -> Sweep:
    request, sources = trial.request, trial.sources.values()
    networks = [ALL] if request.test_dataset else [str(place) for place in range(len(trial.folds))]
    views = stored_views(listed(request.views))
    specs = store.features.specs() if any(source.spec.model for source in sources) else []
    cuts = [Cut.of(trial.cohort, fold, len(views), request.per_class, request.seed or 0) for fold in trial.folds]
    by_fold = [{group: source.of_network(name, specs) for group, source in enumerate(sources)} for name in networks]
    return Sweep(store, trial.cohort.parts, views, cuts, by_fold, trial.configurations)


def check(request: EvaluateRequest) -> tuple[list[Term], list[Configuration]]:
    """The request's feature groups and configurations, after refusing all that is wrong in the call itself."""
    with_defaults(request)
    stored_views(listed(request.views))
    if request.rank_by not in METRICS:
        raise UsageError(unknown("metric", request.rank_by, METRICS))
    if request.score_by not in ("image", "group"):
        raise UsageError(f"--score-by takes image or group, not {request.score_by!r}.")
    if request.score_by == "group" and not request.groups:
        raise UsageError("--score-by group needs the groups. Leave out --no-groups.")
    if request.test_dataset and (request.cv or request.repeats not in (None, 1)):
        raise UsageError("--test-dataset trains once, on all the chosen rows. Leave out --cv and --repeats.")
    if request.per_class is not None and request.per_class < 1:
        raise UsageError("--per-class takes a number of rows from 1 up.")
    return configurations(request)


def _check_argmax(chosen: list[Configuration], sources: list[Source], plans: dict[str, Plan], cohort: Cohort) -> None:
    for each in chosen:
        classifier = each.classifier.classifier
        if any(isinstance(member, Argmax) for member in getattr(classifier, "members", [classifier])):
            source = sources[each.groups[0]]
            plan = plans.get(source.spec.model)
            alone = len(each.groups) == 1 and not each.stages
            if not (alone and source.layer == "logits" and plan and plan.recipe.classes == cohort.classes):
                raise UsageError(
                    f"argmax cannot classify {each.features}. It takes the logits alone of a network that was "
                    "trained on these classes, as in: --features rescnn:logits --clf argmax"
                )


def _notes(trial: Trial) -> list[str]:
    request, notes = trial.request, list(trial.cohort.notes)
    splits = sorted(set(trial.cohort.rows["split"]) - {""})
    if len(splits) > 1 and request.cv not in ("split", "by:split") and not request.test_dataset:
        notes.append(f"The dataset's own splits ({', '.join(splits)}) are pooled. --cv split keeps them apart.")
    if unused := int(np.all([fold.roles == Role.UNUSED for fold in trial.folds], axis=0).sum()):
        notes.append(f"{unused:,} images have no part in --cv {request.cv}.")
    if leaked := _left_out(trial):
        notes.append(f"{leaked:,} test images have a copy or a patient in training, and are left out of the score.")
    untrained = [name for name, source in trial.sources.items() if source.spec.weights == "random"]
    return notes + [f"{name} has random, untrained weights." for name in untrained]


def _left_out(trial: Trial) -> int:
    return int(np.any([fold.roles == Role.LEAKED for fold in trial.folds], axis=0).sum())


def _assemble(trial: Trial, outcomes: list[list[Outcome | str]], notes: list[str], start: float) -> Run:
    request, cohort, failures = trial.request, trial.cohort, []
    done: list[tuple[Configuration, list[Outcome]]] = []
    for configuration, own in zip(trial.configurations, outcomes, strict=True):
        if reasons := [each for each in own if isinstance(each, str)]:
            failures.append(Failure(str(configuration), reasons[0]))
        else:
            done.append((configuration, [each for each in own if isinstance(each, Outcome)]))
    arrays, results, winner = _arrays(trial, [own for _, own in done]), list[Result](), None
    if done:
        tally = tally_of(arrays).by_group() if request.score_by == "group" else tally_of(arrays)
        by, facts = cohort.rows[request.by] if request.by else None, [_facts(*each) for each in done]
        order, results, winner = score(tally, facts, cohort.classes, request.rank_by, by, request.seed or 0)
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
        left_out=_left_out(trial),
        grouping=cohort.grouping,
        notes=notes,
        request=request,
        groups={name: source.name for name, source in trial.sources.items()},
        versions={"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        created=now.isoformat(timespec="seconds"),
        seconds=time.perf_counter() - start,
    )
    return Run(findings, arrays)


def _arrays(trial: Trial, outcomes: list[list[Outcome]]) -> dict[str, Array]:
    cohort, folds = trial.cohort, trial.folds
    shape = len(outcomes), sum(len(fold.test) for fold in folds)
    return {name: np.array([text.encode() for text in cohort.rows[name]]) for name in ("hash", "path")} | {
        "label": cohort.labels,
        "group": cohort.groups,
        "role": np.array([fold.roles for fold in folds]),
        "repeat": np.array([fold.repeat for fold in folds]),
        "fold": np.array([fold.number for fold in folds]),
        "predicted": np.array([np.hstack([each.predicted for each in own]) for own in outcomes], np.int32).reshape(
            shape
        ),
        "scores": np.array([np.vstack([each.scores for each in own]) for own in outcomes]).reshape(
            *shape, len(cohort.classes)
        ),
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
    firsts: dict[tuple[str, str], int] = {}
    return np.vstack(
        [
            np.column_stack([np.tile((place, fold), (len(outcome.kept), 1)), outcome.kept])
            for place, (configuration, outcomes) in enumerate(ranked)
            if firsts.setdefault((configuration.features, configuration.select), place) == place
            for fold, outcome in enumerate(outcomes)
        ],
        dtype=np.int32,
    )

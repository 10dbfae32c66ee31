"""One of a run's configurations, fitted on all of the run's training rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featurestore.cohorts.cohort import Cohort, gather
from featurestore.cohorts.folds import Fold, Role
from featurestore.cohorts.models import ALL
from featurestore.errors import DataError, UsageError
from featurestore.evaluation.cautions import approximation_notes
from featurestore.evaluation.configurations import configurations, with_covariates
from featurestore.evaluation.outcomes import outcomes_of
from featurestore.evaluation.run import Run
from featurestore.evaluation.sources import Source, find
from featurestore.evaluation.trial import Trial, plans_of
from featurestore.expressions import parse_terms
from featurestore.learning.classifiers.recipes import rebuilt
from featurestore.storage.store import Store
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Refit:
    name: str
    predictor: Predictor
    sources: dict[int, Source]
    """The feature groups that the predictor takes, by its numbers for them."""
    cohort: Cohort
    """The training rows."""
    notes: list[str]


def refit(store: Store, run: Run, config: int = 1, clf: Any = None) -> Refit:
    """`clf` names the classifier again, where a stored run may not build it."""
    result, request, task = run.result(config), run.findings.request, run.findings.task
    named = None if result.features == COVARIATES else _recalled(run, result.clf) if clf is None else clf
    _, offered = configurations(replace(request, clf=named), trusted=clf is not None)
    offered = with_covariates(offered, task) if request.covariates else offered
    chosen, *others = (each for each in offered if (each.features, each.select) == (result.features, result.select))
    if others:
        raise UsageError("Name one classifier.")
    dataset, names = store.datasets.load(request.dataset), list(run.findings.groups.values())
    terms = parse_terms(names[group] for group in chosen.groups)
    found = dict(zip(chosen.groups, find(store, terms, dataset), strict=True))
    tested = [name for name in [request.test_dataset] if name and name.partition("@")[0] in store.datasets.names()]
    cohort = gather(store, dataset, request, request, beside=list(map(store.datasets.load, tested)))
    folds = [Fold(0, 0, np.full(len(cohort), Role.TRAIN, np.uint8))]
    trial = Trial(request, [chosen], names, found, list(plans_of(store, found.values()).values()), cohort, folds, [ALL])
    if isinstance(outcomes := outcomes_of(store, trial)[0], str) or not (finish := outcomes[0].finish):
        raise DataError(f"{chosen} failed: {outcomes}")
    covariates, specs = cohort.covariates if chosen.covariates else (), store.features.specs()
    aim = request.pool, request.score_by, request.positive
    sources = {group: source.of_network(ALL, specs) for group, source in found.items()}
    predictor = Predictor(cohort.task, outcomes[0].head, finish, covariates, *aim)
    notes = trial.outdated(store) + approximation_notes({str(chosen): outcomes[0].approximation})
    return Refit(str(chosen), predictor, sources, cohort, notes)


def _recalled(run: Run, name: str) -> Any:
    """A classifier as the run was given it: an expression, or an object."""
    if name not in run.findings.recipes:
        return name
    cause = "it holds other code than scikit-learn's"
    try:
        if (recipe := run.findings.recipes[name]) is not None:
            return rebuilt(recipe)
    except (TypeError, ValueError) as error:
        cause = str(error)
    raise UsageError(f"A stored run cannot build {name}: {cause}. If you trust it, name it again with --clf or clf=.")

"""Checking what a request aims at, and filling in the defaults that depend on its task."""

from collections.abc import Sequence
from dataclasses import replace

from featurestore.cohorts.cohort import Cohort, columns_in
from featurestore.cohorts.units import GROUP, IMAGE
from featurestore.datasets.dataset import CORE_COLUMNS, Dataset
from featurestore.datasets.numbers import binned_column, categories
from featurestore.errors import UsageError, unknown
from featurestore.evaluation.configurations import Configuration
from featurestore.learning.pooling import POOLS
from featurestore.learning.targets import Classes, Ticks
from featurestore.requests import EvaluateRequest, listed
from featurestore.tasks.diagnosis import Demand
from featurestore.tasks.posing import TASKS, task_named
from featurestore.tasks.task import Task
from featurestore.wording import examples

MAX_SLICES = 200
_NO_AND_YES = ("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true")


def check_aim(request: EvaluateRequest) -> None:
    """Refuse what is wrong whatever the data."""
    tasks = [task_named(request.task)] if request.task else TASKS.values()
    if request.rank_by and request.rank_by not in (metrics := {name for task in tasks for name in task.metrics}):
        raise UsageError(unknown("metric", request.rank_by, metrics))
    if request.pool not in (None, *POOLS):
        raise UsageError(f"--pool takes {' or '.join(POOLS)}, not {request.pool!r}.")
    if (score_by := with_units(request).score_by) != IMAGE and not request.groups:
        raise UsageError(f"--score-by {score_by} needs the groups. Leave out --no-groups.")
    if request.pool and request.per_class:
        raise UsageError("--per-class would cut images out of the units of --pool. Leave one of them out.")
    if request.at:
        Demand.parse(request.at)


def with_units(request: EvaluateRequest) -> EvaluateRequest:
    return replace(request, score_by=GROUP) if request.pool and request.score_by == IMAGE else request


def check_columns(request: EvaluateRequest, dataset: Dataset, external: Dataset | None) -> None:
    """Refuse a column that is missing, and a covariate or unit that gives the answer away."""
    targets = [binned_column(dataset, column)[0] for column in columns_in(request.target, dataset)]
    covariates, units = columns_in(request.covariates, dataset), {request.score_by} - {IMAGE, GROUP}
    for part in filter(None, [dataset, external]):
        for column in *targets, *covariates, *units:
            if column not in part.columns:
                cure = "Keep a column with: fstore add IMAGES --keep-column NAME"
                raise UsageError(f"{unknown(f'column of {part.name}', column, part.columns)}\n{cure}")
    others = {*covariates, *units, *columns_in(request.by, dataset), str(request.cv).removeprefix("by:")}
    if "label" in others and targets not in ([], ["label"]):
        raise UsageError("Under --target, `label` stands for the target. Keep the labels' column by its own name too.")
    if answers := units.union(covariates).intersection(targets or ["label"]):
        raise UsageError(f"{min(answers)!r} is what is to be predicted, so it can be neither a covariate nor a unit.")
    if own := set(covariates).intersection(CORE_COLUMNS):
        raise UsageError(f"{min(own)!r} is a column of fstore's own, and no covariate. Name columns that you kept.")
    if targets[1:] and request.relabel:
        raise UsageError("--relabel does not apply to several --target columns. Leave it out.")


def settled(request: EvaluateRequest, cohort: Cohort) -> EvaluateRequest:
    """The request with its task, its ranking metric and any positive class named."""
    task, rows = cohort.task, cohort.rows
    for column in columns_in(request.by, rows):
        if len(categories(rows, column, quarters=True)[1]) > MAX_SLICES:
            raise UsageError(f"--by takes a column with {MAX_SLICES} values at most, such as a site or a view.")
    if request.per_class and not task.classes:
        raise UsageError(f"--per-class needs classes, and this is {task.subject}. Leave it out.")
    positive = _positive(request, task, cohort)
    is_clinical = "auc" in task.metrics and (positive or cohort.covariates)
    rank_by, metrics = request.rank_by or ("auc" if is_clinical else task.metrics[0]), task.metrics_of(cohort.truth)
    if rank_by not in metrics:
        cure = " For one class per image, give --task class." * (rank_by in TASKS["class"].metrics)
        raise UsageError(f"{rank_by} does not suit {task.subject}. Rank by one of: {', '.join(metrics)}.{cure}")
    columns = {name: tuple(columns_in(getattr(request, name), rows)) for name in ("target", "covariates")}
    return replace(request, task=task.key, rank_by=rank_by, positive=positive, **columns)  # type: ignore[arg-type]


def _positive(request: EvaluateRequest, task: Task, cohort: Cohort) -> str | None:
    if request.positive is None and not request.at:
        return None
    if not task.ticks(cohort.truth[:0]).shape[1]:
        cure = f"Cut the number into two classes, as in --target {listed(request.target or 'age')[0]}:60"
        raise UsageError(f"--positive and --at need classes or findings, and this is {task.subject}. {cure}")
    if request.positive is None and tuple(map(str.lower, task.names)) not in _NO_AND_YES and task.names[1:]:
        raise UsageError(f"--at needs the class to detect. Give --positive with one of: {examples(task.names, 30)}.")
    if (positive := task.names[-1] if request.positive is None else str(request.positive)) not in task.names:
        raise UsageError(unknown("class", positive, task.names))
    return positive


def check_learners(configurations: Sequence[Configuration], task: Task) -> None:
    for named in (each.classifier for each in configurations):
        if not named.classifier.learns(Classes if task.kind is Ticks else task.kind):
            cure = "a classifier" if task.kind in (Classes, Ticks) else "ridge, kelm, knn or a scikit-learn regressor"
            raise UsageError(f"{named.name} does not suit {task.subject}. Use {cure}, or give another --task.")

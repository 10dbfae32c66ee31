"""`run`: a pipeline from images to a report."""

import time
from dataclasses import replace

from featurestore.cohorts.models import load_history
from featurestore.errors import DataError, TooLargeError
from featurestore.evaluation.configurations import configurations
from featurestore.evaluation.evaluate import evaluate
from featurestore.evaluation.run import Run
from featurestore.expressions import Term, parse_terms
from featurestore.extraction.extract import extract
from featurestore.extraction.kits import check_backbones
from featurestore.extractors import backbones
from featurestore.feedback import note, without_repeats
from featurestore.reporting.outputs import REPORT_FORMATS, suffix_of
from featurestore.reporting.report import write
from featurestore.requests import ExtractRequest, Labelling, RunRequest, listed, request_from
from featurestore.storage.store import Store
from featurestore.studies import pipeline as pipelines
from featurestore.studies.pipeline import Step
from featurestore.studies.study import StepResult, Study
from featurestore.studies.study_report import document

_PLACEHOLDER = "_trained"


def run(store: Store, request: RunRequest) -> Study:
    start, pipeline = time.perf_counter(), pipelines.load(request.pipeline, request.settings or {})
    if request.report:
        suffix_of(request.report, REPORT_FORMATS)
    _check_weights(store, pipeline.steps)
    with without_repeats():
        dataset = _extract(store, request, pipeline.steps)
        _extract_test_sets(store, request, pipeline.steps)
        extracted, results, failures = time.perf_counter() - start, list[StepResult](), list[str]()
        for number, step in enumerate(pipeline.steps, 1):
            note(f"[{number}/{len(pipeline.steps)}] {step.name}")
            try:
                results.append(result := _run_step(store, request, step, dataset))
                for each in result.run.findings.failures:
                    failures.append(f"{step.name}: {each.configuration} failed: {each.reason}")
            except (DataError, TooLargeError) as error:
                failures.append(f"{step.name} failed: {error}")
                note(f"Failed: {error}")
    if not results:
        raise DataError(
            f"{failures[0]}\nA pipeline takes such options as settings: --set cv=3 --set 'where=label!=NAME'"
        )
    study = Study(pipeline, dataset, results, failures, extracted, time.perf_counter() - start)
    return replace(study, files=tuple(write(document(store, study), request.report).files)) if request.report else study


def _check_weights(store: Store, steps: list[Step]) -> None:
    """Make sure that every network can be had, but for those that the store knows by a --name or a hash."""
    named = {
        spec.name
        for spec in store.features.specs()
        if spec.name != spec.extractor and not backbones.is_known(spec.name)
    }
    terms = [term for step in steps for term in _groups(step) if not term.digest and term.name not in named]
    tuned = [term for step in steps if step.train for term in parse_terms(step.train.network)]
    check_backbones(list(dict.fromkeys([*terms, *(term for term in tuned if term.name != "rescnn")])))


def _groups(step: Step) -> list[Term]:
    """The feature groups that a step needs extracted."""
    terms, _ = configurations(pipelines.bound(step.request, _PLACEHOLDER))
    return [term for term in terms if term.name != _PLACEHOLDER]


def _extract(store: Store, request: RunRequest, steps: list[Step]) -> str:
    """Add the images and store what the steps lack, in one pass for each set of views. Returns the dataset's name."""
    wanted: dict[frozenset[str], dict[str, None]] = {frozenset(): {"survey": None}}
    for step in steps:
        wanted.setdefault(frozenset(listed(step.request.views)), {}).update(dict.fromkeys(map(str, _groups(step))))
    dataset, adding = request.dataset, vars(request_from(Labelling, vars(request)))
    adding["images"] = request.images
    for views in sorted(filter(wanted.get, wanted), key=len, reverse=True):
        asked = ExtractRequest(
            list(wanted[views]), views=sorted(views), dataset=dataset, device=request.device, **adding
        )
        dataset, adding = extract(store, asked).dataset, {}
    return str(dataset)


def _extract_test_sets(store: Store, request: RunRequest, steps: list[Step]) -> None:
    for step in steps:
        if name := step.request.test_dataset:
            extract(store, ExtractRequest(["survey", *map(str, _groups(step))], dataset=name, device=request.device))


def _run_step(store: Store, request: RunRequest, step: Step, dataset: str) -> StepResult:
    def scored(groups: bool) -> tuple[Run, float]:
        evaluation, seconds = replace(step.request, dataset=dataset, groups=groups), 0.0
        if evaluation.test_dataset and step.outline.headline:  # an external test scores one configuration
            evaluation = replace(evaluation, clf=step.outline.headline)
        if step.train:
            from featurestore.training.train import train

            # The network on all rows serves `predict`, for which one is enough, and external tests.
            final = step.train.final and (groups or bool(evaluation.test_dataset))
            trained = train(
                store, replace(step.train, dataset=dataset, groups=groups, final=final, device=request.device)
            )
            evaluation = pipelines.bound(evaluation, trained.features)
            if evaluation.test_dataset:
                extract(store, ExtractRequest(trained.features, dataset=evaluation.test_dataset, device=request.device))
            networks = [id.rpartition("/")[2] for id in store.models.ids(f"{trained.model}/")]
            seconds = sum(load_history(store, trained.model, each).seconds for each in networks if each.isdigit())
        found = evaluate(store, evaluation)
        if not found.results:
            raise DataError(found.findings.failures[0].reason)
        return found, seconds

    # The honest run comes second, so that it is the one that `last` names.
    as_published = scored(groups=False)[0] if request.as_published else None
    honest, seconds = scored(step.request.groups)
    return StepResult(step, honest, as_published, seconds)

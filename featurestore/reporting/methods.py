"""The methods paragraph, and the command that repeats a run."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from featurestore.cohorts.folds import Scheme
from featurestore.evaluation.results import Findings
from featurestore.expressions import parse_chains, parse_terms
from featurestore.learning.bootstrap import RESAMPLES, WIDENING
from featurestore.reporting.document import Command, Item
from featurestore.reporting.subject import Subject
from featurestore.requests import as_options, listed
from featurestore.specs import IMPORTED, Spec
from featurestore.tasks.scores import title


def methods(subject: Subject) -> Iterator[Item]:
    findings = subject.run.findings
    yield " ".join([*_data(subject), *_assessment(findings)])
    yield Command(command(findings))


def _data(subject: Subject) -> Iterator[str]:
    findings, request = subject.run.findings, subject.run.findings.request
    datasets = " and ".join(filter(None, [request.dataset, request.test_dataset]))
    yield f"We classified {findings.images:,} images of {datasets} into {len(findings.classes)} classes."
    if request.where:
        yield f"Images were chosen by {' and '.join(request.where)}."
    if request.relabel:
        yield f"Labels were renamed by {' and '.join(request.relabel)}."
    features = "; ".join(f"{source.name} ({_making(source.spec)})" for source in subject.sources.values())
    yield f"The features were {features}."
    if views := listed(request.views):
        yield f"Training rows were augmented with stored views ({', '.join(views)})."
    if request.per_class:
        yield f"Each class was trained on {request.per_class:,} rows at most."
    if selections := dict.fromkeys(each.select for each in findings.results if each.select):
        yield f"Columns were selected by {' or '.join(selections)}."
    yield f"The classifiers were {', '.join(request.clf)}."


def _assessment(findings: Findings) -> Iterator[str]:
    request = findings.request
    yield f"They were assessed by {_scheme(findings)}, with seed {request.seed}."
    yield from (findings.grouping, *findings.notes)
    yield "Scaling, feature selection and any choice of settings used each fold's training rows alone."
    if request.score_by == "group":
        yield "Each group was scored once, by the majority of its images."
    if findings.scoring > 1:
        yield "Scores were turned into probabilities by a temperature, fitted on predictions for training rows alone."
    yield from _intervals(findings)
    if (tried := len(findings.results)) > 1:
        yield (
            f"The best of {tried} configurations by {title(findings.metric)} was corrected for having been picked, "
            "by bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018)."
        )
    yield f"Software: {', '.join(f'{name} {version}' for name, version in findings.versions.items())}."


def _intervals(findings: Findings) -> Iterator[str]:
    unit, best = "group" if findings.request.groups else "image", findings.results[0]
    if findings.scoring == 1:
        yield (
            f"Intervals are the central 95% of 1,000 bootstrap resamples of the test predictions, by {unit} "
            "(Wilson's for a perfect score). They leave out the variance of training."
        )
        return
    yield (
        f"Intervals are the central 95% of {RESAMPLES:,} Bayesian bootstrap resamples of the test predictions, by "
        f"{unit}, with a prior worth one {unit}."
    )
    if len(best.folds.values) == 1:
        yield "They leave out the variance of training."
        return
    yield f"The number of {unit}s was taken as {WIDENING} times smaller, since the folds' errors are correlated."
    if best.auc is not None:
        yield "AUC compared only pairs that were tested in the same fold."


def command(findings: Findings) -> str:
    """The command line, with the dataset's version and every feature set pinned."""
    request = findings.request
    sums = parse_chains(request.features, "+")
    terms = dict.fromkeys(term for chain in sums for term in chain)
    pinned = dict(zip(terms, parse_terms(findings.groups.values()), strict=True))
    again = replace(
        request,
        features=["+".join(str(pinned[term]) for term in chain) for chain in sums],
        cv=None if request.test_dataset else request.cv,
        repeats=None if request.repeats == 1 else request.repeats,
    )
    return shlex.join(["fstore", "evaluate", *as_options(again)])


def _making(spec: Spec) -> str:
    if spec.extractor == IMPORTED:
        return "computed elsewhere and imported"
    if spec.model:
        return "a network trained anew for each fold"
    weights = "random weights" if spec.weights == "random" else spec.weights and f"weights {spec.weights[:12]}"
    return ", ".join(filter(None, [f"{spec.size} x {spec.size} pixels", weights]))


def _scheme(findings: Findings) -> str:
    request = findings.request
    if request.test_dataset:
        return f"training on all the rows of {request.dataset} and testing on {request.test_dataset}"
    scheme = Scheme.parse(str(request.cv))
    words = {
        "folds": "stratified {}-fold cross-validation",
        "holdout": "a stratified random split with a training share of {}",
        "sequential": "a split of each class in path order with a training share of {}",
        "split": "the dataset's own training and test split",
        "by": "leaving out one value of {} at a time",
    }
    once = words[scheme.kind].format(scheme.value)
    return once if request.repeats == 1 else f"{once}, repeated {request.repeats} times"

"""The methods paragraph, and the command that repeats a run."""

import shlex
from collections.abc import Iterator

from featurestore.cohorts.folds import Scheme
from featurestore.evaluation.run import Findings
from featurestore.evaluation.summary import TITLES
from featurestore.expressions import parse_chains, parse_terms
from featurestore.learning.bootstrap import RESAMPLES
from featurestore.reporting.document import Command, Item
from featurestore.reporting.subject import Subject
from featurestore.requests import Several
from featurestore.specs import Spec


def methods(subject: Subject) -> Iterator[Item]:
    findings = subject.run.findings
    request, tried = findings.request, len(findings.results)
    features = "; ".join(f"{source.name} ({_recipe(source.spec)})" for source in subject.sources.values())
    sentences = [
        f"We classified {findings.images:,} images of dataset {request.dataset} into {len(findings.classes)} classes.",
        f"The features were {features}.",
        f"The classifiers were {', '.join(request.clf)}.",
        f"They were assessed by {_scheme(findings)}, with seed {request.seed}.",
        findings.grouping,
        *findings.notes,
        "Scaling, feature selection and any choice of settings used each fold's training rows alone.",
        f"Intervals are the central 95% of {RESAMPLES:,} bootstrap resamples of the test predictions, by "
        f"{'group' if request.groups else 'image'} (Wilson's for a perfect score).",
        "They leave out the variance of training.",
        f"The best of {tried} configurations by {TITLES[request.rank_by]} was corrected for having been picked, by "
        "bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018)." * (tried > 1),
        f"Software: {', '.join(f'{name} {version}' for name, version in findings.versions.items())}.",
    ]
    yield " ".join(filter(None, sentences))
    yield Command(command(findings))


def command(findings: Findings) -> str:
    """The command line, with the dataset's version and every feature set pinned."""
    request = findings.request
    terms = list(dict.fromkeys(term for chain in parse_chains(request.features, "+") for term in chain))
    pinned = dict(zip(terms, parse_terms(findings.groups.values()), strict=True))
    options: dict[str, Several | int | None] = {
        "dataset": request.dataset,
        "features": ["+".join(str(pinned[term]) for term in chain) for chain in parse_chains(request.features, "+")],
        "clf": request.clf,
        "select": request.select,
        **({"test-dataset": request.test_dataset} if request.test_dataset else {"cv": request.cv}),
        "seed": request.seed,
        "repeats": request.repeats if request.repeats != 1 else None,
        "where": request.where,
        "relabel": request.relabel,
        "views": request.views,
        "per-class": request.per_class,
        "rank-by": request.rank_by if request.rank_by != "accuracy" else None,
        "score-by": request.score_by if request.score_by != "image" else None,
        "by": request.by,
    }
    words = ["fstore", "evaluate"]
    for name, values in options.items():
        for value in [values] if isinstance(values, str | int) else values or ():
            words += [f"--{name}", str(value)]
    return shlex.join(words + ["--combine"] * request.combine + ["--no-groups"] * (not request.groups))


def _recipe(spec: Spec) -> str:
    if spec.model:
        return "a network trained anew for each fold"
    weights = "random weights" if spec.weights == "random" else spec.weights and f"weights {spec.weights[:12]}"
    return ", ".join(filter(None, [f"{spec.size} x {spec.size} pixels", weights]))


def _scheme(findings: Findings) -> str:
    request = findings.request
    if request.test_dataset:
        return f"training on all of its rows and testing on {request.test_dataset}"
    scheme = Scheme.parse(str(request.cv))
    words = {
        "folds": "stratified {}-fold cross-validation",
        "holdout": "a stratified random split with a training share of {}",
        "sequential": "a split of each class in path order with a training share of {}",
        "split": "the dataset's own training and test split",
        "by": "leaving out one value of {} at a time",
    }
    return words[scheme.kind].format(scheme.value) + f", repeated {request.repeats} times" * (request.repeats != 1)

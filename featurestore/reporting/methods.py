"""The methods paragraph, in words that a paper can take as they are."""

from collections.abc import Iterator
from contextlib import suppress

from featurestore.cohorts.choosing import choose, conditions, renaming_clauses
from featurestore.cohorts.cohort import columns_in
from featurestore.cohorts.copies.known import lack_images
from featurestore.cohorts.folds import Role, Scheme
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.numbers import without_edges
from featurestore.errors import FstoreError
from featurestore.expressions import parse_terms
from featurestore.learning.bootstrap import RESAMPLES, WIDENING
from featurestore.learning.pooling import count_kinds
from featurestore.reporting import prose
from featurestore.reporting.document import Item, Paragraph
from featurestore.reporting.exclusions import passages
from featurestore.reporting.subject import Subject
from featurestore.requests import listed
from featurestore.specs import Spec
from featurestore.tasks.posing import aimed_at, has_gaps
from featurestore.tasks.scores import title
from featurestore.wording import counted

_VIEWS = {"flip": "flipped", "rotate": "rotated"}
_REASONS = {"not chosen": "not known to meet the inclusion criteria"}
_POOLS = {"mean": "mean", "max": "maximum"}


def methods(subject: Subject) -> Iterator[Item]:
    parts = _data, _models, _assessment, _answers, _intervals, _picking
    yield Paragraph("Methods", " ".join(sentence for part in parts for sentence in part(subject)))


def _data(subject: Subject) -> Iterator[str]:
    request, found, sources = subject.run.findings.request, passages(subject), []
    for passage, rows in zip(found, subject.parts, strict=True):
        patients = subject.rows["group"][rows & (subject.trained | subject.tested)]
        whose = f" of {counted(len(set(patients)), 'patient')}" * all(patients)
        sources.append(f"{counted(len(patients), 'image')}{whose} from the {passage.dataset} dataset")
    yield f"We analysed {' and '.join(sources)}, to predict {subject.portrayal.aim}."
    if request.where:
        asked = conditions(list(map(with_folder_patients, subject.datasets)), request.where)
        yield f"Images were included if {prose.condition_words(asked)}."
        if request.test_dataset:
            yield "The test dataset was spared any condition on the split, or on what it did not record."
    if request.relabel:
        columns = columns_in(request.target, subject.dataset)
        datasets = list(map(with_folder_patients, subject.datasets))
        known = choose(datasets, request.where) if columns else datasets
        labels = {label for each in known for label in aimed_at(each, columns, has_gaps(datasets, columns))["label"]}
        yield f"Among the labels, {prose.renaming_words(*renaming_clauses(request.relabel, labels))}."
    for passage in (each for each in found if each.left_out):
        reasons = prose.series(f"{n:,} ({_REASONS.get(reason, reason)})" for reason, n in passage.left_out.items())
        yield f"Of the {passage.files:,} files of {passage.dataset}, we left out {reasons}."


def _models(subject: Subject) -> Iterator[str]:
    findings, request = subject.run.findings, subject.run.findings.request
    tried, specs = [*findings.results, *findings.development], dict[str, Spec]()
    with suppress(FstoreError):  # features may have been removed since the run
        specs = {name: source.spec for name, source in subject.sources.items()}
    terms = zip(findings.groups, parse_terms(findings.groups.values()), strict=True)
    features = prose.series(prose.feature_words(term, specs.get(name)) for name, term in terms)
    sizes = {len(subject.groups_of(each)) for each in tried} - {0}
    joined = "" if sizes == {1} else ", concatenated" if min(sizes, default=0) > 1 else ", alone and concatenated"
    yield f"Image features came from {features}{joined}."
    if views := listed(request.views):
        yield f"Training images were augmented with {prose.series(_VIEWS.get(each, each) for each in views)} copies."
    if request.per_class:
        yield f"Each class was trained on {request.per_class:,} images at most."
    if request.pool:
        pool = _POOLS.get(request.pool, request.pool)
        yield f"The features of each {subject.unit} were pooled by their {pool} over its images, for one prediction."
    selections = dict.fromkeys(each.select for each in tried if subject.groups_of(each))
    if ways := [prose.selection_words(each) for each in selections if each]:
        yield f"Features were reduced by {prose.series(ways, 'or')}{', or left whole' * ('' in selections)}."
    learners = list(dict.fromkeys(map(prose.learner_words, request.clf)))
    yield f"The {'models were' if learners[1:] else 'model was'} {prose.series(learners)}."
    if kinds := sorted({each.approximation for each in tried} - {""}):
        some = "Kernels" if all(each.approximation for each in tried) else "Some kernels"
        yield f"{some} were approximated by Nyström's method, from {prose.series(kinds, 'or')}."
    if any(each.chosen for each in tried):
        yield f"Alternative settings or voters were chosen between on {_held_out(subject)}."


def _assessment(subject: Subject) -> Iterator[str]:
    findings, request = subject.run.findings, subject.run.findings.request
    yield f"Performance was assessed by {_scheme(subject)}."
    if request.groups:
        kept = ["the images of each known patient"] * any(subject.rows["group"])
        kept += [f"the images of each {request.score_by}"] * ("unit_name" in subject.run.arrays)
        searched = request.copies and not lack_images(*subject.datasets)
        kept.append("any copies or near-copies that an automatic search found" if searched else "any identical files")
        groups = count_kinds(subject.run.arrays["group"][subject.trained | subject.tested])
        yield f"Images formed {counted(groups, 'group')}, which kept together {prose.series(kept)}."
        yield "No image was scored by a model that had been trained on its group."
        if not any(subject.rows["group"]):
            yield "Patient identities were not available."
        elif request.patient_ids == "separate":
            yield "The patients of the two datasets were taken to be different people."
    else:
        yield "Images were not grouped, so copies and the images of one patient could lie on both sides of a split."
    steps = "Scaling, feature selection" if any(each.select for each in findings.results) else "Scaling"
    yield f"{steps} and any choice of settings used training images alone."
    if "unit" in subject.run.arrays:
        scored = subject.portrayal.scored_unit * (not request.pool)
        yield from (each.format(unit=subject.unit) for each in (subject.portrayal.pooled_truth, scored) if each)
    if findings.development:
        yield (
            f"Of {counted(len(findings.development), 'configuration')}, the one with the best {title(findings.metric)} "
            "in cross-validation on the training dataset"
            + " that used the images" * bool(request.covariates)
            + " was chosen, and no other image model was tested on the external dataset."
        )


def _answers(subject: Subject) -> Iterator[str]:
    findings, request, portrayal = subject.run.findings, subject.run.findings.request, subject.portrayal
    if findings.scoring > 1 and portrayal.calibration and findings.calibrated:
        yield (
            f"Scores were turned into probabilities by {portrayal.calibration}, fitted on held-out predictions for "
            "the training images."
        )
    if request.covariates:
        blender = prose.learner_words(findings.task.blender)
        yield (
            f"We compared the covariates ({prose.series(request.covariates)}) alone, the images alone, and both. "
            f"The covariates were modelled by {blender}; for both, the image model's out-of-fold score, from "
            f"{_held_out(subject)}, was a further input to that regression. Any missing covariate took the training "
            "set's median or commonest value, with an indicator that it was missing."
        )
    if portrayal.averages("auc") and findings.results[0].auc is not None:
        yield f"The overall AUC is the unweighted mean over the {findings.task.subject}, each against the rest."
    if request.positive:
        yield f"For diagnostic accuracy, {portrayal.sought} was positive and the rest negative."
        if "unit" in subject.run.arrays and findings.task.classes and not request.pool:
            yield f"A {subject.unit} was positive if any of its images was."
        if request.at:
            yield (
                f"The threshold was set for {portrayal.demand} on predictions for {_held_out(subject)}, and applied "
                "unchanged to the test images."
            )
        else:
            yield "No threshold was tuned: the calls were the model's own."


def _intervals(subject: Subject) -> Iterator[str]:
    findings = subject.run.findings
    unit = "group" if findings.request.groups else "image"
    if findings.scoring == 1:
        yield (
            f"Intervals are the central 95% of 1,000 bootstrap resamples of the test predictions, by {unit} "
            "(Wilson's for a perfect score). They leave out the variance of training."
        )
        return
    yield (
        f"Intervals are the central 95% of {RESAMPLES:,} Bayesian bootstrap resamples of the test predictions, by "
        f"{unit}, {subject.portrayal.resampling.format(unit=unit)}."
    )
    if findings.gain:
        yield "Differences between models were paired over the same resamples."
    if len(subject.run.arrays["fold"]) == 1:
        yield "The intervals leave out the variance of training."
        return
    yield f"The number of {unit}s was taken as {WIDENING} times smaller, since the folds' errors are correlated."
    if findings.results[0].auc is not None:
        yield "The AUC compared only pairs that were tested in the same fold."


def _picking(subject: Subject) -> Iterator[str]:
    findings = subject.run.findings
    if (tried := len(findings.results)) > 1:
        yield (
            f"The score of the best of {tried:,} tested configurations by {title(findings.metric)} was corrected for "
            "its having been picked, by bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018)."
        )
    if by := [without_edges(each) for each in listed(findings.request.by or (), subject.rows.columns)]:
        yield f"Results were also broken down by {prose.series(dict.fromkeys(by))}."
    yield "The analysis was made with fstore."


def _held_out(subject: Subject) -> str:
    """The training rows that stand in for new ones."""
    reserved = (subject.run.arrays["role"] == Role.VALIDATION).any() and not subject.run.findings.request.test_dataset
    return "validation images kept from the network" if reserved else "inner folds of the training set"


def _scheme(subject: Subject) -> str:
    request = subject.run.findings.request
    if request.test_dataset:
        own, other = (each.name for each in subject.datasets)
        return f"training on {own} and testing once on the external dataset {other}"
    scheme = Scheme.parse(str(request.cv))
    share, seed = f"{100 * (scheme.training_share or 0):g}%", f"(random seed {request.seed})"
    once = {
        "folds": f"stratified {scheme.value}-fold cross-validation {seed}",
        "holdout": f"a stratified random split with {share} for training {seed}",
        "sequential": f"a stratified split in the order of the file names, with {share} for training",
        "split": "the dataset's own training and test split",
        "by": f"leaving out one value of {without_edges(scheme.value)} at a time",
    }[scheme.kind]
    return once if request.repeats == 1 else f"{once}, repeated {request.repeats} times"

"""What a trial's rows and folds alone say against its scores, before anything is fitted."""

from collections.abc import Mapping

import numpy as np

from featurestore.arrays import Mask
from featurestore.cohorts.folds import Role, Scheme
from featurestore.evaluation.trial import NO_PAIRS, Trial
from featurestore.learning.pooling import count_kinds, members
from featurestore.tasks.classification import MANY_CLASSES
from featurestore.tasks.covariates import far_off
from featurestore.tasks.diagnosis import Demand
from featurestore.wording import counted, examples


def approximation_notes(approximations: Mapping[str, str]) -> list[str]:
    """From what approximated each configuration, by its name."""
    return [
        f"The kernel of {examples([name for name, own in approximations.items() if own == kind])} is approximated "
        f"from {kind}. Give landmarks= to change that."
        for kind in dict.fromkeys(filter(None, approximations.values()))
    ]


def notes_on(trial: Trial) -> list[str]:
    """What a reader of the scores must be told."""
    request, notes = trial.request, list(trial.cohort.notes)
    splits = sorted(set(trial.cohort.rows["split"]) - {""})
    if len(splits) > 1 and request.cv not in ("split", "by:split") and not request.test_dataset:
        notes.append(f"The dataset's own splits ({', '.join(splits)}) are pooled. --cv split keeps them apart.")
    if unused := int(np.all([fold.roles == Role.UNUSED for fold in trial.folds], axis=0).sum()):
        notes.append(f"{unused:,} images have no part in --cv {request.cv}.")
    if leaked := trial.left_out:
        notes.append(f"{leaked:,} test images have a copy or a patient in training, and are left out of the score.")
    if not trial.can_calibrate:
        notes.append("With one split and --validation 0, no row can calibrate the scores, so they are all but equal.")
    notes += _unit_notes(trial) + far_off(trial.cohort.covariates, trial.cohort.covariate_values)
    if starved := _starved_fold(trial):
        notes.append(starved)
    if trial.is_abridged:
        notes.append(
            f"With {len(trial.cohort.classes):,} classes, the run keeps only {trial.kept_scores} probabilities of each "
            "prediction. Every metric is measured before the others are dropped."
        )
    untrained = [trial.names[group] for group, source in trial.sources.items() if source.spec.weights == "random"]
    notes += _class_notes(trial) if trial.cohort.classes else _finding_notes(trial)
    return [*notes, *(f"{name} has random, untrained weights." for name in untrained)]


def doubts_of(trial: Trial) -> list[str]:
    """Why no score on these rows and folds should be reported, as clauses."""
    doubts = ["one group is too large for fair folds"] * bool(_starved_fold(trial))
    strange = bool(far_off(trial.cohort.covariates, trial.cohort.covariate_values))
    doubts += ["a covariate is far from all that was trained on"] * strange
    return [*trial.cohort.unchecked, *doubts, *_threshold_doubts(trial)]


def _unit_notes(trial: Trial) -> list[str]:
    cohort, positive = trial.cohort, trial.request.positive
    if (units := cohort.units) is None or not cohort.classes:
        return []
    scored, notes = cohort.task.scored_truth(cohort.truth, units, positive), []
    if divided := int((np.bincount(units[members(units, scored)[0]]) > 1).sum()):
        notes.append(f"{divided:,} of the units have images of several classes, and count once for each.")
    if partly := count_kinds(units[scored != cohort.truth]):
        notes.append(f"{partly:,} of the units count as {positive} for only some of their images, but all answer.")
    return notes


def _threshold_doubts(trial: Trial) -> list[str]:
    """A threshold needs enough groups on its side that a few of them lie beyond it."""
    if not (trial.request.at and (positive := trial.request.positive)):
        return []
    demand, cohort = Demand.parse(trial.request.at), trial.cohort
    scored = cohort.task.scored_truth(cohort.truth, cohort.units, positive)
    ticks = cohort.task.ticks_for(positive, scored)
    fewest = min(count_kinds(cohort.groups[fold.train][ticks[fold.train] == demand.side]) for fold in trial.folds)
    kind = f"{demand.side_name} group"
    return [f"its threshold was set on only {counted(fewest, kind)}"] * (fewest * (1 - demand.level) < 1.999)


def _starved_fold(trial: Trial) -> str:
    """A sentence, if a giant group leaves a fold under half of its due training rows, or a class a quarter."""
    share = None if trial.request.test_dataset else Scheme.parse(str(trial.request.cv)).training_share
    labels, groups = trial.cohort.labels, trial.cohort.groups
    due = (share or 0) * np.bincount(labels)
    for fold in trial.folds:
        got = np.bincount(labels[fold.train], minlength=len(due))
        label = int(np.argmin(got - due / 4))
        if 2 * got.sum() < due.sum():
            rows, what, count = np.arange(len(labels)), "images", got.sum()
        elif trial.cohort.classes and 4 * got[label] < due[label]:
            rows, count = np.flatnonzero(labels == label), got[label]
            what = f"{trial.cohort.classes[label]!r} images"
        else:
            continue
        return (
            f"One group of copies or patients holds {np.bincount(groups[rows]).max():,} of the {len(rows):,} "
            f"{what}, so fold {fold.number + 1} trains on only {count:,} of them. `fstore audit` lists the copies; "
            "check the patient ids too."
        )
    return ""


def _finding_notes(trial: Trial) -> list[str]:
    task = trial.cohort.task
    tested = [task.ticks(trial.cohort.truth[fold.test]) for fold in trial.folds]
    mixed = np.any([(ticks == 0).any(axis=0) & (ticks == 1).any(axis=0) for ticks in tested], axis=0)
    alone = [task.names[place] for place in np.flatnonzero(~mixed)]
    return [f"Never tested both present and absent, so left out of the means: {', '.join(alone)}."] * bool(alone)


def _class_notes(trial: Trial) -> list[str]:
    """A split that is given, not dealt, can keep a class to one side."""
    labels, names, notes = trial.cohort.labels, np.array(trial.cohort.classes, object), []
    tested, unlearnt = np.zeros((2, len(names)), bool)
    for fold in trial.folds:
        own, learnt = (np.bincount(labels[rows], minlength=len(names)) > 0 for rows in (fold.test, fold.train))
        tested, unlearnt = tested | own, unlearnt | (own & ~learnt)
    if unlearnt.any():
        notes.append(
            f"Tested in a fold that never trains on them, so missed there: {examples(names[unlearnt], MANY_CLASSES)}."
        )
    if not tested.all():
        notes.append(f"Never tested, so left out of the means over classes: {examples(names[~tested], MANY_CLASSES)}.")
    return notes + _auc_notes(trial, tested)


def _auc_notes(trial: Trial, tested: Mask) -> list[str]:
    if not (mixed := trial.mixed_folds):
        return [f"AUC is not measured. {NO_PAIRS}"]
    notes, paired = [], np.hstack([trial.cohort.labels[fold.test] for fold in mixed])
    if len(mixed) < len(trial.folds):
        notes.append(f"AUC rests on {len(mixed):,} of {len(trial.folds):,} folds; the others test one class each.")
    if alone := [trial.cohort.classes[label] for label in np.setdiff1d(np.flatnonzero(tested), paired)]:
        notes.append(f"Never tested in a fold with another class, so left out of AUC: {examples(alone, MANY_CLASSES)}.")
    return notes

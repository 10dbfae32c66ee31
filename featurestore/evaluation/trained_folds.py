"""Features of trained networks bring their own folds, and no others are safe."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurestore.arrays import Indices, Mask, Texts
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.copies.finding import find_copies
from featurestore.cohorts.copies.found import identical_files
from featurestore.cohorts.folds import Fold, Role, fold_of
from featurestore.cohorts.grouping import group_rows, with_patients
from featurestore.cohorts.models import Plan
from featurestore.cohorts.patients import with_folder_patients
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, UsageError
from featurestore.requests import EvaluateRequest, Split
from featurestore.storage.hashes import packed
from featurestore.storage.store import Store


def adopt_split(request: EvaluateRequest, plans: Sequence[Plan]) -> EvaluateRequest:
    """The request with the rows and folds that its networks were trained on."""
    for plan in plans:
        name, split = plan.setup.name, plan.setup.split
        if request.views:
            raise UsageError(f"{name} is a trained network, which has no stored views. Leave out --views.")
        request = replace(request, where=request.where or split.where, relabel=request.relabel or split.relabel)
        if request.test_dataset:
            continue
        for option in "cv", "seed", "repeats":
            asked, trained = getattr(request, option), getattr(split, option)
            if asked is not None and str(asked) != str(trained):
                raise UsageError(
                    f"{name} was trained with --{option} {trained}, so under --{option} {asked} it would be scored "
                    f"on images that it has seen. Leave out --{option}, or train again with it."
                )
        request = replace(request, cv=split.cv, seed=split.seed, repeats=split.repeats)
    return request


def stored_folds(store: Store, dataset: Dataset, cohort: Cohort, plans: Sequence[Plan], split: Split) -> list[Fold]:
    """The plans' folds over the cohort's rows, once it is sure that no network has seen what it is scored on."""
    hashes, folds = cohort.rows["hash"], []
    places = [_places(hashes, plan) for plan in plans]
    for number, stored in enumerate(plans[0].folds):
        roles = np.array([plan.folds[number].roles[at] for plan, at in zip(plans, places, strict=True)])
        if (roles != roles[0]).any():
            names = " and ".join(plan.setup.name for plan in plans)
            raise DataError(f"{names} were trained on different folds. Train them with the same rows and split.")
        folds.append(Fold(stored.repeat, stored.number, roles[0]))
        if not len(folds[-1].test):
            raise DataError(f"--where leaves fold {stored.number + 1} of {plans[0].setup.name} no test image.")
    for plan in plans if split.groups else ():
        _refuse_leaks(store, dataset, cohort, plan, folds, split)
    units = cohort.units
    if units is not None and any(np.isin(units[fold.test], units[fold.train]).any() for fold in folds):
        raise DataError(
            f"The folds of {plans[0].setup.name} divide some units of --score-by. Add the dataset with those as its "
            "--group-column, and train again."
        )
    return folds


def external_fold(
    store: Store, dataset: Dataset, cohort: Cohort, plans: Sequence[Plan], split: EvaluateRequest
) -> tuple[Fold, list[str]]:
    """Train on the dataset and test on the external one, less what the classifier or any network has seen.

    With the fold come the ways in which a network may know the test rows all the same.
    """
    unchecked: list[str] = []
    own = np.arange(len(cohort)) < len(cohort.parts[0])
    fold = fold_of(cohort, own, ~own)
    for plan in plans if split.groups else ():
        groups, seen = _links(store, dataset, cohort, plan, split)
        fold.roles[~own & np.isin(groups, seen)] = Role.LEAKED
        if plan.setup.dataset != dataset.name and any(cohort.parts[1]["group"]):
            known, doubts = _known_from_elsewhere(store, plan, split, cohort.parts[1])
            fold.roles[np.flatnonzero(~own)[known]] = Role.LEAKED
            unchecked += doubts
    if not len(fold.test):
        raise DataError("The network has seen every image of the test set, or its twin, so none can be scored.")
    return fold, unchecked


def _known_from_elsewhere(store: Store, plan: Plan, request: EvaluateRequest, test: Dataset) -> tuple[Mask, list[str]]:
    """The test rows whose patients are in the third dataset that a network was trained on, and any doubt of that."""
    doubt = [f"a test patient may be in {plan.setup.dataset!r}, which {plan.setup.name} was trained on"]
    if plan.setup.dataset not in store.datasets.names():
        return np.zeros(len(test), bool), doubt
    wholes = [store.datasets.load(plan.setup.dataset), store.datasets.load(request.test_dataset)]
    trained, tested = map(with_folder_patients, wholes)
    rows = trained.take(np.isin(packed(trained["hash"]), packed(plan.hashes)))
    # The cohort has named those patients who are in its own training rows after them.
    group_of = dict(zip(tested["path"], tested["group"], strict=True))
    test = replace(test, columns={**test.columns, "group": np.array([group_of[each] for each in test["path"]], object)})
    found = group_rows(store, wholes, [rows, test], request, request.patient_ids)
    return np.isin(found.groups[len(rows) :], found.groups[: len(rows)]), doubt * bool(found.unchecked)


def rehearsed_folds(cohort: Cohort, plans: Sequence[Plan]) -> tuple[Cohort, list[Fold]] | None:
    """The training rows that the networks know, and the plans' folds over them; None if they know none."""
    known = set.intersection(*(set(plan.hashes) for plan in plans))
    rows = np.flatnonzero([each in known for each in cohort.parts[0]["hash"]])
    if not len(rows):
        return None
    own, folds = cohort.parts[0].take(rows), []
    places = [_places(own["hash"], plan) for plan in plans]
    for stored in zip(*(plan.folds for plan in plans), strict=False):
        roles = np.array([fold.roles[at] for fold, at in zip(stored, places, strict=True)])
        folds.append(replace(stored[0], roles=roles[0] * (roles == roles[0]).all(axis=0)))
    return cohort.take(rows), folds


def _places(hashes: Texts, plan: Plan) -> Indices:
    """Each row's place in the plan. Both are sorted by hash, so the copies of an image pair up in order."""
    copies = Counter(plan.hashes)
    if new := len(set(hashes) - copies.keys()):
        raise DataError(
            f"{new} of the chosen images were not among the rows of {plan.setup.name}, which was trained on "
            f"{plan.setup.dataset!r}. Train it again, or choose the rows and dataset version that it had."
        )
    occurrence = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    places: Indices = plan.hashes.searchsorted(hashes) + np.minimum(occurrence, [copies[each] - 1 for each in hashes])
    return places


def _links(store: Store, dataset: Dataset, cohort: Cohort, plan: Plan, split: Split) -> tuple[Indices, Indices]:
    """Today's groups of the cohort's rows and of the plan's, which may have left the dataset or the choice."""
    dataset = with_folder_patients(dataset)
    row_of = {each: row for row, each in enumerate(dataset["hash"])}
    rows = [row_of.get(each, -1) for each in plan.hashes]
    columns = {name: np.append(values, "")[rows] for name, values in dataset.columns.items()}
    parts = [*cohort.parts, replace(dataset, columns=columns | {"hash": plan.hashes})]
    copies = find_copies(store, parts).groups if split.copies else identical_files(store, parts)
    groups = with_patients(copies, parts)
    return groups[: len(cohort)], groups[len(cohort) :]


def _refuse_leaks(
    store: Store, dataset: Dataset, cohort: Cohort, plan: Plan, folds: Sequence[Fold], split: Split
) -> None:
    groups, planned = _links(store, dataset, cohort, plan, split)
    leaks = sum(
        int(np.isin(groups[fold.test], planned[stored.train]).sum())
        for fold, stored in zip(folds, plan.folds, strict=True)
    )
    if leaks:
        trained = plan.setup.split
        option = "--no-copies" if trained.groups and not trained.copies else "--no-groups"
        cause = "before those links were known" if trained.groups and trained.copies else f"with {option}"
        raise DataError(
            f"{leaks} test images have a copy or a patient among the training rows of {plan.setup.name}, which was "
            f"trained {cause}. Train it again, or accept the leak with {option}."
        )

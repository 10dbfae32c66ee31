"""A request, checked and resolved against the store: its configurations, features, rows and folds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from featurestore.arrays import Indices
from featurestore.cohorts.cohort import Cohort, gather
from featurestore.cohorts.folds import Fold, Role, inner_folds, make_folds, with_defaults
from featurestore.cohorts.models import ALL, Plan, load_plan
from featurestore.cohorts.outdated import outdated_notes
from featurestore.errors import UsageError
from featurestore.evaluation import abridging, aims, trained_folds
from featurestore.evaluation.configurations import Configuration, configurations, with_covariates
from featurestore.evaluation.sources import Source, find
from featurestore.expressions import Term, group_names
from featurestore.learning.classifiers.argmax import Argmax
from featurestore.requests import EvaluateRequest
from featurestore.specs import stored_views
from featurestore.storage.store import Store

NO_PAIRS = "No fold tests two classes, and the scores of different folds' models cannot be ranked together."
_SPLITS_OF_A_BATCH = 5
"""Where a repeat is a single split, at least so many go together, so that each has others to calibrate on."""


@dataclass(frozen=True)
class Trial:
    request: EvaluateRequest
    """With its defaults filled in, and its datasets named with their versions."""
    configurations: list[Configuration]
    names: list[str]
    """Of the feature groups, as the results call them."""
    sources: dict[int, Source]
    """By their places in `names`."""
    plans: list[Plan]
    """Of the trained models among the sources."""
    cohort: Cohort
    folds: list[Fold]
    networks: list[str]
    """For each fold, which network of a trained model gives its features."""

    @property
    def left_out(self) -> int:
        """Test images that have a twin or a patient in training."""
        return int(np.any([fold.roles == Role.LEAKED for fold in self.folds], axis=0).sum())

    @property
    def mixed_folds(self) -> list[Fold]:
        """Those that test several classes, and so hold pairs for AUC."""
        return [fold for fold in self.folds if np.ptp(self.cohort.labels[fold.test])]

    @cached_property
    def kept_scores(self) -> int:
        """Of each prediction."""
        cohort, predictions = self.cohort, sum(len(fold.test) for fold in self.folds)
        if not cohort.classes:
            return len(cohort.task.names)
        largest_unit = 1 if cohort.units is None else int(np.bincount(cohort.units).max())
        return abridging.kept_scores(predictions, len(cohort.classes), largest_unit)

    @property
    def score_bytes(self) -> int:
        """The most memory that the run's scores take at once."""
        repeats, outputs = len({fold.repeat for fold in self.folds}), len(self.cohort.task.names)
        rows = sum(len(fold.test) for fold in self.folds) // max(repeats, 1)
        return abridging.score_bytes(rows, outputs, repeats, len(self.configurations), self.kept_scores)

    @property
    def is_abridged(self) -> bool:
        return self.kept_scores < len(self.cohort.task.names)

    @property
    def batches(self) -> list[Indices]:
        """The places of the folds that are swept together, and calibrate one another. Abridged, those of a repeat."""
        places, repeats = np.arange(len(self.folds)), len({fold.repeat for fold in self.folds})
        if not self.is_abridged:
            return [places]
        return np.array_split(places, repeats if repeats < len(places) else max(repeats // _SPLITS_OF_A_BATCH, 1))

    @property
    def can_calibrate(self) -> bool:
        """False where one split's network has seen every row that is not tested."""
        return len(self.folds) > 1 or self.networks == [ALL] or all(plan.has_validation for plan in self.plans)

    @property
    def decides(self) -> bool:
        """Whether a threshold or a blend is learnt from predictions for the training rows."""
        return bool(self.request.at or self.cohort.covariates)

    @property
    def network_knows_training_rows(self) -> bool:
        """As the one that `train` fits on all rows does."""
        return self._known_folds is not None

    @cached_property
    def _known_folds(self) -> tuple[Cohort, list[Fold]] | None:
        return trained_folds.rehearsed_folds(self.cohort, self.plans) if self.plans and self.networks == [ALL] else None

    def of_folds(self, places: Iterable[int]) -> "Trial":
        folds, networks = zip(*((self.folds[place], self.networks[place]) for place in places), strict=True)
        return replace(self, folds=list(folds), networks=list(networks))

    def rehearsal(self, place: int, enough: float = np.inf) -> "Trial":
        """The trial on folds of one fold's training rows, and on no more of those than test `enough` rows."""
        if self._known_folds:
            cohort, folds = self._known_folds
            networks = list(map(str, range(len(folds))))
        else:
            can_hold_out = self.networks == [ALL] or all(plan.has_validation for plan in self.plans)
            cohort, folds = self.cohort, inner_folds(self.cohort, self.folds[place]) if can_hold_out else []
            networks = [self.networks[place]] * len(folds)
        usable = [i for i, fold in enumerate(folds) if len(fold.test) and len(set(cohort.labels[fold.train])) > 1]
        usable = usable[: 1 + np.searchsorted(np.cumsum([len(folds[i].test) for i in usable]), enough)]
        return replace(self, cohort=cohort, folds=[folds[i] for i in usable], networks=[networks[i] for i in usable])

    def outdated(self, store: Store) -> list[str]:
        """Notes on the vectors and networks that an older decoder had a part in."""
        specs = store.features.specs() if self.plans else []
        sources = (source.of_network(name, specs) for source in self.sources.values() for name in self.networks)
        read = (spec for source in sources for spec in source.specs)
        return outdated_notes(store, self.cohort.parts, read, stored_views(self.request.views))


def resolve(store: Store, request: EvaluateRequest) -> Trial:
    terms, chosen = check(request)
    dataset = store.datasets.load(request.dataset)
    external = store.datasets.load(request.test_dataset) if request.test_dataset else None
    sources = find(store, terms, dataset)
    plans = plans_of(store, sources)
    models = list(plans.values())
    request = with_defaults(trained_folds.adopt_split(request, models))
    request = aims.with_units(request)
    aims.check_columns(request, dataset, external)
    cohort = gather(store, dataset, request, request, external, request.patient_ids)
    request = aims.settled(request, cohort)
    chosen = configurations(request, learner=cohort.task.learner)[1]
    aims.check_learners(chosen, cohort.task)
    rehearses = bool(cohort.covariates and chosen[1:]) if external else bool(request.at or cohort.covariates)
    _check_argmax(chosen, sources, plans, cohort)
    _check_choices(chosen, sources, plans, rehearses)
    if external:
        fold, unchecked = trained_folds.external_fold(store, dataset, cohort, models, request)
        folds, cohort = [fold], replace(cohort, unchecked=(*cohort.unchecked, *unchecked))
    elif models:
        folds = trained_folds.stored_folds(store, dataset, cohort, models, request)
    else:
        folds = make_folds(cohort, request)
    pinned = [f"{part.name}@{part.version}" for part in cohort.parts]
    request = replace(
        request,
        dataset=pinned[0],
        test_dataset=pinned[1] if external else None,
        clf=list(dict.fromkeys(each.classifier.name for each in chosen)),
        per_class=int(request.per_class) if request.per_class else None,
        scheduler=None,
    )
    networks = [ALL] if external else list(map(str, range(len(folds))))
    chosen = with_covariates(chosen, cohort.task) if cohort.covariate_values.size else chosen
    trial = Trial(request, chosen, group_names(terms), dict(enumerate(sources)), models, cohort, folds, networks)
    if request.rank_by == "auc" and cohort.classes and not trial.mixed_folds:
        raise UsageError(f"AUC cannot be measured. {NO_PAIRS} Use --rank-by balanced_accuracy.")
    return trial


def plans_of(store: Store, sources: Iterable[Source]) -> dict[str, Plan]:
    return {model: load_plan(store, model) for model in dict.fromkeys(each.spec.model for each in sources) if model}


def check(request: EvaluateRequest) -> tuple[list[Term], list[Configuration]]:
    """The request's feature groups and configurations, after refusing all that is wrong in the call itself."""
    with_defaults(request)
    stored_views(request.views)
    aims.check_aim(request)
    if request.test_dataset and (request.cv or request.repeats not in (None, 1)):
        raise UsageError("--test-dataset trains once, on all the chosen rows. Leave out --cv and --repeats.")
    if request.patient_ids not in ((None, "shared", "separate") if request.test_dataset else (None,)):
        raise UsageError("--patient-ids goes with --test-dataset, and takes shared or separate.")
    if request.per_class is not None and request.per_class < 1:
        raise UsageError("--per-class takes a number of rows from 1 up.")
    return configurations(request)


def _check_choices(chosen: list[Configuration], sources: list[Source], plans: dict[str, Plan], decides: bool) -> None:
    for each in chosen:
        for plan in filter(None, (plans.get(sources[group].spec.model) for group in each.groups)):
            if (each.classifier.choices or decides) and not plan.has_validation:
                raise UsageError(
                    f"{plan.setup.name} was trained with --validation 0, so {each.classifier.name} would choose on "
                    "rows that it knows. Name one setting, with no --at or --covariates, or train it again with "
                    "validation rows."
                )


def _check_argmax(chosen: list[Configuration], sources: list[Source], plans: dict[str, Plan], cohort: Cohort) -> None:
    for each in chosen:
        classifier = each.classifier.classifier
        if any(isinstance(member, Argmax) for member in getattr(classifier, "members", [classifier])):
            source = sources[each.groups[0]]
            plan = plans.get(source.spec.model)
            alone = len(each.groups) == 1 and not each.stages
            if not (alone and source.layer == "logits" and plan and plan.setup.classes == cohort.classes):
                raise UsageError(
                    f"argmax cannot classify {each.features}. It takes the logits alone of a network that was "
                    "trained on these classes, as in: --features rescnn:logits --clf argmax"
                )

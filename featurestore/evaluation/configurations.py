"""A request's expressions, as the list of configurations to try. Nothing here touches the store."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

from featurestore.errors import UsageError
from featurestore.expressions import Term, group_names, parse_chains
from featurestore.learning import registry
from featurestore.learning.learner import Selector
from featurestore.requests import EvaluateRequest
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.task import Task

MAX_CONFIGURATIONS = 5000


class Stage(NamedTuple):
    selector: Selector
    on: frozenset[int] | None
    """The feature groups that it is limited to."""


@dataclass(frozen=True)
class Configuration:
    groups: tuple[int, ...]
    """Places in the sweep's feature groups."""
    stages: tuple[Stage, ...]
    classifier: registry.Named
    features: str
    select: str
    covariates: bool = False
    """Whether they are joined to the images' answers or, where there is no group, stand alone."""

    @property
    def of_images(self) -> "Configuration":
        return replace(self, features=self.features.removesuffix(f"+{COVARIATES}"), covariates=False)

    @property
    def streams(self) -> bool:
        """Whether what first meets the stored columns takes all of them, and needs only sums over their rows."""
        for selector, on in self.stages:
            if on is None or on & set(self.groups):
                return selector.streams and (on is None or on >= set(self.groups))
        return self.classifier.classifier.streams

    def __str__(self) -> str:
        return " ".join(filter(None, [self.features, self.select, self.classifier.name]))


def configurations(
    request: EvaluateRequest, trusted: bool = True, learner: str = "lda"
) -> tuple[list[Term], list[Configuration]]:
    """The feature groups that the request names, and every configuration of them. `learner` is the default."""
    sums = parse_chains(request.features, "+")
    terms = list({str(term): term for terms in sums for term in terms}.values())
    selections = dict(_selection(chain, terms) for chain in parse_chains(request.select or "none", ">"))
    classifiers = registry.classifiers(learner if request.clf in (None, (), []) else request.clf, trusted)
    count = sum(2 ** len(each) - 1 if request.combine else 1 for each in sums) * len(selections) * len(classifiers)
    if not 0 < count <= MAX_CONFIGURATIONS:
        raise UsageError(f"That makes {count:,} configurations; a sweep takes from 1 to {MAX_CONFIGURATIONS:,}.")
    names = group_names(terms)
    subsets: dict[frozenset[int], tuple[int, ...]] = {}
    for each in sums:
        places = _places(each, terms)
        for size in range(1 if request.combine else len(places), len(places) + 1):
            for subset in combinations(places, size):
                subsets.setdefault(frozenset(subset), subset)
    return terms, [
        Configuration(groups, stages, classifier, "+".join(names[group] for group in groups), select)
        for groups, (select, stages), classifier in product(subsets.values(), selections.items(), classifiers)
    ]


def with_covariates(chosen: list[Configuration], task: Task) -> list[Configuration]:
    """The covariates alone, and each configuration without and with them."""
    alone = Configuration((), (), registry.classifiers(task.blender)[0], COVARIATES, "", covariates=True)
    joined = [replace(each, features=f"{each.features}+{COVARIATES}", covariates=True) for each in chosen]
    return [alone, *chosen, *joined]


def _places(concatenation: tuple[Term, ...], terms: list[Term]) -> list[int]:
    places: list[int] = []
    for term in concatenation:
        if terms.index(term) in places:
            raise term.error(f"{term} is in this concatenation twice.")
        places.append(terms.index(term))
    return places


def _selection(chain: tuple[Term, ...], terms: list[Term]) -> tuple[str, tuple[Stage, ...]]:
    if chain == (Term("none"),):
        return "", ()
    stages: list[Stage] = []
    for step in chain:
        selector, on = registry.selector(step)
        limited = frozenset(place for place, term in enumerate(terms) if _covers(on, term)) if on else None
        if on and not limited:
            raise step.error(f"on={on} is none of the features: {', '.join(map(str, terms))}.", at="on=")
        if on and any(stage.on is None for stage in stages):
            raise step.error("on= cannot follow a selector that has mixed the groups. Put this one first.")
        stages.append(Stage(selector, limited))
    return ">".join(map(str, chain)), tuple(stages)


def _covers(on: Term, term: Term) -> bool:
    marks = zip((on.size, on.layer, on.digest), (term.size, term.layer, term.digest), strict=True)
    return (
        on.name == term.name
        and on.settings.items() <= term.settings.items()
        and all(wanted in (None, actual) for wanted, actual in marks)
    )

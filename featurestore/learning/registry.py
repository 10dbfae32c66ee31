"""The names of classifiers and selectors, and how expressions become them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, filterfalse, product
from math import comb, prod
from typing import Any

from featurestore.errors import unknown
from featurestore.expressions import Term, parse_terms
from featurestore.learning.classifiers import argmax, elm, foreign, kelm, knn, lda, logreg, nb, ridge, svm, tree
from featurestore.learning.classifiers.recipes import recipe_of
from featurestore.learning.classifiers.tuned import Tuned
from featurestore.learning.classifiers.vote import Vote
from featurestore.learning.learner import Classifier, Selector
from featurestore.learning.selectors import anova, nca, pca, relieff

CLASSIFIERS: dict[str, type[Classifier]] = {
    "lda": lda.Lda,
    "svm": svm.Svm,
    "knn": knn.Knn,
    "nb": nb.NaiveBayes,
    "dt": tree.Tree,
    "kelm": kelm.Kelm,
    "elm": elm.Elm,
    "logreg": logreg.LogisticRegression,
    "ridge": ridge.Ridge,
    "argmax": argmax.Argmax,
}
SELECTORS: dict[str, type[Selector]] = {
    "relieff": relieff.ReliefF,
    "nca": nca.Nca,
    "anova": anova.Anova,
    "pca": pca.Pca,
}
DEFAULT_VOTERS = "lda,svm,nb,dt,knn"
MAX_ALTERNATIVES = 1000


@dataclass(frozen=True)
class Named:
    """A classifier under the expression that built it."""

    name: str
    classifier: Classifier
    choices: tuple[str, ...] = ()
    """The names of the members that it chooses between in each fold, if it chooses."""
    is_object: bool = False
    """Whether it was given as a scikit-learn object, which its name may not suffice to build."""


def classifiers(clf: Any, trusted: bool = True) -> list[Named]:
    """The classifiers that texts and scikit-learn objects stand for, each once."""
    found: dict[str, Named] = {}
    for each in clf if isinstance(clf, Sequence) and not isinstance(clf, str) else [clf]:
        if isinstance(each, str):
            found |= {str(term): classifier(term, trusted) for term in parse_terms(each)}
        elif (own := foreign.from_object(each)) not in [named.classifier for named in found.values()]:
            # scikit-learn shortens an object's text, so two that differ can read the same.
            stem = foreign.name_of(each)
            name = next(filterfalse(found.__contains__, chain([stem], (f"{stem} [{n}]" for n in count(2)))))
            found[name] = Named(name, own, is_object=True)
    return list(found.values())


def classifier(term: Term, trusted: bool = True) -> Named:
    _refuse_feature_marks(term)
    if term.name == "vote":
        return _vote(term, trusted)
    if term.name not in CLASSIFIERS and "." not in term.name:
        raise term.error(unknown("classifier", term.name, [*CLASSIFIERS, "vote"]))
    if prod(map(len, term.settings.values())) > MAX_ALTERNATIVES:
        raise term.error(f"A classifier may choose between {MAX_ALTERNATIVES} settings at most.")
    alternatives = [
        replace(term, settings={key: (value,) for key, value in zip(term.settings, values, strict=True)})
        for values in product(*term.settings.values())
    ]
    members = tuple(
        each.build(CLASSIFIERS[term.name])
        if term.name in CLASSIFIERS
        else foreign.from_import_path(each, each.single_settings(), trusted)
        for each in alternatives
    )
    if len(members) == 1:
        return Named(str(term), members[0])
    return Named(str(term), Tuned(members=members), tuple(map(str, alternatives)))


def recipes_of(classifiers: Iterable[Named]) -> dict[str, Any]:
    """For those that were given as objects, by name. It is None for one that holds other code than scikit-learn's."""
    objects = {each.name: each.classifier for each in classifiers if each.is_object}
    return {name: recipe_of(each.estimator) for name, each in objects.items() if isinstance(each, foreign.Foreign)}


def selector(term: Term) -> tuple[Selector, Term | None]:
    """The selector that a term stands for, and the feature group that its `on=` limits it to."""
    _refuse_feature_marks(term)
    if term.name not in SELECTORS:
        raise term.error(unknown("selector", term.name, [*SELECTORS, "none"]))
    settings = term.single_settings()
    on = settings.pop("on", None)
    return term.build(SELECTORS[term.name], settings), parse_terms(on)[0] if on else None


def _vote(term: Term, trusted: bool) -> Named:
    settings = dict(term.settings)
    best = replace(term, arguments=(), settings={k: settings.pop(k) for k in {"best"} & settings.keys()})
    vote = best.build(Vote)
    # Any other setting, such as balanced=true, is for the members.
    terms = [
        replace(each, settings={**settings, **each.settings}) for each in term.arguments or parse_terms(DEFAULT_VOTERS)
    ]
    members = [classifier(each, trusted) for each in terms]
    if vote.best and not 0 < comb(len(members), vote.best) <= MAX_ALTERNATIVES:
        raise term.error(f"Cannot try every {vote.best} of {len(members)} members.", at="best")
    vote.members = tuple(member.classifier for member in members)
    return Named(str(term), vote, tuple(member.name for member in members) if vote.best else ())


def _refuse_feature_marks(term: Term) -> None:
    if (term.size, term.layer, term.digest) != (None, None, None):
        raise term.error(f"{term.name} takes no size, layer or hash; those belong to feature groups.")

"""Expressions and options as the words of a paper."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from featurestore.errors import UsageError
from featurestore.expressions import Term, parse_chains, parse_terms
from featurestore.learning.registry import DEFAULT_VOTERS
from featurestore.specs import FUNCTION, IMPORTED, STAGES, Spec

_METHODS = {
    "lda": "linear discriminant analysis with shrinkage",
    "svm": "a support vector machine",
    "knn": "k-nearest neighbours",
    "nb": "Gaussian naive Bayes",
    "dt": "a decision tree",
    "kelm": "a kernel extreme learning machine",
    "elm": "an extreme learning machine",
    "logreg": "L2-penalised logistic regression",
    "ridge": "ridge-penalised least squares",
    "argmax": "the network's own output",
    "relieff": "ReliefF",
    "nca": "neighbourhood component analysis",
    "anova": "univariate F-tests",
    "pca": "principal component analysis",
}
_DESCRIPTORS = {"lbp": "local binary patterns", "hog": "histograms of oriented gradients", "pixels": "raw pixel values"}
_NETWORKS = {
    r"resnet(\d+)": r"ResNet-\1",
    r"densenet(\d+)": r"DenseNet-\1",
    r"vgg(\d+)": r"VGG-\1",
    r"efficientnet_b(\d)": r"EfficientNet-B\1",
    r"mobilenetv(\d)_100": r"MobileNetV\1",
    r"mobilenetv(\d)_(small|large)_100": r"MobileNetV\1-\2",
    r"convnext_([a-z]+)": r"ConvNeXt-\1",
}
_SETTINGS = {"top": "keeping {}", "on": "on {} alone", "kernel": "{} kernel", "c": "C of {}"}
_SWITCHES = {("balanced", "true"): "classes weighted equally", ("scale", "none"): "unscaled features"}
_SIGNS = {"=": "was", "!=": "was not", ">": "was over", ">=": "was at least", "<": "was under", "<=": "was at most"}


def series(words: Iterable[str], joint: str = "and") -> str:
    """`a, b and c`, or with semicolons where the words hold commas."""
    *most, last = words
    if any("," in re.sub(r"\(.*?\)", "", each) for each in (*most, last)):
        return "; ".join([*most, f"{joint} {last}"]) if most else last
    return f"{', '.join(most)} {joint} {last}" if most else last


def capitalised(words: str) -> str:
    """With the rest left as it is, as `AUC` must be."""
    return words[:1].upper() + words[1:]


def learner_term(name: str) -> Term | None:
    """None for a Python object whose text is no expression."""
    try:
        return parse_terms(name)[0]
    except UsageError:
        return None


def learner_words(name: str) -> str:
    if term := learner_term(name):
        return _method(term)
    outer, *inner = re.findall(r"(\w+)\(", name) or [name]
    return f"a {outer} of {series(inner)}" if inner else outer


def selection_words(chain: str) -> str:
    return " followed by ".join(map(_method, parse_chains(chain, ">")[0]))


def feature_words(term: Term, spec: Spec | None) -> str:
    """From a group's full name, and its spec if the store still has that."""
    name = _DESCRIPTORS.get(term.name) or _network(term.name)
    if spec and spec.extractor == IMPORTED:
        return f"{term.name} (computed elsewhere and imported)"
    details = [f"{term.size} by {term.size} pixels"] * bool(term.size) + list(_settings(term))
    if spec and spec.model:
        details.append("trained anew on the training images of each split")
    elif spec and spec.weights == "random":
        details.append("random weights")
    elif spec and spec.weights and spec.extractor != FUNCTION:
        details.append("our own fixed weights" if "weights" in spec.custom else "fixed pretrained weights")
    if term.layer == STAGES:
        details.append("all stages")
    elif term.layer == "logits" or (spec and spec.inner):
        details.append("logits" if term.layer == "logits" else f"layer {term.layer}")
    return f"{name} ({', '.join(details)})" if details else name


def condition_words(conditions: Mapping[tuple[str, str], Collection[str]]) -> str:
    return series(
        f"{column} {_SIGNS[sign]} "
        + series((value or "blank" for value in sorted(values)), "or" if sign in ("=", "!=") else "and")
        for (column, sign), values in conditions.items()
    )


def renaming_words(names: Mapping[str, str], rest: str | None) -> str:
    def fate(old: str, new: str) -> str:
        return "kept" if new == old else f"counted as {new}" if new else "dropped"

    pairs = [*names.items(), *([] if rest is None else [("every other label", rest)])]
    return series(f"{old or 'a blank'} was {fate(old, new)}" for old, new in pairs)


def _network(name: str) -> str:
    known = (found.expand(words) for pattern, words in _NETWORKS.items() if (found := re.fullmatch(pattern, name)))
    return next(known, name)


def _method(term: Term) -> str:
    name, details = _METHODS.get(term.name, term.name.rpartition(".")[2]), list(_settings(term))
    if term.name == "svm" and "kernel" not in term.settings:
        details.insert(0, "linear kernel")
    if term.name == "vote":
        best = f"the best {term.settings['best'][0]} of " if "best" in term.settings else ""
        name = f"a majority vote of {best}{series(map(_method, term.arguments or parse_terms(DEFAULT_VOTERS)))}"
    return f"{name} ({', '.join(details)})" if details else name


def _settings(term: Term) -> Iterator[str]:
    for key, values in term.settings.items():
        if (key, term.name) != ("best", "vote"):
            words = _SETTINGS.get(key.lower(), f"{key.replace('_', ' ')} of {{}}")
            own = [parse_terms(each)[0].name for each in values] if key == "on" else values
            yield _SWITCHES.get((key, "|".join(values).lower())) or words.format(series(own, "or"))

"""Any scikit-learn classifier or regressor."""

import ast
import re
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np

from featurestore.arrays import Matrix
from featurestore.errors import UsageError, unknown
from featurestore.expressions import Term
from featurestore.learning.classifiers.recipes import is_scikit_learn
from featurestore.learning.learner import Classifier, Rows, Solution, Training
from featurestore.learning.statistics import Scaler, Scaling, scaled
from featurestore.learning.targets import Classes, Numbers, Prediction, Target, highest


@dataclass(kw_only=True)
class Foreign(Classifier):
    """A clone of `estimator` for each fit, seeded if it takes a seed and has none."""

    estimator: Any = field(default=None)

    def __hash__(self) -> int:
        return id(self.estimator)

    def scaling(self) -> Scaling:
        return self.scale

    def learns(self, kind: type[Target]) -> bool:
        from sklearn.base import is_classifier

        return kind is (Classes if is_classifier(self.estimator) else Numbers)

    def learn(self, training: Training) -> Solution:
        from sklearn.base import clone

        design, estimator = training.design(self.scaling()), clone(self.estimator)
        unseeded = [
            key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, 0))
        # A copy, since other classifiers share these rows and some estimators write to theirs.
        estimator.fit(design.rows().copy(), design.target.values)
        return Estimated(design.scalers, estimator, design.classes if self.learns(Classes) else 0)


@dataclass(frozen=True, eq=False)
class Estimated:
    """The one solution that is more than arrays."""

    scalers: tuple[Scaler, ...]
    estimator: Any
    classes: int
    """0 for a regressor."""

    def __call__(self, test: Rows) -> Prediction:
        def ask(method: str) -> Matrix:
            return np.asarray(getattr(self.estimator, method)(np.hstack(scaled(test, self.scalers))), np.float64)

        if not self.classes:
            return highest(ask("predict").reshape(-1, 1))
        labels = ask("predict").ravel().astype(np.intp)
        for method in "predict_proba", "decision_function":
            if hasattr(self.estimator, method):
                scores = np.log(ask(method) + 1e-6) if method == "predict_proba" else ask(method)
                scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
                if scores.shape[1] == self.classes:
                    return Prediction(labels, scores)
        return Prediction(labels, np.eye(self.classes)[labels])


def from_import_path(term: Term, settings: dict[str, str], trusted: bool) -> Foreign:
    """The classifier that `package.module.Class(key=value)` names. Untrusted text may name only scikit-learn's."""
    from sklearn.base import ClassifierMixin, RegressorMixin

    module, _, name = term.name.rpartition(".")
    if not trusted and not is_scikit_learn(module):
        raise UsageError(f"A stored run may not import {term.name}. If you trust it, name it again with --clf.")
    try:
        kind = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise term.error(f"Cannot import {term.name}: {error}.") from None
    if not (isinstance(kind, type) and issubclass(kind, ClassifierMixin | RegressorMixin)):
        raise term.error(f"{term.name} is not a scikit-learn classifier or regressor.")
    known = kind._get_param_names()  # type: ignore[attr-defined,unused-ignore]
    values = {key: _literal(text) for key, text in settings.items() if key != "scale"}
    try:
        foreign = from_object(kind(**values))
    except TypeError as error:
        wrong = next((key for key in values if key not in known), None)
        raise term.error(unknown(f"{name} setting", wrong, known) if wrong else f"{error}.", at=wrong or "") from None
    return replace(foreign, scale=term.build(Foreign, {"scale": settings.get("scale", foreign.scale)}).scale)


def from_object(estimator: Any) -> Foreign:
    """An estimator as a classifier. It gets raw features if it needs them positive, or prepares them in a Pipeline."""
    from sklearn.base import BaseEstimator, is_classifier, is_regressor
    from sklearn.pipeline import Pipeline
    from sklearn.utils import get_tags

    if not (isinstance(estimator, BaseEstimator) and (is_classifier(estimator) or is_regressor(estimator))):
        raise UsageError(f"clf takes expressions and scikit-learn classifiers or regressors, not {estimator!r}.")
    parts = [each for each in (estimator, *estimator.get_params().values()) if isinstance(each, BaseEstimator)]
    raw = any(isinstance(each, Pipeline) or get_tags(each).input_tags.positive_only for each in parts)
    return Foreign(estimator=estimator, scale="none" if raw else "standard")


def name_of(estimator: Any) -> str:
    """The expression that would build an estimator, as far as its own text tells."""
    module = type(estimator).__module__.split("._")[0]
    return f"{module}.{' '.join(repr(estimator).split())}"


def is_foreign(name: str) -> bool:
    """Whether a classifier's name, or that of any of its members, is an import path."""
    return bool(re.search(r"[^\W\d]\w*\.[^\W\d]", name))


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text

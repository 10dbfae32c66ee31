"""Every classifier and selector as a scikit-learn estimator, with the same settings as its parameters."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self, get_type_hints

import msgspec
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurestore.arrays import Array, Mask, Matrix
from featurestore.errors import UsageError
from featurestore.learning import registry
from featurestore.learning.classifiers import elm, kelm, knn, lda, logreg, nb, svm, tree
from featurestore.learning.learner import Classifier, Guard, Prediction, Rows, Solution, Training
from featurestore.learning.selectors import anova, nca, pca, relieff
from featurestore.learning.statistics import Block, Target

_FLOATS = [np.float64, np.float32]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    __eq__, __hash__ = object.__eq__, object.__hash__

    def _prepare(self: Any, X: Any, y: Any, groups: Any = None) -> tuple[Any, Array, Training]:
        """A copy of the settings, checked; the classes; and the rows to learn from."""
        hints, values = get_type_hints(type(self), include_extras=True), {}
        for key in (each.name for each in fields(self)):
            value = getattr(self, key)
            try:
                values[key] = msgspec.convert(value.item() if isinstance(value, np.generic) else value, hints[key])
            except msgspec.ValidationError as error:
                raise UsageError(f"{key}={value!r} does not suit {type(self).__name__}: {error}.") from None
        X, y = validate_data(self, X, y, dtype=_FLOATS, order="C")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        guard = Guard.of_independent(len(X))
        if groups is not None:
            guard = replace(guard, groups=np.unique(groups, return_inverse=True)[1])
        return replace(self, **values), classes, Training([Block(X)], Target(labels), guard)

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        rows: Matrix = validate_data(self, X, dtype=_FLOATS, order="C", reset=False)
        return rows


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` keeps related rows together where settings or voters are chosen on inner folds."""
        learner, self.classes_, training = self._prepare(X, y, groups)
        self.model_ = training.model(learner)
        return self

    def predict(self, X: Any) -> Array:
        labels = self._prediction(X).labels
        return self.classes_[labels]

    def _prediction(self, X: Any) -> Prediction:
        return Rows([Block(self._rows(X))]).predicted(self.model_)


class _Probabilities(_Classifier):
    def predict_proba(self, X: Any) -> Matrix:
        return self._prediction(X).scores


class _Margins(_Classifier):
    def decision_function(self, X: Any) -> Matrix:
        scores = self._prediction(X).scores
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class _Reducer(_Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        learner, _, training = self._prepare(X, y)
        self.reduction_ = learner.learn(training.design(learner.scaling()))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Selector(SelectorMixin, _Reducer):  # type: ignore[misc]
    @property
    def weights_(self) -> Array:
        return np.asarray(self.reduction_.weights)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.reduction_.columns)


class LDA(_Probabilities, lda.Lda): ...


class SVM(_Margins, svm.Svm): ...


class KNN(_Probabilities, knn.Knn): ...


class NaiveBayes(_Probabilities, nb.NaiveBayes): ...


class Tree(_Probabilities, tree.Tree): ...


class KELM(_Margins, kelm.Kelm): ...


class ELM(_Margins, elm.Elm): ...


class LogisticRegression(_Probabilities, logreg.LogisticRegression): ...


@dataclass(eq=False, repr=False)
class Expression(_Margins, Classifier):
    """Whatever `--clf` can say, such as `vote(best=3)` or `svm(c=0.1|1|10)`."""

    clf: str = "vote(lda,svm,knn)"

    def learn(self, training: Training) -> Solution:
        (named,) = registry.classifiers(self.clf)
        return named.classifier.learn(training)


class ReliefF(_Selector, relieff.ReliefF): ...


class NCA(_Selector, nca.Nca): ...


class Anova(_Selector, anova.Anova): ...


class PCA(TransformerMixin, _Reducer, pca.Pca):  # type: ignore[misc]
    def fit(self, X: Any, y: Any = None) -> Self:
        return super().fit(X, np.zeros(len(validate_data(self, X)), int))

    def transform(self, X: Any) -> Matrix:
        rows = self._rows(X)
        return np.asarray(self.reduction_(rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

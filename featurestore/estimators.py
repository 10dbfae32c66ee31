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
from featurestore.learning.classifiers import elm, kelm, knn, lda, logreg, nb, ridge, svm, tree
from featurestore.learning.learner import Classifier, Guard, Rows, Solution, Training
from featurestore.learning.selectors import anova, nca, pca, relieff
from featurestore.learning.statistics import Block
from featurestore.learning.targets import Classes, Prediction, softmax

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
        return replace(self, **values), classes, Training([Block(X)], Classes(labels), guard)

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        rows: Matrix = validate_data(self, X, dtype=_FLOATS, order="C", reset=False)
        return rows


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from X (n, p) and labels y. `groups` (n,) keeps related rows together in any inner folds."""
        learner, self.classes_, training = self._prepare(X, y, groups)
        self.model_, self.approximation_ = training.model(learner), learner.approximation(len(training.target.labels))
        return self

    def predict(self, X: Any) -> Array:
        labels = self._prediction(X).labels
        return self.classes_[labels]

    def _prediction(self, X: Any) -> Prediction:
        return Rows([Block(self._rows(X))]).predicted(self.model_)


class _Logits(_Classifier):
    def predict_proba(self, X: Any) -> Matrix:
        """The model's own probabilities (n, classes). Unlike those of `evaluate`, they are not calibrated."""
        return softmax(self._prediction(X).scores)


class _Shares(_Classifier):
    def predict_proba(self, X: Any) -> Matrix:
        """Each class's share (n, classes) of the training rows that decide. They are not calibrated."""
        return self._prediction(X).scores


class _Margins(_Classifier):
    def decision_function(self, X: Any) -> Matrix:
        """Scores (n, classes), highest for the predicted class; for two classes (n,), positive for the second."""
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


class LDA(_Logits, lda.Lda):
    """Linear discriminant analysis: Gaussian classes that share one covariance. A good first choice.

    Parameters
    ----------
    shrinkage
        From 0 to 1, how far the covariance is shrunk toward its mean variance; by default p / (p + 4n) for n rows
        of p columns. 0 uses the pseudo-inverse.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.LDA().fit(X, y).score(X, y) > 0.9
    True
    """


class SVM(_Margins, svm.Svm):
    """Support vector machines, one for each pair of classes.

    `decision_function` gives the margin of two classes, and of more each one's worst margin against another.

    Parameters
    ----------
    kernel
        `"linear"`, `"rbf"` or `"poly"`.
    c
        The cost of a row inside the margin; by default 10 / p for the linear kernel on p columns, and 10 otherwise.
    width
        What squared distances or products are divided by in the kernel; by default p.
    degree, offset
        The power of the polynomial kernel, and what is added to x·y / width in it.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    landmarks
        How many training rows to approximate the kernel from. By default the fit is exact up to 20,000 rows, and
        takes 6,144 of more. As many as there are rows makes it exact. The linear kernel needs none.
    seed
        Fixes which rows those are.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.SVM(kernel="rbf").fit(X, y).score(X, y) > 0.9
    True
    """


class KNN(_Shares, knn.Knn):
    """The commonest class among the nearest training rows, in Euclidean distance.

    Parameters
    ----------
    k
        How many neighbours vote. A tie goes to the first class.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.KNN(k=3).fit(X, y).score(X, y) > 0.9
    True
    """


class NaiveBayes(_Logits, nb.NaiveBayes):
    """Gaussian naive Bayes, which takes the columns to be independent within a class.

    Parameters
    ----------
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.NaiveBayes().fit(X, y).score(X, y) > 0.9
    True
    """


class Tree(_Shares, tree.Tree):
    """A decision tree: CART with Gini impurity, and no randomness.

    Parameters
    ----------
    leaf
        The fewest rows that a leaf may have.
    split
        The fewest rows that a node needs to be split.
    depth
        The most levels; by default there is no limit.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.Tree(depth=3).fit(X, y).score(X, y) > 0.9
    True
    """


class KELM(_Margins, kelm.Kelm):
    """The kernel extreme learning machine: kernel ridge regression on targets of ±1.

    Parameters
    ----------
    kernel
        `"rbf"`, `"linear"`, `"poly"`, `"sigmoid"`, `"laplacian"` or `"wavelet"`.
    c
        The inverse of the ridge: a higher one fits the training rows more closely.
    width
        What distances or products are divided by in the kernel; by default 2p for p columns.
    degree, offset
        The power of the polynomial kernel, and what is added to x·y / width in it and in the sigmoid.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    landmarks
        How many training rows to approximate the kernel from. By default the fit is exact up to 20,000 rows, and
        takes 6,144 of more. As many as there are rows makes it exact. The linear kernel needs none.
    seed
        Fixes which rows those are.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.KELM(c=10).fit(X, y).score(X, y) > 0.9
    True
    """


class ELM(_Margins, elm.Elm):
    """The extreme learning machine: random sigmoid units under a ridge output.

    Parameters
    ----------
    units
        How many random units there are.
    c
        The inverse of the ridge: a higher one fits the training rows more closely.
    seed
        Fixes the units' weights.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.ELM(c=10).fit(X, y).score(X, y) > 0.9
    True
    """


class LogisticRegression(_Logits, logreg.LogisticRegression):
    """Multinomial logistic regression with an L2 penalty: the linear probe.

    Parameters
    ----------
    c
        The inverse of the penalty: a higher one fits the training rows more closely.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.LogisticRegression().fit(X, y).score(X, y) > 0.9
    True
    """


class Ridge(_Margins, ridge.Ridge):
    """Ridge regression on targets of ±1.

    Parameters
    ----------
    penalty
        The cost of squared weights; by default the one that predicts each of `fit`'s groups best from the others.
    balanced
        Whether to weight the classes equally, whatever their sizes.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.Ridge().fit(X, y).score(X, y) > 0.8
    True
    """


@dataclass(eq=False, repr=False)
class Expression(_Margins, Classifier):
    """Whatever `--clf` can say, such as a vote or a choice between settings.

    Parameters
    ----------
    clf
        One classifier's expression, such as `"vote(best=3)"` or `"svm(c=0.1|1|10)"`.
    scale
        Not used: give it inside the expression.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.Expression(clf="svm(c=0.1|1|10)").fit(X, y).score(X, y) > 0.9
    True
    """

    clf: str = "vote(lda,svm,knn)"

    def learn(self, training: Training) -> Solution:
        (named,) = registry.classifiers(self.clf)
        return named.classifier.learn(training)


class ReliefF(_Selector, relieff.ReliefF):
    """Keeps the columns in which rows differ more from other classes' near rows than from their own class's.

    Parameters
    ----------
    top
        How many columns to keep; by default all whose `weights_` are above 0.
    k
        How many near rows of each class are compared.
    scale
        Not used: each column is scaled by its range.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.ReliefF(top=2).fit_transform(X, y).shape
    (150, 2)
    """


class NCA(_Selector, nca.Nca):
    """Neighbourhood component selection: a weight per column, fitted so that near rows share a class.

    Parameters
    ----------
    top
        How many columns to keep; by default all whose `weights_` pass the threshold.
    threshold
        The weight that a column must pass; by default 0.02 times the highest, or 0.02 if that is more.
    penalty
        The cost of squared weights; by default 1 / n for n rows. A higher one keeps fewer columns.
    sigma
        The width of a neighbourhood.
    full
        Up to this many rows are fitted all at once; more, in batches.
    seed
        Fixes those batches.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.NCA(top=2).fit_transform(X, y).shape
    (150, 2)
    """


class Anova(_Selector, anova.Anova):
    """Keeps the columns with the most variance between the classes, over that within them.

    Parameters
    ----------
    top
        How many columns to keep.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.Anova(top=2).fit_transform(X, y).shape
    (150, 2)
    """


class PCA(TransformerMixin, _Reducer, pca.Pca):  # type: ignore[misc]
    """Projects on the directions of most variance.

    Give a classifier that follows `scale="none"`: standardising would make the last components count like the first.

    Parameters
    ----------
    top
        How many components to keep, if the rows span as many.
    scale
        `"standard"` standardises each column on the training rows; `"none"` takes them as they are.

    Examples
    --------
    >>> import featurestore as fs
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fs.estimators.PCA(top=2).fit_transform(X, y).shape
    (150, 2)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        return super().fit(X, np.zeros(len(validate_data(self, X)), int))

    def transform(self, X: Any) -> Matrix:
        rows = self._rows(X)
        return np.asarray(self.reduction_(rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

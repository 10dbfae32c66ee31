"""The usual script: python evaluate_loop.py CLASSIFIERS all|combine plain|intel GROUP.npz ..."""

import itertools
import sys

import numpy as np

names, subsets, library, *files = sys.argv[1:]


def make(name, n, p):
    """Only what is asked for is imported, as in a script that was written for one job."""
    if name == "lda":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=p / (p + 4 * n))
    if name == "svm":
        from sklearn.svm import SVC

        return SVC(kernel="linear", C=10 / p)
    if name == "knn":
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(7)
    if name == "nb":
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB()
    if name == "dt":
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(min_samples_leaf=3, min_samples_split=10)
    if name == "kelm":
        from sklearn.kernel_ridge import KernelRidge

        return KernelRidge(kernel="rbf", gamma=1 / (2 * p), alpha=0.01)
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=1000)


def score(name, X, y, train, test):
    if library == "intel":
        from sklearnex import patch_sklearn

        patch_sklearn(verbose=False)
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), make(name, len(train), X.shape[1]))
    if name != "kelm":
        return model.fit(X[train], y[train]).score(X[test], y[test])
    outputs = model.fit(X[train], 2 * np.eye(y.max() + 1, dtype=X.dtype)[y[train]] - 1).predict(X[test])
    return np.mean(outputs.argmax(axis=1) == y[test])


if __name__ == "__main__":
    from joblib import Parallel, delayed
    from sklearn.model_selection import StratifiedKFold

    groups = [np.load(file)["X"] for file in files]
    y = np.unique(np.load(files[0])["label"], return_inverse=True)[1]
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))
    sizes = range(1, len(groups) + 1) if subsets == "combine" else [len(groups)]
    matrices = (np.hstack(subset) for size in sizes for subset in itertools.combinations(groups, size))
    jobs = (delayed(score)(name, X, y, *fold) for X in matrices for name in names.split(",") for fold in folds)
    # Starting processes does not pay on a small set, and these classifiers use every core by themselves.
    threaded = len(y) < 1000 or names in ("knn", "nb")
    print(np.reshape(Parallel(1 if threaded else -1)(jobs), (-1, 5)).mean(axis=1).max())

"""The usual script for findings or a number: python task_loop.py LEARNERS STUDY.npz GROUP.npz ...

STUDY.npz holds `y`, `group` and `fold`. For every combination of the groups and each learner, it prints the mean
AUC within the folds, or the MAE.
"""

import itertools
import sys

import numpy as np


def make(name, n, p, is_number):
    if name == "lda":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=p / (p + 4 * n))
    if name == "knn":
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        return (KNeighborsRegressor if is_number else KNeighborsClassifier)(7)
    if name == "kelm":
        from sklearn.kernel_ridge import KernelRidge

        return KernelRidge(kernel="rbf", gamma=1 / (2 * p), alpha=0.01)
    from sklearn.linear_model import Ridge, RidgeCV
    from sklearn.model_selection import GridSearchCV, GroupKFold

    alphas = p * 4.0 ** np.arange(-2, 5)
    if name == "ridge-by-image":  # quick, but it tunes with a patient's other images in training
        return RidgeCV(alphas)
    return GridSearchCV(Ridge(), {"alpha": alphas}, scoring="neg_mean_squared_error", cv=GroupKFold(5))


def predict(name, X, y, groups, test):
    from sklearn.preprocessing import StandardScaler

    scaler, is_number = StandardScaler().fit(X[~test]), y.ndim == 1
    known, new, y = scaler.transform(X[~test]), scaler.transform(X[test]), y[~test].astype(np.float32)
    model = make(name, *known.shape, is_number)
    if is_number:
        return (
            model.fit(known, y - y.mean(), **{"groups": groups[~test]} if name == "ridge" else {}).predict(new)
            + y.mean()
        )
    if name == "lda":
        return np.column_stack([model.fit(known, column).decision_function(new) for column in y.T])
    if name == "knn":
        return np.column_stack([each[:, 1] for each in model.fit(known, y).predict_proba(new)])
    return model.fit(known, 2 * y - 1).predict(new)


def measure(y, tests, outputs):
    from sklearn.metrics import roc_auc_score

    if y.ndim == 1:
        return np.abs(np.hstack([y[test] for test in tests]) - np.hstack(outputs)).mean()
    areas = [roc_auc_score(y[test], own, average=None) for test, own in zip(tests, outputs, strict=True)]
    pairs = [y[test].sum(axis=0) * (1 - y[test]).sum(axis=0) for test in tests]
    return np.average(areas, axis=0, weights=pairs).mean()


if __name__ == "__main__":
    from joblib import Parallel, delayed

    names, study, *files = sys.argv[1:]
    y, groups, folds = map(np.load(study).get, ("y", "group", "fold"))
    matrices, tests = [np.load(file)["X"] for file in files], [folds == fold for fold in np.unique(folds)]
    subsets = [each for size in range(len(files)) for each in itertools.combinations(matrices, size + 1)]
    trials = itertools.product(map(np.hstack, subsets), names.split(","), tests)
    outputs = Parallel(-1)(delayed(predict)(name, X, y, groups, test) for X, name, test in trials)
    print(*(measure(y, tests, outputs[start : start + len(tests)]) for start in range(0, len(outputs), len(tests))))

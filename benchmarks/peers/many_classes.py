"""The usual script for LDA with repeats, which keeps its probabilities: python many_classes.py GROUP.npz REPEATS OUT"""

import sys

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

file, repeats, out = sys.argv[1:]
X, y = np.load(file)["X"], np.unique(np.load(file)["label"], return_inverse=True)[1]
scores, kept = [], []
for train, test in RepeatedStratifiedKFold(n_splits=5, n_repeats=int(repeats), random_state=0).split(X, y):
    model = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()).fit(X[train], y[train])
    kept.append(probabilities := model.predict_proba(X[test]))
    predicted, auc = probabilities.argmax(axis=1), roc_auc_score(y[test], probabilities, multi_class="ovr")
    scores.append((balanced_accuracy_score(y[test], predicted), f1_score(y[test], predicted, average="macro"), auc))
np.savez(out, *kept)
print(np.mean(scores, axis=0))

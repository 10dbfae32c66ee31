"""What an expert would write to take in a file of vectors: python import_vectors.py FILE OUT.npz"""

import sys

import numpy as np

file, out = sys.argv[1:]
if file.endswith(".npz"):
    arrays = np.load(file)
    X, paths, labels = arrays["X"], arrays["path"], arrays["label"]
elif file.endswith(".h5"):
    import h5py

    arrays = h5py.File(file)
    X, paths, labels = arrays["X"][:], arrays["path"].asstr()[:], arrays["label"].asstr()[:]
elif file.endswith(".mat"):
    from scipy.io import loadmat

    arrays = loadmat(file, squeeze_me=True, variable_names=["X", "path", "label"])
    X, paths, labels = arrays["X"], arrays["path"], arrays["label"]
else:
    import pandas as pd

    frame = pd.read_csv(file) if file.endswith(".csv") else pd.read_parquet(file)
    X, paths, labels = frame.filter(regex=r"\.\d+$").to_numpy(np.float32), frame["path"], frame["label"]
paths, labels = np.array(paths, str), np.array(labels, str)
assert np.isfinite(X).all() and len(set(paths)) == len(X)
order = np.argsort(paths)
np.savez(out, X=X[order], path=paths[order], label=labels[order])

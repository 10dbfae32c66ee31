"""How often models of chest X-rays flag other pictures as unfamiliar, and how often they flag new patients' X-rays."""

import re

import numpy as np

import featurestore as fs
from featurestore.prediction.novelty import envelopes_of, novelty

PATIENT = r"person\d+_[a-z]+|(?:NORMAL2-)?IM-\d+"
SETS = {
    "kermany-224/*/*/*": 6000,
    "flowers-augmented/*/*": 300,
    "kather-150/*/*": 300,
    "odir-224/images/*": 200,
    "ct-224/images/*/*": 200,
    "cohen/images/*": 200,
}
"""With about how many of each are taken."""
MODELS = [("efficientnet_b0", 4300), ("hog", 4300), ("lbp", 4300), ("lbp+hog", 4300), ("efficientnet_b0", 100)]


def cases(bench):
    def flagged():
        store, names = fs.Store(bench.scratch / "unfamiliar"), [glob.partition("/")[0] for glob in SETS]
        for name, (glob, count) in zip(names, SETS.items(), strict=True):
            files = sorted(bench.data.glob(glob))
            files = files[:: max(len(files) // count, 1)]
            fs.extract(store, "efficientnet_b0,lbp,hog", images=files, dataset=name, pattern="(?P<label>)")
        paths = store.datasets.load(names[0])["path"]
        patients = np.unique([re.search(PATIENT, path)[0] for path in paths], return_inverse=True)[1]
        for features, count in MODELS:
            xrays, *others = (
                [fs.export(store, each, dataset=name).X for each in features.split("+")] for name in names
            )
            shares = []
            for seed in range(5):
                groups = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
                order = np.argsort(groups, kind="stable")
                envelopes = envelopes_of([each[order[:count]] for each in xrays], groups[order[:count]])
                tests = [[each[order[-1500:]] for each in xrays], *others]
                shares.append([(novelty(envelopes, test) > 1).mean() for test in tests])
            means = ", ".join(f"{name} {share:.1%}" for name, share in zip(names, np.mean(shares, axis=0), strict=True))
            bench.fact(f"Flagged by {features} of {count:,} X-rays: {means}")

    return [flagged]

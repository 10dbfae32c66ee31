import numpy as np
import pytest

import featurestore as fs


def test_a_column_that_is_the_label_is_refused(stocked):
    rows = stocked.datasets.load()
    X = np.random.default_rng(0).normal(size=(len(rows), 4))
    X[:, 3] = np.unique(rows["label"], return_inverse=True)[1] + 1
    with pytest.raises(fs.DataError, match="Column 4 of the vectors is the label"):
        fs.import_features(stocked, X, rows["path"], name="leaky")
    assert fs.import_features(stocked, X[:, :3], rows["path"], name="leaky").imported == len(rows)

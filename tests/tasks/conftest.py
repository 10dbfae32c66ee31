import numpy as np
import pandas as pd
import pytest

import featurestore as fs


@pytest.fixture(scope="session")
def make_clinic():
    """A store of two eyes a patient, whose features `x` show an age and three findings. `noise` shows nothing."""

    def make(folder, patients=150, seed=0, dataset="clinic", **changed):
        random, owners = np.random.default_rng(seed), np.arange(patients).repeat(2)
        hidden = random.normal(size=(patients, 4))[owners]
        ticks = (hidden[:, :3] + hidden[:, 3:] / 2 > [0, 0.5, 1]).astype(int)
        table = pd.DataFrame(ticks, columns=list("ABC")).assign(
            path=[f"{dataset}/{owner}-{row % 2}.png" for row, owner in enumerate(owners)],
            label=["|".join(np.array(list("ABC"))[row == 1]) or "(no finding)" for row in ticks],
            group=[f"{dataset}{owner}" for owner in owners],
            age=(60 + 10 * hidden[:, 3]).round().astype(int),
            sex=np.array(["F", "M"])[random.integers(2, size=patients)][owners],
            eye=["left", "right"] * patients,
            site=np.array(["north", "south", "west"])[owners % 3],
        )
        table = table.assign(**changed).dropna(axis="columns", how="all")
        X = np.hstack([hidden, np.zeros((len(owners), 8))]) + random.normal(size=(len(owners), 12))
        for name, values in ("x", X), ("noise", random.normal(size=X.shape)):
            fs.import_features(folder / "store", values, table, name=name, dataset=dataset)
        return fs.Store(folder / "store"), table.set_index("path").assign(**{f"x{c}": X[:, c] for c in range(12)})

    return make


@pytest.fixture
def clinic(make_clinic, tmp_path):
    return make_clinic(tmp_path)

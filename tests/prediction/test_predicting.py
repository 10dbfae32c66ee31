import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import featurestore as fs
from featurestore.errors import DataError, UsageError


class Mine(GaussianNB):
    pass


@pytest.fixture
def new(make_images, tmp_path):
    return make_images(tmp_path / "new", "abc", count=4, seed=8)


def test_predictions_are_those_of_an_external_test(stocked, new, fstore, tmp_path):
    ask = {"features": "lbp+hog", "select": "anova(on=hog,top=20)", "views": "flip", "dataset": "pictures"}
    run = fs.evaluate(stocked, clf="lda,knn", combine=True, **ask)
    rank = 1 + [(each.features, each.clf) for each in run.results].index(("lbp+hog", "lda"))
    (new / "broken.png").write_bytes(b"")
    assert "broken.png" in fstore("predict", "last", new, "--config", rank, "--out", "new.csv").stderr
    fs.add(stocked, new)
    expected = fs.evaluate(stocked, test_dataset="new", **ask).predictions().to_pandas().sort_values("path")
    found = pd.read_csv(tmp_path / "new.csv")
    assert found.predicted.tolist() == expected.predicted.tolist() == expected.label.tolist()
    np.testing.assert_allclose(found.filter(like="score_"), expected.filter(like="score_"), atol=1e-4)


def test_a_foreign_classifier_must_be_named_again(stocked, new):
    run = fs.evaluate(stocked, "pixels", Mine())
    with pytest.raises(UsageError, match="name it again"):
        fs.predict(stocked, run.id, new)
    assert len(fs.predict(stocked, run.id, new, clf=Mine()).to_pandas()) == 12


def test_similar_finds_the_image_itself_and_then_scikit_learns_neighbours(stocked, stock, fstore, tmp_path):
    original = next(stock.glob("pictures/train/b/*"))
    found = json.loads(fstore("similar", shutil.copy(original, tmp_path), "--features", "lbp", "--json").stdout)
    assert found["neighbours"][0] == {"path": f"train/b/{original.name}", "label": "b", "distance": 0}
    stored = fs.export(stocked, "lbp")
    rows = scale(stored.X.astype(float))
    _, (nearest,) = (
        NearestNeighbors().fit(rows).kneighbors(rows[stored.rows["path"] == found["neighbours"][0]["path"]], 10)
    )
    assert [each["path"] for each in found["neighbours"]] == stored.rows["path"][nearest].tolist()


class TestTrainedFeatures:
    @pytest.fixture(scope="class")
    @classmethod
    def trained(cls, stock, tmp_path_factory):
        store = fs.Store(shutil.copytree(stock / "store", tmp_path_factory.mktemp("trained") / "store"))
        fs.train(store, "rescnn", cv=3, seed=2, epochs=3)
        return store

    def test_they_bring_their_folds_and_keep_validation_rows(self, trained):
        run = fs.evaluate(trained, "rescnn+lbp", "lda,vote(best=3)")
        plain = fs.evaluate(trained, "lbp", cv=3, seed=2)
        assert ((run.arrays["role"] == 3) == (plain.arrays["role"] == 3)).all()
        assert (run.arrays["role"] == 2).any(axis=1).all()
        assert run.results[0].accuracy > 0.9

    def test_argmax_is_the_networks_own_prediction(self, trained):
        run = fs.evaluate(trained, "rescnn:logits", "argmax")
        for spec in (each for each in trained.features.specs() if each.network.isdigit()):
            own = run.tally.folds == int(spec.network)
            logits = trained.features[spec].read(run.texts("hash")[run.tally.rows[own]], "logits")
            assert (run.tally.predicted[0, own] == logits.argmax(axis=1)).all()
        with pytest.raises(UsageError, match="argmax cannot classify"):
            fs.evaluate(trained, "rescnn", "argmax")

    @pytest.mark.parametrize("other", [{"cv": 5}, {"seed": 0}, {"repeats": 2}, {"cv": "split"}])
    def test_other_folds_are_refused(self, trained, other):
        with pytest.raises(UsageError, match="images that it has seen"):
            fs.evaluate(trained, "rescnn", **other)

    def test_fewer_rows_keep_their_folds(self, trained):
        whole, part = (
            fs.evaluate(trained, "rescnn", where=where).predictions().to_pandas() for where in ((), "label!=c")
        )
        assert len(part.merge(whole, on=["hash", "fold"])) == len(part) == 60

    def test_new_images_are_labelled_by_the_network_of_all_rows(self, trained, new):
        found = fs.predict(trained, fs.evaluate(trained, "rescnn"), new).to_pandas()
        assert (found.predicted == found.path.str[0]).mean() > 0.9

    def test_patients_that_are_named_after_training_make_a_leak(self, trained, stock, tmp_path):
        store = fs.Store(shutil.copytree(trained.location, tmp_path / "store"))
        fs.add(store, stock / "pictures", dataset="pictures", pattern=r"(?P<group>\w\d)\d-(?P<site>site\d)")
        with pytest.raises(DataError, match="before those links were known"):
            fs.evaluate(store, "rescnn")

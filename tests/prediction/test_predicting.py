import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from PIL import Image
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale
from sklearn.svm import SVC

import featurestore as fs
from featurestore.errors import DataError, UsageError
from featurestore.expressions import Term
from featurestore.learning.classifiers.foreign import from_import_path
from featurestore.learning.classifiers.recipes import rebuilt, recipe_of
from featurestore.storage.folder import Folder


class Mine(GaussianNB):
    pass


def test_predictions_are_those_of_an_external_test(stocked, new, fstore, tmp_path):
    ask = {"features": "lbp+hog", "select": "anova(on=hog,top=20)", "views": "flip", "dataset": "pictures"}
    run = fs.evaluate(stocked, clf="lda,knn", combine=True, **ask)
    rank = 1 + [(each.features, each.clf) for each in run.results].index(("lbp+hog", "lda"))
    (new / "broken.png").write_bytes(b"")
    assert "broken.png" in fstore("predict", "last", new, "--config", rank, "--out", "new.csv").stderr
    fs.extract(stocked, "lbp@32,hog@32", images=new)
    expected = fs.evaluate(stocked, test_dataset="new", **ask).predictions().to_pandas().sort_values("path")
    found = pd.read_csv(tmp_path / "new.csv")
    assert found.predicted.tolist() == expected.predicted.tolist() == expected.label.tolist()
    np.testing.assert_allclose(found.filter(like="score_"), expected.filter(like="score_"), atol=1e-4)


def test_a_foreign_classifier_must_be_named_again(stocked, new):
    run = fs.evaluate(stocked, "pixels", Mine())
    with pytest.raises(UsageError, match="name it again"):
        fs.predict(stocked, run.id, new)
    assert len(fs.predict(stocked, run.id, new, clf=Mine()).to_pandas()) == 12


def test_a_pipeline_is_built_again_from_the_run(stocked, new):
    steps = FunctionTransformer(np.sqrt), StandardScaler(), SelectKBest(f_classif, k=9), SVC(class_weight={0: 2})
    search = GridSearchCV(make_pipeline(*steps), {"svc__C": np.array([0.001, 1])}, cv=StratifiedKFold(2))
    run = fs.evaluate(stocked, "pixels", search, cv=2)
    found = fs.predict(stocked, run.id, new).scores
    np.testing.assert_array_equal(found, fs.predict(stocked, run.id, new, clf=search).scores)
    fs.extract(stocked, "pixels@8", images=new)
    expected = fs.evaluate(stocked, "pixels", search, dataset="pictures", test_dataset="new").predictions().to_pandas()
    np.testing.assert_allclose(found, expected.sort_values("path").filter(like="score_"), atol=1e-5)


def test_a_pipeline_with_the_users_own_code_must_be_given_again(stocked, new):
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[:, :30]), GaussianNB())
    run = fs.evaluate(stocked, "pixels", pipeline, cv=2)
    with pytest.raises(UsageError, match="name it again"):
        fs.predict(stocked, run.id, new)
    assert len(fs.predict(stocked, run.id, new, clf=pipeline).labels) == 12


@pytest.mark.parametrize(
    "recipe", [{"pathlib.Path": {}}, {"function": "numpy.load"}, {"sklearn.utils._bunch.Bunch": {}}, {"numpy.exp": {}}]
)
def test_a_recipe_builds_nothing_but_estimators(recipe):
    with pytest.raises(ValueError, match=r"is no"):
        rebuilt(recipe)


def test_a_recipe_never_names_a_folder_of_pickles():
    assert "somewhere" not in str(recipe_of(make_pipeline(SVC(), memory="somewhere")))
    assert rebuilt({"sklearn.pipeline.Pipeline": {"steps": [], "memory": "somewhere"}}).memory is None
    search = recipe_of(GridSearchCV(make_pipeline(SVC()), {"memory": ["somewhere"], "svc__C": [1]}))
    assert "somewhere" not in str(search)
    (settings,) = search.values()
    settings["param_grid"]["dict"] += [["memory", ["somewhere"]], ["inner__memory", ["somewhere"]]]
    assert rebuilt(search).param_grid == {"svc__C": [1]}


@pytest.mark.parametrize("module", ["sklearn.conftest", "sklearn.feature_selection.tests.test_chi2"])
def test_a_stored_run_imports_none_of_scikit_learns_tests(module):
    with pytest.raises(ValueError, match="is not one of"):
        rebuilt({"function": f"{module}.test_chi2"})
    with pytest.raises(UsageError, match="may not import"):
        from_import_path(Term(f"{module}.Mine"), {}, trusted=False)
    assert module not in sys.modules


@pytest.mark.parametrize("may_write", [True, False])
def test_nothing_is_written_to_the_store(stocked, new, tmp_path, monkeypatch, may_write):
    def refuse(self, key, *_):
        raise PermissionError(key)

    run, folder = fs.evaluate(stocked, "lbp+hog"), tmp_path / "store"
    shutil.rmtree(folder / "links")  # as in a store of the first release
    (new / "broken.png").write_bytes(b"")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    for method in () if may_write else ("write", "create", "delete"):
        original = getattr(Folder, method)
        guarded = lambda self, *more, own=original: (refuse if self.root == folder else own)(self, *more)  # noqa: E731
        monkeypatch.setattr(Folder, method, guarded)
    assert fs.predict(stocked, run, new).columns["predicted"].tolist() == list("aaaabbbbcccc")
    assert fs.similar(stocked, next(new.glob("b/*")).read_bytes(), "hog").neighbours[0].label == "b"
    assert fs.fit(stocked, run, tmp_path / "model.fstore").classes == ("a", "b", "c")
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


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

    @pytest.mark.parametrize(("features", "clf"), [("rescnn", "lda"), ("rescnn:logits", "argmax")])
    def test_that_network_travels_in_both_kinds_of_file(self, trained, new, tmp_path, features, clf):
        run = fs.evaluate(trained, features, clf)
        expected = fs.predict(trained, run, new).scores
        model = fs.load_model(fs.fit(trained, run, tmp_path / "model.fstore").file)
        np.testing.assert_allclose(model.predict(new).scores, expected, atol=1e-3)
        session = InferenceSession(fs.fit(trained, run, tmp_path / "model.onnx").file)
        size = session.get_inputs()[0].shape[1:3]
        squares = [Image.open(path).resize(size).convert("RGB") for path in sorted(new.glob("*/*"))]
        np.testing.assert_allclose(session.run(None, {"images": np.array(squares)})[0], expected, atol=1e-3)

    def test_patients_that_are_named_after_training_make_a_leak(self, trained, stock, tmp_path):
        store = fs.Store(shutil.copytree(trained.location, tmp_path / "store"))
        fs.add(store, stock / "pictures", dataset="pictures", pattern=r"(?P<group>\w\d)\d-(?P<site>site\d)")
        with pytest.raises(DataError, match="before those links were known"):
            fs.evaluate(store, "rescnn")

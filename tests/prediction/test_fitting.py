import json
import os
import re
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper
from PIL import Image
from skimage import data

import featurestore as fs
from featurestore.errors import MissingFeaturesError, UsageError
from featurestore.learning.registry import CLASSIFIERS, SELECTORS

TASKS = {"class": {}, "multilabel": {"target": "spots,lines"}, "regression": {"target": "age", "task": "regression"}}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.fstore"


def assert_as_run(clinic, run, file, config=1, **how):
    fitted = fs.fit(clinic / "store", run, file, config=config)
    expected = fs.predict(clinic / "store", run, clinic / "outside", config=config, **how).to_pandas()
    found = fs.load_model(file).predict(clinic / "outside", **how).to_pandas()
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, rtol=1e-4)
    return fitted, found


@pytest.mark.parametrize("task", TASKS)
def test_every_classifier_predicts_from_a_file_as_from_the_run_and_owns_up_to_its_vectors(clinic, evaluate, file, task):
    names = [*sorted(CLASSIFIERS.keys() - {"argmax"}), "svm(kernel=rbf)", "vote(lda,nb,dt)", "ridge(penalty=1|9)"]
    run = evaluate("lbp+pixels", ["ridge", "knn", "kelm"] if task == "regression" else names, **TASKS[task])
    assert not run.findings.failures
    for config, result in enumerate(run.results, 1):
        kept = assert_as_run(clinic, run, file, config)[0]
        with ZipFile(file) as archive:
            shapes = [np.load(archive.open(name)).shape for name in archive.namelist() if name.endswith(".npy")]
        assert kept.training_vectors == max([shape[0] for shape in shapes if shape[1:] == (243,)], default=0)
        assert (kept.training_vectors > 0) == (result.clf in ("knn", "kelm", "svm(kernel=rbf)"))
        assert ("training vectors, because" in str(kept)) == (kept.training_vectors > 0)


@pytest.mark.parametrize("task", TASKS)
def test_an_approximate_kernel_travels_with_only_its_landmarks(clinic, evaluate, file, task):
    names = ["kelm(landmarks=9)", "svm(kernel=rbf,landmarks=9)"]
    run = evaluate("lbp+pixels", names[:1] if task == "regression" else names, **TASKS[task])
    assert not run.findings.failures
    for config in range(1, len(run.results) + 1):
        assert assert_as_run(clinic, run, file, config)[0].training_vectors == 9


def test_every_selector_travels(clinic, evaluate, file):
    run = evaluate("lbp+pixels", select=[*(f"{name}(top=5)" for name in SELECTORS), "anova(on=lbp,top=9)>pca(top=4)"])
    for config in range(1, len(SELECTORS) + 2):
        assert_as_run(clinic, run, file, config)


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "age,sex"},
        {"score_by": "group"},
        {"score_by": "site", "pool": "max"},
        {"relabel": "b=a", "positive": "c", "at": "specificity=0.9"},
        {"score_by": "group", "pool": "mean", "covariates": "sex", **TASKS["multilabel"]},
        TASKS["regression"],
    ],
    ids=str,
)
def test_a_file_gives_the_predictions_of_an_external_test(clinic, evaluate, file, options):
    run = evaluate("lbp", test_dataset="outside", cv=None, **options)
    every = run.predictions().to_pandas()
    for config, result in enumerate(run.results, 1):
        _, found = assert_as_run(clinic, run, file, config, labels=clinic / "outside.csv", group_column="patient")
        expected = every[every.features == result.features]
        key = "group" if "score_by" in options else "path"
        columns = [name for name in expected if re.match("score_|predicted|threshold|called", name)]
        tables = (each.set_index(key)[columns].sort_index() for each in (found, expected))
        pd.testing.assert_frame_equal(*tables, atol=1e-3, check_dtype=False)


def test_covariates_and_units_come_from_a_table_a_pattern_or_python_and_are_asked_for(clinic, evaluate, file, fstore):
    run = evaluate("lbp", covariates="age", score_by="group")
    config = 1 + [each.features for each in run.results].index("lbp+covariates")
    assert fs.fit(clinic / "store", run, file, config=config).needs == ["age", "group"]
    model, table = fs.load_model(file), pd.read_csv(clinic / "outside.csv")
    paths = [clinic / "outside" / name[0] / name for name in table.file]
    options = "--labels", clinic / "outside.csv", "--group-column", "patient", "--json"
    expected = pd.DataFrame(json.loads(fstore("predict", file, clinic / "outside", *options).stdout)["predictions"])
    assert expected.images.tolist() == [2] * 15
    for found in (
        model.predict(
            [np.asarray(Image.open(path)) for path in paths], columns={"age": table.age, "group": table.patient}
        ),
        model.predict(paths, pattern=r"(?P<group>\w+)-site", columns={"age": table.age}),
        model.predict([*paths, paths[0]], pattern=r"(?P<group>\w+)-site", columns={"age": [*table.age, table.age[0]]}),
    ):
        np.testing.assert_allclose(found.scores, expected.filter(like="score_"), atol=1e-5)
    assert "takes age as a covariate" in fstore("predict", file, clinic / "outside", status=2).stderr
    with pytest.raises(UsageError, match="one answer for each patient"):
        model.predict(paths, columns={"age": 50})


def test_a_network_predicts_with_no_store_cache_or_heavy_library(clinic, evaluate, file, tmp_path):
    run, image = evaluate("net:stages+next", "kelm", select="anova(top=30)"), next(clinic.glob("outside/b/*"))
    fs.fit(clinic / "store", run, file)
    (bare := tmp_path / "bare").mkdir()
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    code += "from featurestore.cli.app import main; main()"
    empty = os.environ | {"FSTORE_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", code, "predict", file, image, "--json"]
    done = subprocess.run(command, cwd=bare, env=empty, capture_output=True, text=True, check=True)
    (found,), expected = json.loads(done.stdout)["predictions"], fs.predict(clinic / "store", run, image).to_json()
    assert found == pytest.approx(expected["predictions"][0], abs=1e-3)
    heavy = "torch timm sklearn scipy dask zarr numba pyarrow onnx featurestore.evaluation"
    assert not set(heavy.split()) & set(done.stderr.split())
    assert not list(bare.iterdir())


def test_a_file_tells_of_no_path_image_patient_or_run(clinic, evaluate, file, tmp_path):
    run = evaluate("net+lbp", score_by="group")
    fs.fit(clinic / "store", run, file)
    contents, rows = file.read_bytes(), fs.Store(clinic / "store").datasets.load("inside")
    texts = [*rows["path"], *rows["hash"], *rows["group"], "inside", run.id, str(clinic), sys.prefix, str(tmp_path)]
    secrets = [*map(str.encode, texts), *map(bytes.fromhex, rows["hash"])]
    secrets += [
        row.tobytes() for name in ("net", "lbp") for row in fs.export(clinic / "store", name, dataset="inside").X
    ]
    assert [each for each in secrets if each in contents] == []


@pytest.mark.parametrize("suffix", [".fstore", ".onnx"])
def test_features_that_were_named_by_a_path_leave_it_out_of_the_file(new, file, tmp_path, suffix):
    shapes = {"x": [1, 3, 8, 8], "y": [1, 192]}
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in shapes.items())
    graph = helper.make_graph([helper.make_node("Flatten", ["x"], ["y"])], "flat", *ends)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    (own := tmp_path / "own.onnx").write_bytes(model.SerializeToString())
    fs.extract(store := tmp_path / "store", own, images=new)
    assert fs.fit(store, fs.evaluate(store, str(own), cv=2), out := file.with_suffix(suffix)).configuration == "own lda"
    assert tmp_path.name.encode() not in out.read_bytes()


def test_unfamiliar_images_are_flagged_in_the_table_the_json_and_the_file(clinic, evaluate, file, fstore, tmp_path):
    fs.fit(clinic / "store", evaluate("lbp+pixels"), file)
    assert not fs.load_model(file).predict(clinic / "outside").columns["unfamiliar"].any()
    (tmp_path / "mixed").mkdir()
    Image.fromarray(data.astronaut()).save(tmp_path / "mixed" / "astronaut.png")
    (tmp_path / "mixed" / "usual.png").symlink_to(next(clinic.glob("outside/a/*")))
    done = fstore("predict", file, "mixed", "--out", "mixed.csv")
    assert [line.split()[0] for line in done.stdout.splitlines() if "UNFAMILIAR" in line] == ["astronaut.png"]
    assert "1 of 2 look unlike any that the model trained on: astronaut.png" in done.stderr
    assert pd.read_csv(tmp_path / "mixed.csv").unfamiliar.tolist() == [True, False]
    rows = json.loads(fstore("predict", file, "mixed", "--json").stdout)["predictions"]
    assert [(row["unfamiliar"], row["novelty"] > 1) for row in rows] == [(True, True), (False, False)]


def test_imported_features_are_read_from_a_store(stocked, new, file):
    fs.import_features(stocked, (own := fs.export(stocked, "lbp")).X, own.rows["path"], name="theirs")
    run = fs.evaluate(stocked, "theirs")
    assert "needs a --store" in str(fs.fit(stocked, run, file))
    with pytest.raises(MissingFeaturesError, match="was imported"):
        fs.predict(stocked, file, new)
    fs.extract(stocked, "lbp@32", images=new)
    vectors = fs.export(stocked, "lbp", dataset="new")
    fs.import_features(stocked, vectors.X, vectors.rows["path"], name="theirs", dataset="new")
    assert fs.predict(stocked, file, new).columns["predicted"].tolist() == list("aaaabbbbcccc")


def test_wrong_calls_are_explained_and_leave_no_file(clinic, evaluate, file, new):
    store, run = clinic / "store", evaluate("lbp", "vote(lda,nb,sklearn.svm.SVC)")
    with pytest.raises(UsageError, match=f"only a pickle could hold.*fstore predict {run.id}"):
        fs.fit(store, run, file)
    with pytest.raises(UsageError, match=r"\.fstore, \.onnx"):
        fs.fit(store, run, file.with_suffix(".pkl"))
    assert not list(file.parent.glob("model.*"))
    with pytest.raises(UsageError, match="Leave out --config"):
        fs.predict(store, file, new, config=2)
    with pytest.raises(UsageError, match="is for ONNX Runtime"):
        fs.predict(store, "model.onnx", new)


def test_a_table_with_a_row_for_each_patient_gives_covariates(clinic, evaluate, file, tmp_path):
    run, table = evaluate("lbp", covariates="age"), pd.read_csv(clinic / "outside.csv")
    config = 1 + [each.features for each in run.results].index("lbp+covariates")
    model = fs.load_model(fs.fit(clinic / "store", run, file, config=config).file)
    table[["patient", "age"]].drop_duplicates().to_csv(patients := tmp_path / "patients.csv", index=False)
    found = model.predict(clinic / "outside", labels=patients, group_column="patient", pattern=r"(?P<group>\w+)-site")
    np.testing.assert_array_equal(found.scores, model.predict(clinic / "outside", columns={"age": table.age}).scores)

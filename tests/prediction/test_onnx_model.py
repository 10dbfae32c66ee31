import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import featurestore as fs
from featurestore.errors import UsageError

SCRIPT = re.search(r"```python\n(import json.*?)```", (Path(__file__).parents[2] / "docs/models.md").read_text(), re.S)[
    1
]
ALONE = "import sys; sys.modules.update(dict.fromkeys(['featurestore', 'onnx', 'torch', 'scipy', 'sklearn']))\n"
KERNELS = [f"kelm(kernel={name})" for name in ("rbf", "poly", "sigmoid", "laplacian", "wavelet")]
KERNELS += ["kelm(landmarks=9)", "svm(kernel=rbf,landmarks=9)", "kelm(kernel=wavelet,c=1e8,width=1e5)"]


def assert_as_predict(store, run, images, folder, config=1):
    """Run the manual's script, which can import neither fstore nor any of its larger libraries."""
    fs.fit(store, run, folder / "model.onnx", config=config)
    onnx.checker.check_model(folder / "model.onnx")
    expected = fs.predict(store, run, images, config=config)
    output = subprocess.check_output([sys.executable, "-I", "-c", ALONE + SCRIPT, *images], cwd=folder, text=True)
    rows = [json.loads(line.partition(" ")[2]) for line in output.splitlines()]
    assert tuple(rows[0]) == expected.classes
    found = [list(row.values()) for row in rows]
    np.testing.assert_allclose(found, expected.scores, atol=2e-3, err_msg=run.result(config).name)
    return {each.key: each.value for each in onnx.load(folder / "model.onnx").metadata_props}


@pytest.fixture
def images(clinic, tmp_path):
    """Some of each class, and one in colour that is not square."""
    grey = sorted(clinic.glob("outside/*/*"))[::4]
    Image.merge("RGB", [Image.open(path) for path in grey[:3]]).resize((70, 40)).save(tmp_path / "colour.jpg")
    return [*grey, tmp_path / "colour.jpg"]


@pytest.mark.parametrize(
    ("clf", "options"),
    [
        (["lda", "logreg", "ridge", "nb", "elm", "svm(c=1|2)", "svm(kernel=rbf)", *KERNELS], {}),
        ("svm,svm(kernel=poly)", {"relabel": "b=a"}),
        ("lda,kelm,svm", {"target": "spots,lines"}),
        ("ridge,kelm", {"target": "age", "task": "regression"}),
    ],
    ids=["classes", "two classes", "findings", "numbers"],
)
def test_every_head_gives_the_answers_of_predict(clinic, evaluate, images, tmp_path, clf, options):
    run = evaluate("net", clf, **options)
    assert not run.findings.failures
    for config in range(1, len(run.results) + 1):
        assert_as_predict(clinic / "store", run, images, tmp_path, config)


def test_networks_layers_selections_and_a_threshold_are_joined(clinic, evaluate, images, tmp_path):
    run = evaluate("net:stages+next", select="anova(on=net,top=20)>pca(top=6)", positive="c", at="specificity=0.9")
    metadata = assert_as_predict(clinic / "store", run, images, tmp_path)
    threshold = fs.predict(clinic / "store", run, images[0]).columns["threshold"][0]
    assert (metadata["positive"], float(metadata["threshold"]), metadata["size"]) == ("c", threshold, "32")
    assert metadata["resizing"] == "turn upright by EXIF; convert to RGB; resize to 32 x 32, bicubic as in Pillow"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_users_older_grey_graph_is_joined_without_its_remarks(stocked, images, tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 12, 5), torch.nn.ReLU())
    torch.onnx.export(
        network, (torch.zeros(1, 1, 32, 32),), own := str(tmp_path / "own.onnx"), dynamo=False, opset_version=13
    )
    graph = onnx.load(own)
    graph.doc_string = graph.graph.node[0].doc_string = "/home/somebody/export.py"
    onnx.save(graph, own)
    fs.extract(stocked, own)
    assert assert_as_predict(stocked, fs.evaluate(stocked, "own"), images, tmp_path)["mode"] == "L"
    assert b"somebody" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("features", "options", "reason"),
    [
        ("net+lbp", {}, "lbp is no network"),
        ("net", {"clf": "dt"}, "a tree, a vote or k-NN"),
        ("net", {"score_by": "site"}, "takes site beside the images"),
        ("net", {"covariates": "age"}, "takes age beside the images"),
    ],
)
def test_what_cannot_be_joined_is_refused_with_the_reason(clinic, evaluate, tmp_path, features, options, reason):
    run = evaluate(features, **options)
    config = next(place for place, each in enumerate(run.results, 1) if len(run.results) == 1 or "+" in each.features)
    with pytest.raises(UsageError, match=f"{reason}.*--out MODEL.fstore"):
        fs.fit(clinic / "store", run, tmp_path / "model.onnx", config=config)
    assert not list(tmp_path.iterdir())


def test_networks_of_two_sizes_are_refused(stocked, tmp_path):
    fs.extract(stocked, "test_resnet@32,test_resnet@48", weights="random", name="net")
    with pytest.raises(UsageError, match="net@32 and net@48 take images of different sizes"):
        fs.fit(stocked, fs.evaluate(stocked, "net@32+net@48"), tmp_path / "model.onnx")

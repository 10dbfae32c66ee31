import json

import pytest

import featurestore as fs
from featurestore.errors import UsageError
from featurestore.studies import pipeline

SMALL = "mobilenetv3_small_100"
OWN = """title = "Mine"

[settings]
size = [8, 16]
k = 3

[[step]]
title = "Neighbours"
each = "size"
features = "pixels@{size}"
clf = ["knn(k={k})", "lda"]
cv = 3
"""


@pytest.fixture(scope="module")
def pretrained(make_images, tmp_path_factory):
    """Two classes of images, and a store in which `tiny` names a small network with seeded weights."""
    folder = tmp_path_factory.mktemp("studies")
    store = fs.Store(folder / "store")
    make_images(folder / "stripes", count=15, size=32)
    fs.extract(store, f"{SMALL}@32", images=folder / "stripes", weights="random", name="tiny")
    fs.extract(store, f"{SMALL}@32", weights="random", name="tiny-minmax", normalise="minmax")
    return store


TINY = {
    "concatenation": {"backbones": "tiny,tiny-minmax"},
    "ensemble": {"size": "32", "folds": 2, "epochs": 1},
    "res-kelm": {
        "backbone": "tiny-minmax",
        "share": "0.5,0.8",
        "repeats": 2,
        "tuned": "rescnn",
        "tuning_share": "0.5",
    },
    "shufflenet": {"backbone": "tiny", "folds": 3, "repeats": 2, "top": 10, "per_class": 15},
    "recommended": {"backbones": "tiny"},
}


@pytest.mark.parametrize("name", pipeline.shipped())
def test_every_shipped_pipeline_runs_from_end_to_end(name, pretrained, tmp_path):
    study = fs.run(pretrained, name, settings=TINY[name], as_published=True, report=tmp_path / "report.html")
    assert not study.failures
    assert len(study.steps) == len(pipeline.load(name, TINY[name]).steps)
    assert max(step.honest[0] for step in study.steps) > 0.75
    assert all(not step.as_published.findings.request.groups for step in study.steps)
    assert "as published (optimistic)" in (tmp_path / "report.html").read_text()


def test_the_shipped_pipelines_have_the_papers_shapes():
    steps = {name: pipeline.load(name, {}).steps for name in pipeline.shipped()}
    assert (
        steps["concatenation"][0].request.features
        == "alexnet:logits+xception:logits+nasnetalarge:logits+efficientnet_b0:logits"
    )
    assert len(steps["ensemble"]) == 3 * 4
    assert len(steps["res-kelm"]) == 3 * 9 + 3
    assert str(steps["shufflenet"][0].request.repeats) == "100"


def test_a_users_own_file_runs_with_overrides(make_images, fstore, tmp_path):
    (tmp_path / "mine.toml").write_text(OWN, encoding="utf-8-sig", newline="\r\n")
    done = fstore("run", "mine.toml", make_images(tmp_path / "stripes"), "--set", "k=1", "--set", "seed=4", "--json")
    steps = json.loads(done.stdout)["steps"]
    assert [(step["value"], step["run"]["request"]["seed"]) for step in steps] == [(8, 4), (16, 4)]
    assert steps[0]["run"]["request"]["clf"] == ["knn(k=1)", "lda"]
    assert steps[0]["score"] == steps[0]["run"]["winner"]["corrected_accuracy"]
    assert "Neighbours, size 16" in (tmp_path / "mine-report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("features =", "feature =", "line 10: Unknown key 'feature'. Did you mean features"),
        ("[settings]", "[setings]", "line 3: Unknown key 'setings'. Did you mean settings"),
        ("{k}", "{kk}", "line 11: Unknown setting 'kk'. Did you mean k"),
        ("cv = 3", "seed = 'x'", "line 12: Expected"),
        ("cv = 3", "show = ['rocs']", "line 12: Unknown section 'rocs'. Did you mean roc"),
        ("cv = 3", "train = { netwrk = 'rescnn' }", "line 12: Unknown key 'netwrk'"),
        ('"lda"', '"ldaa"', "line 7: Unknown classifier"),
        ('each = "size"', 'each = "k"', "line 9: Unknown list setting"),
        ("cv = 3", "cv = ", "not TOML.*line 12"),
        ("k = 3", 'k = "{k}{k}{k}{k}{k}{k}{k}{k}{k}{k}{k}{k}"', "line"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_any_work(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(OWN.replace(old, new))
    with pytest.raises(UsageError, match=message):
        fs.run(fs.Store(tmp_path / "store"), tmp_path / "mine.toml", tmp_path)
    assert not (tmp_path / "store").exists()


def test_an_unknown_setting_or_pipeline_gets_close_matches():
    with pytest.raises(UsageError, match="Did you mean backbones"):
        pipeline.load("concatenation", {"backbone": "resnet18"})
    with pytest.raises(UsageError, match="Did you mean res-kelm"):
        pipeline.load("reskelm", {})


def test_weights_that_cannot_be_had_stop_a_study_before_any_work(make_images, fstore, tmp_path, monkeypatch):
    for variable, value in {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": tmp_path / "hub",
        "HF_HUB_CACHE": tmp_path / "hub",
    }.items():
        monkeypatch.setenv(variable, str(value))
    done = fstore(
        "run",
        "concatenation",
        make_images(tmp_path / "stripes"),
        "--set",
        "backbones=xception,resnet18",
        status=1,
    )
    assert "xception" in done.stderr
    assert "resnet18" in done.stderr
    assert not (tmp_path / "store").exists()


def test_a_study_with_nothing_to_run_is_refused():
    with pytest.raises(UsageError, match="nothing to run"):
        pipeline.load("ensemble", {"size": ""})


def test_a_study_gives_its_runs_notes_whatever_sections_it_shows(pretrained, tmp_path):
    (tmp_path / "mine.toml").write_text('[[step]]\nfeatures = "tiny"\nshow = []')
    fs.run(pretrained, tmp_path / "mine.toml", report=tmp_path / "report.html")
    assert "tiny has random, untrained weights" in (tmp_path / "report.html").read_text()


def test_a_forced_condition_adds_to_a_steps_own(tmp_path):
    (tmp_path / "mine.toml").write_text(OWN + 'where = "view=PA"')
    step = pipeline.load(tmp_path / "mine.toml", {"where": "label!=todo"}).steps[0]
    assert list(step.request.where) == ["view=PA", "label!=todo"]


def test_a_headline_is_corrected_among_its_own_configurations(stocked, tmp_path):
    text = '[[step]]\nfeatures = "lbp@32+hog@32"\ncombine = true\nclf = "lda,{0}"\nheadline = "{0}"'
    (tmp_path / "mine.toml").write_text(text.format("sklearn.dummy.DummyClassifier"))
    (step,) = fs.run(stocked, tmp_path / "mine.toml").steps
    assert step.run.winner.corrected > 0.9
    assert step.honest[0] == pytest.approx(1 / 3, abs=0.02)


def test_a_test_set_is_extracted_too(make_images, tmp_path):
    store = fs.Store(tmp_path / "store")
    fs.add(store, make_images(tmp_path / "outside", count=3, size=32, seed=1))
    (tmp_path / "mine.toml").write_text(
        '[[step]]\ntrain = { network = "rescnn", size = 32, epochs = 1 }\n'
        'features = "{trained}+pixels@8"\ntest_dataset = "outside"'
    )
    (step,) = fs.run(store, tmp_path / "mine.toml", make_images(tmp_path / "own", size=32), as_published=True).steps
    assert len(step.run.predictions()) == len(step.as_published.predictions()) == 6


def test_each_steps_tables_are_told_apart(stocked, tmp_path):
    (tmp_path / "mine.toml").write_text(OWN.replace("@{size}", "@8").replace("cv = 3", 'seed = "{size}"'))
    fs.run(stocked, tmp_path / "mine.toml", report=tmp_path / "report.md")
    titles = [line for line in (tmp_path / "report.md").read_text().splitlines() if line.startswith("###")]
    assert len(set(titles)) == len(titles) > 10

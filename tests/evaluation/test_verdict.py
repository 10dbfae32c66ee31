"""What a run says of its own score, and of the patients that it kept apart."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import featurestore as fs
from featurestore.errors import UsageError

ENDORSED = "This is the figure to report"


@pytest.fixture
def study(tmp_path, put_features):
    """Add pictures of noise at `paths`, with a feature `x` that shows the class as clearly as `signal` says."""
    store, random = fs.Store(tmp_path / "store"), np.random.default_rng(0)

    def make(name, paths, signal=3.0, border=0, **options):
        for path in paths:
            (file := tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            pixels = random.integers(100, size=(32, 32), dtype=np.uint8)
            pixels[:2] += border * path.startswith("a/")
            Image.fromarray(pixels).save(file.with_suffix(".bmp"))
        fs.extract(store, "survey", images=tmp_path / name, **options)
        labels = store.datasets.load(name)["label"]
        put_features(store, "x", random.normal(size=(len(labels), 2)) + signal * (labels == "a")[:, None], name)
        return store

    return make


def unrelated(count=60):
    return [f"{label}/{number}" for label in "ab" for number in range(count)]


def patients(numbers, images=2):
    return [f"{'ab'[number % 2]}/p{number}-{image}" for number in numbers for image in range(images)]


PATTERN = r"(?P<group>p\d+)"


def test_a_sound_score_is_endorsed_and_a_guess_is_not(study):
    store = study("sound", unrelated())
    study("guess", unrelated(), signal=0)
    sound, guess = (fs.evaluate(store, "x", dataset=name) for name in ("sound", "guess"))
    assert sound.findings.verdict.endorsed and ENDORSED in str(sound)
    assert not guess.findings.verdict.endorsed and ENDORSED not in str(guess)
    assert "is not shown to beat the baseline of 50.00%" in str(guess)


def test_a_score_that_the_border_matches_is_not_endorsed(study):
    run = fs.evaluate(study("framed", unrelated(), signal=1, border=150), "x")
    assert run.winner.beats_baseline
    assert run.findings.verdict.doubts == ["the image's border alone could explain it"]


@pytest.mark.parametrize("option", ["groups", "copies"])
def test_a_score_that_may_leak_is_not_endorsed(study, option):
    (doubt,) = fs.evaluate(study("some", unrelated()), "x", **{option: False}).findings.verdict.doubts
    assert f"--no-{option}" in doubt


def test_a_few_patients_conclude_nothing(study):
    verdict = fs.evaluate(study("few", patients(range(6), 10), pattern=PATTERN), "x", cv=3).findings.verdict
    assert not verdict.endorsed
    assert "6 independent groups" in verdict.doubts[0]


def test_a_giant_group_is_named_and_its_score_not_endorsed(study):
    paths = [f"{label}/p0-{number}" for label in "ab" for number in range(90)] + patients(range(1, 21), 1)
    findings = fs.evaluate(study("giant", paths, pattern=PATTERN), "x").findings
    assert "One group of copies or patients holds 180 of the 200 images" in findings.notes[0]
    assert "one group is too large for fair folds" in findings.verdict.doubts


def test_earlier_configurations_are_counted_once_and_by_dataset(study):
    store = study("one", unrelated(20))
    study("other", unrelated(20))
    runs = [("one", "lda,nb"), ("one", "nb"), ("other", "knn"), ("one", "knn,lda")]
    assert [fs.evaluate(store, "x", clf, dataset=name).findings.tried_before for name, clf in runs] == [0, 1, 0, 1]


def test_a_study_says_which_steps_not_to_report(tmp_path, make_images):
    steps = "".join(
        f'[[step]]\ntitle = "{title}"\nfeatures = "{features}"\n'
        for title, features in {"Blind": "pixels@1", "Seeing": "pixels@16"}.items()
    )
    (tmp_path / "own.toml").write_text(f'title = "Own"\n{steps}')
    done = fs.run(tmp_path / "store", tmp_path / "own.toml", make_images(tmp_path / "some", count=30))
    assert "Do not report Blind as a finding: it is not shown to beat the baseline." in done.table().caption


def test_no_copies_keeps_patients_and_identical_files_together(study, tmp_path):
    study("some", patients(range(20)), pattern=PATTERN)
    shutil.copy(tmp_path / "some/a/p0-0.bmp", tmp_path / "some/a/p2-same.bmp")
    Image.open(tmp_path / "some/a/p4-0.bmp").save(tmp_path / "some/a/p6-resaved.png")
    fs.extract(tmp_path / "store", "pixels@4", images=tmp_path / "some")
    runs = (fs.evaluate(tmp_path / "store", "pixels", copies=flag) for flag in (True, False))
    assert [len(set(run.arrays["group"])) for run in runs] == [18, 19]


def test_folders_within_classes_are_patients_until_the_advice_is_followed(study, fstore):
    paths = [f"{'ab'[slide % 2]}/S{slide}/{tile}" for slide in range(12) for tile in range(3)]
    store = study("tiles", paths)
    assert "each of 12 patients" in fs.evaluate(store, "x").findings.grouping
    fstore("add", "tiles", "--group-column", "")
    assert "36 images form 36 groups" in fs.evaluate(store, "x").findings.grouping


def test_ids_in_both_datasets_are_a_question_with_two_answers(study, fstore):
    store = study("here", patients(range(40)), pattern=PATTERN)
    study("there", patients(range(30, 60)), pattern=PATTERN)
    ask = ["evaluate", "--features", "x", "--dataset", "here", "--test-dataset", "there"]
    assert "10 patient ids in common" in fstore(*ask, status=2).stderr
    shared, separate = (
        json.loads(fstore(*ask, "--json", "--patient-ids", each).stdout) for each in ("shared", "separate")
    )
    assert [(each["trained"], each["scored"], each["left_out"]) for each in (shared, separate)] == [
        (80, 40, 20),
        (80, 60, 0),
    ]
    assert "each of 60 patients" in shared["grouping"]
    assert "taken to be different people" in separate["grouping"]
    assert fs.audit(store, "here", against="there").common_patient_ids == 10


def test_copies_with_one_id_confirm_that_ids_are_shared(study, tmp_path):
    store = study("here", patients(range(20)), pattern=PATTERN)
    (tmp_path / "there/a").mkdir(parents=True)
    Image.open(tmp_path / "here/a/p18-0.bmp").save(tmp_path / "there/a/p18-again.png")
    study("there", patients(range(16, 30)), pattern=PATTERN)
    assert fs.evaluate(store, "x", dataset="here", test_dataset="there").findings.left_out == 9


def test_one_table_gives_shared_ids_that_stay_out_of_the_store(study, tmp_path):
    names = {"left": [f"l{number}" for number in range(40)], "right": [f"r{number}" for number in range(20, 60)]}
    rows = [(f"{name}.bmp", "ab"[int(name[1:]) % 2], f"secret{name[1:]}") for own in names.values() for name in own]
    pd.DataFrame(rows, columns=["file", "label", "patient"]).to_csv(table := tmp_path / "all.csv", index=False)
    for side, own in names.items():
        store = study(side, own, labels=table, group_column="patient")
    ask = {"features": "x", "dataset": "left", "test_dataset": "right"}
    run = fs.evaluate(store, **ask)
    assert (run.findings.scored, run.findings.left_out) == (20, 20)
    assert "trained on 40 images, scored on 20 images of right" in str(run)
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file())
    table.unlink()
    blind = fs.evaluate(store, **ask).findings
    assert "could not be compared" in blind.grouping and "each of" not in blind.grouping
    assert blind.verdict.doubts == ["one patient may be in both datasets"]


def test_an_external_test_has_its_own_baseline(study):
    store = study("here", unrelated(30))
    study("there", [*unrelated(10), *(f"b/more{number}" for number in range(20))])
    assert fs.evaluate(store, "x", dataset="here", test_dataset="there").winner.baseline == 0.75
    with pytest.raises(UsageError, match="goes with --test-dataset"):
        fs.evaluate(store, "x", dataset="here", patient_ids="shared")


def test_patients_who_hold_both_classes_are_probed_too(study):
    paths = [f"{'ab'[image > 7]}/p{number}-{image}" for number in range(24) for image in range(10)]
    store = study("slices", paths, border=150, pattern=PATTERN)
    verdict = fs.evaluate(store, "x", cv="holdout:0.6", rank_by="balanced_accuracy").verdict
    assert "the image's border alone could explain it" in verdict.doubts


def test_a_score_that_could_not_be_probed_is_not_endorsed(study):
    paths = [f"{label}/p{number}-{image}" for label in "ab" for number in range(8) for image in range(9)]
    assert (
        "it could not be probed for shortcuts" in fs.evaluate(study("few", paths, pattern=PATTERN), "x").verdict.doubts
    )


@pytest.mark.parametrize("suffix", ["md", "tex", "csv"])
def test_every_format_carries_the_doubt(study, tmp_path, suffix):
    store = study("some", unrelated(20))
    files = fs.report(store, fs.evaluate(store, "x", groups=False), tmp_path / f"report.{suffix}").files
    assert ("doubtful" if suffix == "csv" else "lets it leak") in "".join(file.read_text() for file in files)


def test_copies_under_other_ids_show_that_ids_cannot_be_compared(study, tmp_path):
    store = study("here", patients(range(20)), pattern=PATTERN)
    for number in range(0, 8, 2):
        (tmp_path / "there/a").mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / f"here/a/p{number}-0.bmp", tmp_path / f"there/a/p{100 + number}-again.bmp")
    study("there", patients(range(100, 120)), pattern=PATTERN)
    doubts = fs.evaluate(store, "x", dataset="here", test_dataset="there").verdict.doubts
    assert "the two datasets seem to give one patient different ids" in doubts


def test_predict_follows_a_run_that_names_a_class_of_its_test_set(make_images, tmp_path):
    store = fs.Store(tmp_path / "store")
    for seed, (name, classes) in enumerate({"here": "ab", "there": "abc"}.items()):
        fs.extract(store, "pixels@8", images=make_images(tmp_path / name, classes, seed=seed))
    run = fs.evaluate(store, "pixels", dataset="here", test_dataset="there", relabel="c=b")
    assert fs.predict(store, run, tmp_path / "there").classes == ("a", "b")


def test_folder_patients_of_an_old_store_are_separate_if_the_user_says_so(study):
    paths = [f"{'ab'[slide % 2]}/S{slide}/{tile}" for slide in range(12) for tile in range(3)]
    for name in "here", "there":
        rows = (store := study(name, paths)).datasets.load(name)
        columns = {**rows.columns, "group": np.full(len(rows), "", object)}
        store.datasets.save(replace(rows, columns=columns, parents=(rows.version,)))
    findings = fs.evaluate(store, "x", dataset="here", test_dataset="there", patient_ids="separate").findings
    assert (findings.scored, len(set(fs.load_run(store).arrays["group"]))) == (36, 24)


def test_patients_are_compared_with_the_dataset_that_trained_a_network(study):
    for name, numbers in {"first": range(20), "second": range(100, 120), "third": range(10, 30)}.items():
        store = study(name, patients(numbers), pattern=PATTERN)
    fs.train(store, "rescnn", size=8, epochs=1, cv=2, dataset="first")
    for name in "second", "third":
        fs.extract(store, "rescnn", dataset=name)
    ask = {"features": "rescnn", "dataset": "second", "test_dataset": "third"}
    with pytest.raises(UsageError, match="'first' and 'third' have 10 patient ids in common"):
        fs.evaluate(store, **ask)
    assert fs.evaluate(store, **ask, patient_ids="shared").findings.left_out == 20


def test_a_network_without_validation_rows_neither_chooses_nor_claims_confidence(study):
    store = study("some", unrelated(20))
    fs.train(store, "rescnn", size=8, epochs=3, cv="holdout:0.6", validation=0)
    with pytest.raises(UsageError, match="would choose on rows that it knows"):
        fs.evaluate(store, "rescnn", "svm(c=1|2)")
    run = fs.evaluate(store, "rescnn")
    assert run.arrays["scores"].max() < 0.55 and "--validation 0" in run.findings.notes[-1]

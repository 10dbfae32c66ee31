import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurestore as fs
from featurestore.reporting.appendix import command
from featurestore.reporting.document import Document, Paragraph
from featurestore.reporting.markup import as_latex
from featurestore.reporting.report import SECTIONS, sections
from featurestore.reporting.subject import Subject
from featurestore.specs import Spec

SPEC = Spec(name="resnet18", extractor="made", size=224, layers=("values",))
AIMS = {
    "diagnosis": {"positive": "b", "at": "specificity=0.8", "covariates": "age,sex", "by": "sex,age:50"},
    "findings": {"target": "A,B", "positive": "A", "score_by": "group", "clf": "lda,knn(k=3|5)"},
    "number": {"target": "age", "pool": "mean", "clf": "ridge,knn(k=3|5)", "select": "anova(top=4)"},
    "number by sex": {"target": "age", "covariates": "sex", "score_by": "eye", "cv": "holdout:0.7", "copies": False},
    "external": {"test_dataset": "there", "patient_ids": "separate", "clf": "lda,nb", "where": "age>=32"},
    "bins": {"target": "age:50", "relabel": "*=young,50 and over=old", "groups": False, "repeats": 2, "cv": 3},
}


@pytest.fixture(scope="module")
def clinic(make_images, tmp_path_factory):
    """40 patients of two images here, aged 30 to 69, and 10 there, of whose images two are copies of ours."""
    folder = tmp_path_factory.mktemp("clinic")
    store, random = fs.Store(folder / "store"), np.random.default_rng(0)
    for seed, (name, count) in enumerate({"here": 40, "there": 10}.items()):
        paths = sorted(make_images(folder / name, count=count, seed=seed).glob("*/*"))
        for own, ours in zip(paths[: 2 * seed], sorted(folder.glob("here/a/*"))[10:], strict=False):
            shutil.copy(ours, own)
        ids = np.arange(2 * count) // 2
        table = pd.DataFrame({"path": [f"{each.parent.name}/{each.name}" for each in paths], "id": 100 * seed + ids})
        table = table.assign(label=table.path.str[0], age=30 + 7 * ids % 40, eye=["l", "r"] * count, A=ids % 2)
        table = table.assign(sex=np.where(ids == 3, "", np.where(ids % 3, "F", "M")), B=np.where(ids, ids % 3 // 2, -1))
        table.to_csv(folder / f"{name}.csv", index=False)
        columns = {"path_column": "path", "label_column": "label", "group_column": "id"}
        kept = {"keep_column": ["age", "sex", "eye", "A", "B"], "labels": folder / f"{name}.csv"}
        fs.extract(store, "pixels@8", images=folder / name, dataset=name, **columns, **kept)
        signal = np.column_stack([table.age / 5, 2 * table.A, 2 * table.B, 2 * (table.label == "b")])
        values = (signal.repeat(2, axis=1) + random.normal(size=(2 * count, 8))).astype("f4")
        store.features[SPEC].append(store.datasets.load(name)["hash"], {"values": values}, "test")
    return store


@pytest.fixture(scope="module")
def runs(clinic):
    return {name: fs.evaluate(clinic, "resnet18", dataset="here", **aim) for name, aim in AIMS.items()}


@pytest.fixture
def made(clinic, runs):
    return lambda aim, *names, rank=1: Document("", list(sections(Subject(clinic, runs[aim], rank), names or SECTIONS)))


def text_of(document):
    return " ".join(each.text for each in document.manuscript if isinstance(each, Paragraph))


def lines_of(table):
    return {row[0]: list(row[1:]) for row in table.rows}


def drawing(plot):
    plot.draw(figure := Figure())
    return figure


@pytest.mark.parametrize("aim", AIMS)
def test_every_section_suits_the_task_or_is_absent(made, runs, aim):
    for rank in {1, len(runs[aim].results)}:
        document = made(aim, rank=rank)
        titles, items = [each.title for each in document.sections], str(document.sections)
        assert "cannot be made" not in items
        assert ("Agreement" in titles) == ("ROC curves" not in titles) == aim.startswith("number")
        assert (
            ("Confusion matrices" in titles) == ("Classes run from" in items) == bool(runs[aim].findings.task.classes)
        )
        assert all(drawing(plot).axes for plot in document.plots)
    assert not re.search(r"--|[@#|]|\w=|:\d|[0-9a-f]{8}", text_of(document))


@pytest.mark.parametrize("aim", AIMS)
def test_the_command_repeats_a_run_of_any_aim(clinic, runs, fstore, aim):
    fstore(*shlex.split(command(runs[aim].findings))[1:], "--store", clinic.location)
    again = fs.load_run(clinic)
    assert again.id != runs[aim].id
    np.testing.assert_allclose(again.arrays["scores"], runs[aim].arrays["scores"], atol=1e-4)


@pytest.mark.parametrize(
    ("aim", "said", "unsaid"),
    [
        ("diagnosis", ["80 images of 40 patients", "ResNet-18 (224 by 224", "Platt", "80% specificity"], "temperature"),
        ("diagnosis", ["logistic regression; for both, the image model's out-of-fold score, from inner"], "ridge"),
        ("findings", ["2 findings (A and B)", "Platt", "neighbours (k of 3 or 5)", "By finding"], "mean AUC"),
        ("number", ["each patient were pooled by their mean", "Student's t", "its MAE was"], "probabilities"),
        (
            "number by sex",
            ["modelled by ridge-penalised least squares", "70% for training", "near-copies were not kept"],
            "search",
        ),
        ("external", ["temperature", "age was at least 32", "testing once", "Of 2 configurations"], "5-fold"),
        ("bins", ["every other label was counted as young", "should not be taken as a finding: copies"], "groups"),
    ],
)
def test_the_paragraphs_say_what_was_done(made, aim, said, unsaid):
    text = text_of(made(aim, "methods", "results"))
    assert [words for words in said if words not in text] == []
    assert unsaid not in text


def test_the_cohort_counts_images_or_units_and_says_which(made):
    (images,), (units,) = made("diagnosis", "cohort").tables, made("findings", "cohort").tables
    lines = lines_of(images)
    assert (lines["images"], lines["patients"]) == (["80", "40", "40"], ["40", "20", "20"])
    assert lines["age, median (IQR)"][0] == "49.5 (39.75 to 59.25)"
    assert [lines[f"sex: {kind}"][0] for kind in ("F", "M", "missing")] == ["52 (65.0%)", "26 (32.5%)", "2 (2.5%)"]
    assert lines["age: under 50"][0] == "40 (50.0%)"
    assert units.columns == ("characteristic", "all", "with A", "without A")
    assert lines_of(units)["B: missing"] == ["1 (2.5%)", "0 (0.0%)", "1 (5.0%)"]
    assert "of images" in images.caption
    assert "of units" in units.caption


def test_the_flow_of_an_external_test_adds_up(made, runs):
    ranking, *_, development = made("external", "ranking").tables
    assert (len(ranking.rows), len(development.rows)) == (1, 2)
    flow, _, sides = made("external", "flow", "cohort").tables
    assert [row[1:] for row in flow.rows] == [
        *[("files", 80), ("left out: not chosen", 4), ("analysed", 76), ("of which trained on", 76)],
        *[("files", 20), ("left out: not chosen", 2), ("analysed", 18), ("of which tested", 18)],
    ]
    assert lines_of(sides)["images"] == ["76", str(runs["external"].findings.scored)]


def test_test_images_with_a_twin_in_training_leave_the_flow(clinic):
    run = fs.evaluate(clinic, "resnet18", dataset="here", test_dataset="there", patient_ids="separate")
    (flow,) = Document("", list(sections(Subject(clinic, run), ["flow"]))).tables
    assert [row[2] for row in flow.rows if row[0] == "there"] == [20, 2, 18, 18]


def test_each_curve_has_the_area_in_its_legend(made, runs):
    plots = {plot.title.partition(":")[0]: drawing(plot) for plot in made("diagnosis", "diagnosis").plots}
    for name, count in {"ROC for b": 3, "Precision-recall for b": 3, "ROC by sex": 2, "ROC by age": 2}.items():
        legends = [text.get_text() for text in plots[name].legends[0].texts]
        areas = [float(found[1]) for each in legends if (found := re.search(r"\((?:AUC|AP) ([\d.]+)", each))]
        lines = [line.get_xydata() for line in plots[name].axes[0].lines if len(line.get_xydata()) > 2]
        assert [np.trapezoid(*line.T[::-1]) for line in lines] == pytest.approx(areas, abs=0.002)
        assert len(areas) == count
    best = runs["diagnosis"].results[0]
    point = plots["ROC for b"].axes[0].lines[1].get_xydata()[0]
    assert point == pytest.approx([1 - best.operating_point.specificity, best.operating_point.sensitivity])
    own = best.by["sex=F"].diagnosis
    assert re.match(
        rf"F \(AUC {own.auc:.3f}.*{own.positives} positive", plots["ROC by sex"].legends[0].texts[0].get_text()
    )
    assert {"Calibration for b", "Decision curves for b"} <= plots.keys()


def test_less_error_is_better_throughout(made, runs):
    run = runs["number"]
    document = made("number", "choices", "mistakes", "heatmap", "agreement")
    (choices, mistakes, agreement), heat = document.tables, document.plots[0]
    assert [row[4] for row in choices.rows] == np.min([each.folds.values for each in run.results], axis=0).tolist()
    errors = run.scored.scores[0, :, 0] - run.scored.truth
    assert [row[3] for row in mistakes.rows] == pytest.approx(np.sort(abs(errors))[::-1][:12])
    assert agreement.rows[0][2].high == pytest.approx(errors.mean() + 1.96 * errors.std(ddof=1))
    assert drawing(heat).axes[0].images[0].get_array().argmax() == 0


def test_no_command_is_promised_for_a_python_object(clinic):
    run = fs.evaluate(clinic, "resnet18", make_pipeline(StandardScaler(), GaussianNB()), dataset="here")
    document = Document("", list(sections(Subject(clinic, run), ["methods", "appendix"])))
    assert "The model was a Pipeline of StandardScaler and GaussianNB." in text_of(document)
    assert "no command can build" in document.sections[1].items[1]


def test_the_gain_is_a_table(made, runs):
    (table,) = (each for each in made("diagnosis", "ranking").tables if "gain" in each.title)
    gain = runs["diagnosis"].findings.gain
    assert [row[1] for row in table.rows] == [gain.over_covariates.difference, gain.over_images.difference]


def test_pdf_figures_embed_truetype(clinic, runs, tmp_path):
    files = fs.report(clinic, runs["number by sex"], tmp_path / "figure.pdf").files
    assert any("bland-altman" in path.name for path in files)
    assert all(b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes() for path in files)


def test_a_study_reports_each_step_in_its_own_metric(clinic, tmp_path):
    steps = ['target = ["age"]\ncovariates = ["sex"]', 'target = ["A", "B"]']
    text = "".join(f'[[step]]\ntitle = "S{n}"\nfeatures = "pixels@8"\n{step}\n' for n, step in enumerate(steps))
    (tmp_path / "mine.toml").write_text(f'title = "Mine"\n{text}')
    study = fs.run(clinic, tmp_path / "mine.toml", dataset="here", report=tmp_path / "study.md")
    page = (tmp_path / "study.md").read_text()
    assert f"| S0 | 5 | {study.steps[0].result.folds.mean:#.4g} |" in page.partition("Test MAE of each split")[2]
    assert "Test AUC of each split" in page
    assert "### Methods (S1)" in page
    assert "Test error" not in page


def test_the_methods_read_conditions_and_renamings_as_the_run_did(make_images, tmp_path):
    make_images(tmp_path / "images", ["a", "b, mild", "c, d", "e=f"], count=4)
    fs.extract(store := fs.Store(tmp_path / "store"), "pixels@8", images=tmp_path / "images")
    run = fs.evaluate(store, "pixels", where="label!=c, d", relabel="e=f=x,b, mild=x", cv=2)
    text = text_of(Document("", list(sections(Subject(store, run), ["methods"]))))
    assert "label was not c, d." in text
    assert "e=f was counted as x; and b, mild was counted as x" in text


def test_the_mean_auc_of_several_classes_is_told_from_that_of_the_positive_one(stocked):
    def text(**options):
        run = fs.evaluate(stocked, "pixels", "lda,nb", rank_by="auc", cv=2, **options)
        return text_of(Document("", list(sections(Subject(stocked, run), ["results"]))))

    assert "its mean AUC was" in text()
    assert re.search("its AUC was .* For b, .* true positives", text(positive="b"))


def test_latex_spells_the_symbols_that_pdflatex_lacks():
    assert r"$\geq$ 5\% $\beta$" in as_latex(Paragraph("", "≥ 5% β"))


def test_a_wide_latex_table_is_set_in_parts_that_each_name_the_rows():
    text = as_latex(fs.Table("", ["site", *(f"a long heading {n}" for n in range(9))], [["north", *range(9)]]))
    assert re.findall(r"^north & (.*) \\\\$", text, re.M) == ["0 & 1 & 2 & 3", "4 & 5 & 6 & 7", "8"]

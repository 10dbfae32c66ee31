import csv
import os
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import loadmat

import featurestore as fs
from featurestore.errors import UsageError
from featurestore.reporting import markup
from featurestore.reporting.appendix import command
from featurestore.reporting.outputs import inert
from featurestore.tables import Share, Table

SCRIPT, FORMULA, TEX = "<script>document.title='run'</script>", "=1+1", "_50% $x^$ & \\bad{"


@pytest.fixture
def run(stocked, put_features):
    put_features(stocked, "noise", np.random.default_rng(0).normal(size=(90, 8)))
    relabel = ["a=" + SCRIPT, "b=" + FORMULA, "c=" + TEX]
    return fs.evaluate(
        stocked, "noise", "lda,vote(best=3)", select="anova(top=3)", relabel=relabel, repeats=2, by="site"
    )


def test_the_page_shows_everything_in_a_browser_and_runs_nothing(stocked, run, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    (page,) = fs.report(stocked, run, tmp_path / "report.html", pictures=True).files
    # A second page looks at the first from outside, as the report itself may run no script.
    (tmp_path / "look.html").write_text(
        """<iframe src="report.html" onload="const page = this.contentDocument; document.body.textContent =
        ['widths', [...page.images].map(image => image.naturalWidth), 'scripts', page.scripts.length,
        page.body.innerText].join(' ')"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    arguments = [*(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    arguments += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "look.html").as_uri()]
    seen = subprocess.run([browser, *arguments], capture_output=True, text=True, timeout=120).stdout
    widths = list(map(int, re.search(r"widths ([\d,]+) scripts 0 ", seen)[1].split(",")))
    assert len(widths) >= 9 + 12
    assert min(widths) > 0
    for words in (
        "&lt;script&gt;",
        "ROC curves",
        "Selected features",
        "Audit",
        "Most confident mistakes",
        "fstore evaluate",
    ):
        assert words in seen
    assert not re.search(r'(src|href)="(?!data:|#)', page.read_text())


def test_pictures_appear_only_when_asked_for(stocked, run, tmp_path):
    assert "image/jpeg" not in fs.report(stocked, "last", tmp_path / "report.html").files[0].read_text()


def test_tables_and_figures_follow_the_extension(stocked, run, tmp_path):
    assert "| ---" not in (markdown := fs.report(stocked, run, tmp_path / "r.md").files[0].read_text())
    assert r"\<script\>" in markdown
    assert (
        r"\_50\% \$x\textasciicircum{}\$ \& \textbackslash{}bad\{"
        in fs.report(stocked, run, tmp_path / "r.tex").files[0].read_text()
    )
    assert r"(\<script\>document" in markdown.partition("### Methods\n\n")[2].partition("\n")[0]
    sheets = fs.report(stocked, run, tmp_path / "r.csv").files
    cells = [cell for sheet in sheets for row in csv.reader(sheet.read_text().splitlines()) for cell in row]
    assert FORMULA not in cells
    assert f"'{FORMULA}" in cells
    assert pd.read_csv(sheets[0]).accuracy[0] == pytest.approx(run.results[0].accuracy)
    texts = [
        text
        for path in fs.report(stocked, run, tmp_path / "r.svg").files
        for text in ElementTree.parse(path).getroot().itertext()
    ]
    assert TEX in texts
    with Image.open(fs.report(stocked, run, tmp_path / "r.png").files[0]) as image:
        assert image.format == "PNG"
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    with pytest.raises(UsageError, match=r"\.html"):
        fs.report(stocked, run, tmp_path / "r.docx")


def test_the_command_in_the_appendix_repeats_the_run(stocked, run, fstore):
    fstore(*shlex.split(command(run.findings))[1:])
    again = fs.load_run(stocked)
    assert again.id != run.id
    np.testing.assert_allclose(again.arrays["scores"], run.arrays["scores"], atol=1e-5)


def test_a_report_survives_the_removal_of_its_features(stocked, run, tmp_path):
    fs.rm(stocked, "noise", yes=True)
    page = fs.report(stocked, run.id, tmp_path / "report.html").files[0].read_text()
    assert "This section cannot be made" in page
    assert "ROC curves" in page


@pytest.mark.parametrize(
    ("text", "guarded"),
    [
        ("=A1", True),
        ("+cmd", True),
        (" @x", True),
        ("-2+3", True),
        ("-1", False),
        ("+", False),
        ("a=b", False),
    ],
)
def test_only_formulas_are_guarded(text, guarded):
    assert inert(text) == "'" * guarded + text


def test_a_markdown_table_keeps_its_shape():
    table = Table("T", ("name", "score"), [("a|b\nc efficientnet_b0", Share(0.5))])
    assert markup.as_markdown(table) == "### T\n\n| name | score |\n|---|---:|\n| a\\|b c efficientnet_b0 | 50.00% |\n"


def test_results_show_and_convert_in_a_notebook(run):
    assert "<script>" not in run._repr_html_()
    assert run.to_pandas().accuracy[0] == run.to_numpy()["accuracy"][0] == run.to_arrow()["accuracy"][0].as_py()


def test_every_export_format_holds_the_same_rows(stocked, fstore, tmp_path):
    dataset = stocked.datasets.load()
    groups = [
        spec for name in ("pixels", "lbp") for spec in stocked.features.specs() if (spec.name, spec.view) == (name, "")
    ]
    expected = np.hstack([stocked.features[spec].read(dataset["hash"], spec.layers[0]) for spec in groups])
    for kind in "npz", "mat", "parquet", "csv":
        fs.export(stocked, "pixels+lbp", tmp_path / f"out.{kind}")
    fstore("export", "--features", "pixels+lbp", "--out", "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        assert (arrays["X"] == expected).all()
        assert all((arrays[name] == dataset[name]).all() for name in ("label", "path", "hash"))
    matlab = loadmat(tmp_path / "out.mat", squeeze_me=True)
    assert (matlab["X"] == expected).all()
    assert (matlab["path"] == dataset["path"]).all()
    for frame in pd.read_parquet(tmp_path / "out.parquet"), pd.read_csv(tmp_path / "out.csv"):
        assert (frame.iloc[:, 6:].to_numpy(np.float32) == expected).all()
        assert frame.label.tolist() == dataset["label"].tolist()


def test_the_corrected_winner_is_among_the_tables(stocked, run, tmp_path):
    (sheet,) = (path for path in fs.report(stocked, run, tmp_path / "r.csv").files if "corrected" in path.name)
    assert pd.read_csv(sheet).corrected[0] == pytest.approx(run.winner.corrected)


def test_the_audit_and_the_methods_are_about_the_chosen_rows(stocked, tmp_path):
    run = fs.evaluate(
        stocked, "lbp", where="site=site0", relabel="a=b", select="anova(top=9)", views="flip", score_by="group", cv=3
    )
    page = fs.report(stocked, run, tmp_path / "report.html").files[0].read_text()
    assert "Classes run from 36 images (b) to 18 (c)" in page
    for words in "if site was site0", "a was counted as b", "F-tests (keeping 9)", "flipped copies", "majority":
        assert words in page


def test_the_latex_compiles(stocked, run, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    fs.report(stocked, run, tmp_path / "tables.tex")
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{tables}\end{document}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_a_place_that_cannot_be_written_is_refused_before_the_work(stocked, fstore, tmp_path):
    (tmp_path / "file").touch()
    assert "not a folder" in fstore("evaluate", "--features", "lbp", "--report", "file/r.html", status=2).stderr
    assert stocked.runs.ids() == []

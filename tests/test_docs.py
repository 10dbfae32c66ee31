import re
import shlex
from pathlib import Path

import pytest
from featurestore.cli.app import app

import featurestore as fs
from featurestore.studies import pipeline

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = app.commands


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_every_command_in_the_docs_parses_and_every_link_leads_somewhere(page):
    for line in re.findall(
        r"^(?:\$ )?fstore ([a-z]+\b.*)$", "".join(re.findall(r"```.*?```", PAGES[page].replace("\\\n", ""), re.S)), re.M
    ):
        name, *words = shlex.split(line, comments=True)
        assert COMMANDS[name].make_context(name, words)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page])
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_has_a_python_twin_and_a_row_in_the_reference():
    for name in COMMANDS:
        assert callable(getattr(fs, "import_features" if name == "import" else name))
        assert f"`{name}" in PAGES[ROOT / "docs" / "commands.md"]


def test_the_example_pipeline_loads(tmp_path):
    (tmp_path / "own.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES[ROOT / "docs" / "pipelines.md"], re.S)[1])
    assert [step.request.features for step in pipeline.load(tmp_path / "own.toml", {}).steps] == [
        "lbp@32+hog@32",
        "lbp@64+hog@64",
    ]

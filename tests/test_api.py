"""What an editor, a type checker and a reader see of the package."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from collections import Counter
from dataclasses import MISSING, fields
from pathlib import Path

import pytest

import featurestore as fs
from featurestore import errors, estimators, requests

PACKAGE = Path(fs.__file__).parent
FUNCTIONS = [each for name in fs.__all__ if inspect.isfunction(each := getattr(fs, name))]
ESTIMATORS = [
    each
    for name, each in inspect.getmembers(estimators, inspect.isclass)
    if each.__module__ == estimators.__name__ and name[0] != "_"
]
DOCUMENTED = pytest.mark.parametrize(
    "public", [fs.Store, fs.FittedModel.predict, *FUNCTIONS, *ESTIMATORS], ids=lambda each: each.__name__
)


@pytest.mark.parametrize("name", ["add", "extract", "train", "evaluate", "run"])
def test_a_function_takes_the_fields_of_its_request_with_the_same_defaults(name):
    _, *parameters = inspect.signature(getattr(fs, name)).parameters.values()
    defaults = {each.name: MISSING if each.default is each.empty else each.default for each in parameters}
    assert defaults == {each.name: each.default for each in fields(getattr(requests, f"{name.title()}Request"))}


@DOCUMENTED
def test_every_parameter_is_explained(public):
    section = inspect.getdoc(public).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    explained = [name for line in re.findall(r"^(\w.*)\n    \S", section, re.M) for name in line.split(", ")]
    assert sorted(explained) == sorted(inspect.signature(public).parameters.keys() - {"self"})


@pytest.fixture(scope="module")
def example_folder(make_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    make_images(folder / "new-xrays", ["covid", "normal"], count=1, seed=1)
    for number, path in enumerate(sorted(make_images(folder / "xrays", ["covid", "normal"], count=20).glob("*/*"))):
        path.rename(path.with_name(f"person{number // 2 + 1}-{number % 2}.png"))
    return folder


@DOCUMENTED
def test_every_docstring_ends_in_an_example_that_runs(public, example_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if public not in ESTIMATORS:
        for name in "xrays", "new-xrays":
            Path(name).symlink_to(example_folder / name)
        fs.extract("store", "lbp@32,hog@32", images="xrays")
        fs.evaluate("store", "lbp")
    text = inspect.getdoc(public).partition("Examples\n--------\n")[2]
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "", "", 0))
    assert attempted and not failed


def test_a_store_can_be_a_keyword_and_a_path(stocked):
    location = Path(stocked.location)
    assert fs.evaluate(store=location, features="lbp").id == fs.load_run(store=str(location)).id
    assert fs.export(store=location, features="lbp").X.shape == (90, 243)


def test_every_error_and_every_result_is_exported():
    raised = [name for name, _ in inspect.getmembers(errors, inspect.isclass) if name.endswith("Error")]
    returned = [inspect.signature(each).return_annotation for each in FUNCTIONS]
    assert {*raised, *(getattr(each, "__name__", each) for each in returned)} <= set(fs.__all__)


def test_the_version_is_printed_and_recorded(fstore, stocked):
    assert fstore("--version").stdout == f"fstore {fs.__version__}\n"
    assert fs.evaluate(stocked, "lbp").findings.versions["featurestore"] == fs.__version__


def test_an_option_that_holds_one_value_refuses_a_second(fstore, stocked):
    assert "--cv takes one value" in fstore("evaluate", "--features", "lbp", "--cv", 3, "--cv=4", status=2).stderr
    assert not fs.ls(stocked).runs


def test_an_empty_file_name_is_refused_before_the_work(fstore, stocked):
    for option in "--predictions", "--report":
        assert "Cannot write" in fstore("evaluate", "--features", "lbp", option, "", status=2).stderr
    assert "Cannot write" in fstore("export", "--features", "lbp", "--out", "", status=2).stderr
    assert not fs.ls(stocked).runs


def test_ctrl_c_ends_a_command_with_the_status_of_an_interrupt():
    code = "import featurestore as fs, signal; fs.ls = lambda **_: signal.raise_signal(signal.SIGINT)\n"
    code += "from featurestore.cli.app import main; main()"
    assert subprocess.run([sys.executable, "-c", code, "ls"]).returncode == 130


def test_results_reach_pandas_as_numbers(stocked):
    run = fs.evaluate(stocked, "lbp", "lda,nb")
    ends = run.to_pandas()[["95% interval low", "95% interval high"]]
    assert ends.to_numpy().tolist() == [list(each.accuracy_interval) for each in run.results]
    listing = fs.ls(stocked).to_pandas().set_index("name")
    assert listing.loc["pictures", ["kind", "images"]].tolist() == ["dataset", 90]
    assert listing.loc[run.id, "score"] == run.results[0].accuracy
    assert len(fs.ls(stocked).to_numpy()) == len(listing)


def test_type_checkers_can_find_the_installed_package(tmp_path):
    """They read `sys.path`, and run no import hook."""
    code = "from importlib.machinery import PathFinder; print(PathFinder.find_spec('featurestore').origin)"
    origin = subprocess.check_output([sys.executable, "-I", "-c", code], cwd=tmp_path, text=True).strip()
    assert Path(origin).with_name("py.typed").exists()


def test_one_name_means_one_thing():
    modules = [path for path in PACKAGE.rglob("*.py") if path.name not in ("__init__.py", "estimators.py")]
    trees = [ast.parse(path.read_text("utf-8")) for path in modules]
    # The API repeats the commands' names, and every library of networks has its `build`.
    own = [tree for path, tree in zip(modules, trees, strict=True) if not re.match(r"api\.|from_", path.name)]
    nodes = [node for tree in own for node in tree.body]
    defined = [node.name for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name[0] != "_"]
    for names in defined, [path.stem for path in modules]:
        assert [name for name, count in Counter(names).items() if count > 1] == []
    assert not {path.parent.name for path in modules} & set(fs.__all__)

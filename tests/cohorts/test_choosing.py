import numpy as np
import pytest

from featurestore.cohorts.choosing import choose, rename, renames
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, UsageError


def table(columns):
    columns = {"hash": map(str, range(len(next(iter(columns.values())))))} | columns
    return Dataset("made", {name: np.array(list(values), object) for name, values in columns.items()})


PEOPLE = table(
    {
        "Patient Age": ["9", "60", "60,5", "100", "", "NA", "-1"],
        "size": [">5cm", "<5cm", ">5cm", "=5cm", "", "", ""],
        "t<0": ["-1", "-2", "0", "1", "1", "1", "1"],
    }
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("Patient Age>60", [2, 3]),
        ("Patient Age >= 60", [1, 2, 3]),
        ("Patient Age<60", [0]),
        ("Patient Age<=60.5", [0, 1, 2]),
        ("Patient Age>9,Patient Age<1e2", [1, 2]),
        (["Patient Age>9", "Patient Age>60"], [2, 3]),
        ("Patient Age>9,Patient Age!=100", [1, 2]),
        ("size=>5cm", [0, 2]),
        ("size!=<5cm,>5cm,Patient Age>0", [3]),
        ("Patient Age>9, size=>5cm,<5cm", [1, 2]),
        ("t<0<0", [0, 1]),
        ("t<0=0", [2]),
    ],
)
def test_comparisons_choose_known_numbers_and_values_may_hold_their_signs(where, kept):
    assert choose([PEOPLE], where)[0]["hash"].tolist() == list(map(str, kept))


def test_a_test_set_is_compared_only_if_it_has_the_column():
    parts = choose([PEOPLE, table({"Patient Age": ["70", "7"]}), table({"view": ["PA", "AP"]})], "Patient Age>60")
    assert [part["hash"].tolist() for part in parts] == [["2", "3"], ["0"], ["0", "1"]]


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ("Patient Age>old", UsageError, "one number, .* not with 'old'"),
        ("Patient Age>1,000", UsageError, "not with '1,000'"),
        ("Patient Age>", UsageError, "one number"),
        ("Patient Age>9,sze=1", UsageError, "starts with the name of a column"),
        ("age>60", UsageError, "Unknown column 'age'"),
        ("Patient Age", UsageError, "in quotes"),
        ("size>5", DataError, "'size' must hold numbers, but has '<5cm'"),
    ],
)
def test_a_comparison_of_anything_but_numbers_is_refused(where, error, message):
    with pytest.raises(error, match=message):
        choose([PEOPLE], where)


CLASSES = ["covid", "viral", "normal", ""]
FINDINGS = ["A", "A|B", "B|C", "(no finding)", ""]


@pytest.mark.parametrize(
    ("labels", "relabel", "expected"),
    [
        (CLASSES, "covid=covid,*=other", ["covid", "other", "other", ""]),
        (CLASSES, ["*=sick", "normal=well"], ["sick", "sick", "well", ""]),
        (["*", "+"], "*=star", ["star", "+"]),
        (FINDINGS, "A=X", ["X", "B|X", "B|C", "(no finding)", ""]),
        (FINDINGS, "B=A", ["A", "A", "A|C", "(no finding)", ""]),
        (FINDINGS, "A=B,B=A", ["B", "A|B", "A|C", "(no finding)", ""]),
        (FINDINGS, "B=", ["A", "A", "C", "(no finding)", ""]),
        (FINDINGS, "A=(no finding)", ["(no finding)", "B", "B|C", "(no finding)", ""]),
        (FINDINGS, "A|B=both,B=Y", ["A", "both", "C|Y", "(no finding)", ""]),
        (FINDINGS, "A=A,*=other", ["A", "A|other", "other", "other", ""]),
        (["0|1", "1|0"], "0|1=yes,*=no", ["yes", "no"]),
    ],
)
def test_relabel_renames_labels_findings_and_the_rest(labels, relabel, expected):
    assert rename(table({"label": labels}), renames(relabel, labels))["label"].tolist() == expected


@pytest.mark.parametrize(("relabel", "message"), [("D=X", "Unknown label 'D'"), ("*=x,*=y", "both 'x' and 'y'")])
def test_an_unknown_finding_and_two_names_for_the_rest_are_refused(relabel, message):
    with pytest.raises(UsageError, match=message):
        renames(relabel, FINDINGS)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.datasets.numbers import are_unknown, holds_numbers, numbers_of
from featurestore.errors import DataError
from featurestore.tasks.covariates import Covariate


def cells(text):
    return np.array(text.split(";"), object)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5;2;,25", [1.5, 2, 0.25]),
        ("950;1 307;12 000,5", [950, 1307, 12000.5]),
        ("1.307;4.200;2", [1.307, 4.2, 2]),
        ("-1;3;NA;;#N/A", [np.nan, 3, np.nan, np.nan, np.nan]),
        ("-1;−2.5;1E+02", [-1, -2.5, 100]),
    ],
)
def test_numbers_are_read_as_people_write_them(text, expected):
    np.testing.assert_array_equal(numbers_of(cells(text), "x"), expected)


@pytest.mark.parametrize("text", ["950;1.307;4.200", "1,307;4,200", "1,307.5;2,100.0", "50;61;>89", "1;2;inf"])
def test_numbers_that_could_be_misread_are_refused(text):
    assert holds_numbers(cells(text))
    with pytest.raises(DataError, match=r"thousands or decimals|must hold numbers"):
        numbers_of(cells(text), "x")


@given(st.lists(st.floats(-1e30, 1e30).filter(lambda each: abs(each) > 1e-30), min_size=1))
def test_what_python_writes_is_read_back(numbers):
    assert numbers_of(np.array(list(map(repr, numbers)), object), "x", gaps=False).tolist() == numbers


@pytest.mark.parametrize("codes", [["3.2.1", "3.2.4", "4.0.1"], ["01.02.2020", "03.04.2021"]])
def test_versions_and_dates_are_not_numbers(codes):
    assert not holds_numbers(np.array(codes, object))


def test_a_minus_beside_a_plus_is_an_answer_even_in_a_batch_of_minuses():
    cells = np.array(["+", "-", "NA"], object)
    assert are_unknown(cells).tolist() == [False, False, True]
    assert are_unknown(cells[1:]).all()
    assert Covariate.of("receptor", cells).values(cells[1:2]).tolist() == [1]


def test_a_trained_covariate_reads_its_decimals_whatever_the_batch():
    weight = Covariate.of("weight", np.array(["60.5", "101"], object))
    assert weight.values(np.array(["100", "72.575"], object)).tolist() == [100, 72.575]

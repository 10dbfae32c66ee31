import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore.errors import UsageError
from featurestore.expressions import Term, parse_chains, parse_terms

names = st.from_regex(r"[a-z][a-z0-9_.]{0,6}", fullmatch=True)
values = st.lists(st.sampled_from(["1", "0.5", "1e+3", "-2", "rbf", "hog@64", "(10,10)"]), min_size=1, max_size=3)
terms = st.recursive(
    st.builds(Term, names),
    lambda inner: st.builds(
        Term,
        names,
        st.lists(inner, max_size=2).map(tuple),
        st.dictionaries(st.sampled_from("ck"), values.map(tuple)),
        st.none() | st.integers(1, 999),
        st.sampled_from([None, "pool"]),
        st.sampled_from([None, "0af"]),
    ),
    max_leaves=3,
)


@given(st.lists(st.lists(terms, min_size=1, max_size=3).map(tuple), min_size=1, max_size=3))
def test_what_is_written_is_read_back(chains):
    assert parse_chains(" , ".join(" + ".join(map(str, chain)) for chain in chains), "+") == chains


@given(st.text("ab1(),=|+@:#> .", max_size=25))
def test_any_text_is_parsed_or_refused_plainly(text):
    try:
        chains = parse_chains(text, "+")
    except UsageError as error:
        assert not text or str(error).endswith("^")
    else:
        assert parse_chains(["+".join(map(str, chain)) for chain in chains], "+") == chains


def test_the_parts_of_a_group_come_in_any_order():
    assert parse_terms("lbp@64(points=8):lbp") == parse_terms("lbp(points=8)@64:lbp")


@pytest.mark.parametrize(
    ("text", "place"), [("a++b", 2), ("knn(k=7", 7), ("a@x", 2), ("a(k=1,k=2)", 6), ("a b", 2), ("a@1@2", 3)]
)
def test_the_place_of_a_mistake_is_marked(text, place):
    with pytest.raises(UsageError) as caught:
        parse_chains(text, "+")
    assert str(caught.value).splitlines()[-2:] == [f"  {text}", "  " + " " * place + "^"]


@pytest.mark.parametrize("text", ["a(" * 500, "a+" * 5000])
def test_an_enormous_expression_is_refused(text):
    with pytest.raises(UsageError, match=r"nest|characters"):
        parse_chains(text, "+")

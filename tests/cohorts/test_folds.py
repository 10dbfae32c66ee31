import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from featurestore.cohorts import choosing
from featurestore.cohorts.cohort import Cohort
from featurestore.cohorts.folds import Role, make_folds
from featurestore.datasets.dataset import Dataset
from featurestore.errors import DataError, UsageError
from featurestore.requests import Split
from featurestore.tasks.classification import Classification


def table(**columns):
    count = len(next(iter(columns.values())))
    columns = {"hash": range(count), "path": [f"{row:04}" for row in range(count)]} | columns
    return Dataset("made", {name: np.array(list(map(str, values)), object) for name, values in columns.items()})


def cohort(labels, groups=None, **columns):
    labels = np.array(labels)
    _, firsts, places = np.unique(range(len(labels)) if groups is None else groups, True, True)
    rows = table(label=labels, **columns)
    return Cohort(rows, Classification(tuple("abcd"[: labels.max() + 1])), labels, firsts[places], (rows,), "", ())


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25)), min_size=30, max_size=90),
    st.sampled_from(["2", "5", "holdout:0.1", "holdout:0.8", "sequential:0.7", "split", "by:site"]),
    st.integers(0, 9),
)
def test_no_group_lies_on_both_sides_and_no_fold_is_empty(rows, cv, seed):
    labels, groups = np.array(rows).T
    places = np.arange(len(rows))
    made = cohort(labels, groups, site=places % 3, split=np.where(places % 4, "train", "test"))
    try:
        folds = make_folds(made, Split(cv=cv, seed=seed))
    except DataError:
        assume(False)
    for fold in folds:
        assert len(fold.test) and len(fold.train)
        assert not set(groups[fold.train]) & set(groups[fold.test])
    if cv.isdigit():
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(places)


@given(st.lists(st.integers(7, 60), min_size=2, max_size=4), st.integers(2, 7), st.integers(0, 9))
def test_folds_of_unrelated_images_are_as_even_as_can_be(counts, k, seed):
    labels = np.repeat(range(len(counts)), counts)
    sizes = np.array([np.bincount(labels[fold.test]) for fold in make_folds(cohort(labels), Split(cv=k, seed=seed))])
    assert np.ptp(sizes, axis=0).max() <= 1
    assert np.ptp(sizes.sum(axis=1)) <= 2


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("scheme", ["holdout", "sequential"])
def test_a_share_is_cut_from_each_class(scheme, share):
    labels = np.repeat([0, 1], [100, 30])
    (fold,) = make_folds(cohort(labels), Split(cv=f"{scheme}:{share}"))
    assert np.bincount(labels[fold.train]).tolist() == [round(100 * share), round(30 * share)]


def test_a_sequential_split_follows_the_paths():
    (fold,) = make_folds(cohort([0, 1] * 5, path=list("jihgfedcba")), Split(cv="sequential:0.6"))
    assert fold.test.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("cv", ["holdout:0.05", "holdout:0.95", "sequential:0.05", "sequential:0.95"])
def test_a_small_class_is_both_learnt_and_tested(cv):
    labels = np.repeat([0, 1], [50, 3])
    (fold,) = make_folds(cohort(labels), Split(cv=cv))
    assert set(labels[fold.train]) == set(labels[fold.test]) == {0, 1}


def test_repeats_are_the_folds_of_successive_seeds():
    made = cohort([0, 1] * 20)
    repeated, alone = make_folds(made, Split(seed=3, repeats=2)), make_folds(made, Split(seed=4))
    assert [fold.test.tolist() for fold in repeated[5:]] == [fold.test.tolist() for fold in alone]
    assert repeated[0].test.tolist() != alone[0].test.tolist()


def test_a_test_image_with_a_twin_in_training_is_left_out():
    made = cohort([0, 1, 0, 1, 0], [0, 1, 0, 3, 4], split=["train", "train", "test", "test", "val"])
    (fold,) = make_folds(made, Split(cv="split"))
    assert fold.roles.tolist() == [Role.TRAIN, Role.TRAIN, Role.LEAKED, Role.TEST, Role.UNUSED]


def test_too_small_a_class_is_named_with_the_cure():
    with pytest.raises(DataError, match=r"(?s)5 folds: 'b' has 3.*--where 'label!=b'"):
        make_folds(cohort([0] * 10 + [1] * 3), Split())


@pytest.mark.parametrize(
    "cv",
    ["1", "0", "", "five", "holdout", "holdout:1", "holdout:0.0", "holdout:80", "by:", "folds:x", "split:1"],
)
def test_a_wrong_scheme_is_refused(cv):
    with pytest.raises(UsageError, match="not a scheme"):
        make_folds(cohort([0, 1] * 9), Split(cv=cv))


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("view=PA", [0, 3]),
        (["view=PA", "view=AP"], [0, 1, 3]),
        ("view=PA,AP", [0, 1, 3]),
        ("view = PA, label != x", [3]),
        ("label=viral, mild", [2]),
        ("label=x,viral, mild", [0, 2]),
        ("label!=viral, mild,x,view=AP", [1]),
        (["label=viral, mild", "label=x"], [0, 2]),
        ("view!=", [0, 1, 3]),
    ],
)
def test_where_chooses_rows(where, kept):
    rows = table(view=["PA", "AP", "", "PA"], label=["x", "y", "viral, mild", "y"])
    assert choosing.choose([rows], where)[0]["hash"].tolist() == list(map(str, kept))


def test_a_label_with_a_comma_can_be_renamed_and_named_for_a_test_set_alone():
    labels = ["a", "b", "a,b", "pH, x=7"]
    assert choosing.renames("a,b=both,pH, x=7=acid,a=b", labels) == {"a,b": "both", "pH, x=7": "acid", "a": "b"}
    with pytest.raises(UsageError, match="label 'c'"):
        choosing.renames("a=x,c=y", labels)
    own, external = choosing.choose([table(label=labels[:2]), table(label=labels)], ["label!=a,b", "label!=pH, x=7"])
    assert own["label"].tolist() == external["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("where", "message"), [("view", "COLUMN=VALUE"), ("veiw=PA", "mean view"), ("label!=covd", "mean covid")]
)
def test_a_mistyped_condition_is_refused(where, message):
    with pytest.raises(UsageError, match=message):
        choosing.choose([table(view=["PA"], label=["covid"])], where)

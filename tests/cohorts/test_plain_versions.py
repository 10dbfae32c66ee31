"""What is done on whole arrays, for speed, gives just what a plain loop over the rows gives."""

from collections import Counter, defaultdict
from hashlib import sha256

import numpy as np
import pytest

from featurestore.auditing.shortcuts import _one_of_each
from featurestore.cohorts.cohort import _in_order
from featurestore.cohorts.links import merge_equal
from featurestore.datasets.dataset import Dataset
from featurestore.learning import calibration, partition
from featurestore.learning.metrics import in_order
from featurestore.learning.pooling import members
from featurestore.learning.targets import highest


def plain_deal(labels, groups, shares, seed):
    classes = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        classes[group][label] += 1
    totals, held, parts = np.bincount(labels).tolist(), [Counter() for _ in shares], {}

    def fullness(group, part):
        total = 0.0
        for label, count in classes[group].items():
            total += (held[part][label] + count / 2) * count / totals[label]
        return total / shares[part], held[part].total() / shares[part], part

    shuffled = np.array(sorted(classes))[np.random.RandomState(seed).permutation(len(classes))]
    for group in sorted(shuffled.tolist(), key=lambda group: -classes[group].total()):
        parts[group] = min(fullness(group, part) for part in range(len(shares)))[2]
        held[parts[group]] += classes[group]
    return [parts[group] for group in groups.tolist()]


@pytest.fixture(params=[30, 400, 100_000])
def rows(request):
    """Labels and groups, which run from large and mixed to nearly all single."""
    random = np.random.default_rng(request.param)
    return random.choice([0, 1, 2, 4], 900, p=[0.5, 0.3, 0.15, 0.05]), random.integers(request.param, size=900)


@pytest.mark.parametrize("shares", [[1.0] * 5, [0.7, 1 - 0.7]])
@pytest.mark.parametrize("worth_compiling", [0, np.inf])
def test_groups_are_dealt_as_one_by_one(rows, shares, worth_compiling, monkeypatch):
    monkeypatch.setattr(partition, "_WORTH_COMPILING", worth_compiling)
    for seed in range(3):
        assert partition.deal(*rows, shares, seed).tolist() == plain_deal(*rows, shares, seed)


def test_a_probe_takes_one_row_of_each_group_for_the_class_that_has_fewest(rows):
    labels, groups = rows
    held, chosen = defaultdict(dict), defaultdict(list)
    for row in range(len(labels)):
        held[groups[row]].setdefault(labels[row], row)
    for own in sorted(held.values(), key=len):
        label = min(own, key=lambda label: len(chosen[label]))
        chosen[label].append(own[label])
    assert [each.tolist() for each in _one_of_each(groups, labels)] == [sorted(chosen[label]) for label in range(5)]


def test_units_are_the_distinct_rows_of_their_keys(rows):
    _, firsts, units = np.unique(np.column_stack(rows), return_index=True, return_inverse=True, axis=0)
    assert [each.tolist() for each in members(*rows)] == [firsts.tolist(), units.tolist()]


def test_numbers_and_texts_link_each_row_to_the_first_with_its_key(rows):
    keys = rows[1].tolist()
    expected = [keys.index(key) if key else row for row, key in enumerate(keys)]
    for own in rows[1], np.array([str(key or "") for key in keys], object):
        assert merge_equal(np.arange(len(keys)), own).tolist() == expected


@pytest.mark.parametrize("spell", [lambda n: sha256(b"%d" % n).hexdigest(), "{:064x}".format])
def test_rows_are_ordered_by_hash_label_and_patient(rows, spell):
    texts = {"hash": map(spell, rows[1]), "label": map(str, rows[0]), "group": map(str, np.arange(900) % 11)}
    columns = {name: np.array(list(own), object) for name, own in texts.items()}
    keys = list(zip(*columns.values(), strict=True))
    assert _in_order(Dataset("made", columns)).tolist() == sorted(range(900), key=keys.__getitem__)


def test_pairs_in_order_are_those_that_a_table_of_all_pairs_counts(rows):
    positive, scores = rows[0] == 1, rows[1].astype(float)
    right = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    found = in_order(positive, scores)
    assert (found[positive] == right.sum(axis=1)).all() and (found[~positive] == right.sum(axis=0)).all()


def test_risks_of_many_classes_are_fitted_in_lots_as_they_would_be_at_once():
    random = np.random.default_rng(0)
    truth = np.arange(1200) % 120
    scores = (3 * np.eye(120)[truth] + random.normal(size=(1200, 120))).round(1)
    rivals = [np.delete(scores, column, axis=1).max(axis=1) for column in range(120)]
    expected = calibration.Platt.fit(scores - np.transpose(rivals), np.eye(120)[truth])
    for name, found in vars(calibration.Risks.fit(highest(scores), truth).platt).items():
        np.testing.assert_allclose(found, getattr(expected, name), atol=1e-4)

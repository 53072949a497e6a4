from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from imaging.config.settings import SplitSettings
from imaging.data.dataset import Dataset, Sample
from imaging.data.splits import Splitter, assign_folds, independent_units


def dataset(**columns):
    rows = zip(*columns.values(), strict=True)
    return Dataset(
        Path(), [Sample("", Path(), "", dict(zip(columns, map(str, row), strict=True))) for row in rows]
    )


@pytest.mark.parametrize("seed", range(40))
def test_no_group_or_copy_is_ever_on_two_sides(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(60, 150))
    groups, pictures = rng.integers(count // 3, size=count), rng.integers(count * 15, size=count)
    data = dataset(group=groups)
    units = independent_units(data, list(map(str, pictures)))
    _, expected = connected_components((groups[:, None] == groups) | (pictures[:, None] == pictures))
    assert np.array_equal(units[:, None] == units, expected[:, None] == expected)

    splitter = Splitter(
        data, rng.integers(4, size=count), units, SplitSettings(seed, int(rng.integers(2, 7))), 3
    )
    folds = splitter.cross_validation()
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(count))
    assert all(len(fold.test) for fold in folds[:-1])
    for partition in folds + splitter.holdout():
        assert len(partition.train) + len(partition.test) == count
        assert not set(units[partition.train]) & set(units[partition.test])
        for val in partition.validations:
            assert set() < set(val) < set(partition.train)
            assert not set(units[val]) & set(units[np.setdiff1d(partition.train, val)])


@pytest.mark.parametrize("seed", range(10))
def test_single_images_are_stratified_exactly(seed):
    strata = np.random.default_rng(seed).choice(4, 103, p=[0.6, 0.25, 0.1, 0.05])
    folds = assign_folds(strata, np.arange(103), 5, seed)
    assert all(np.ptp(np.bincount(folds[strata == k], minlength=5)) <= 1 for k in range(4))
    assert np.array_equal(folds, assign_folds(strata, np.arange(103), 5, seed))
    assert not np.array_equal(folds, assign_folds(strata, np.arange(103), 5, seed + 1))


def test_ids_are_text_without_leading_zeros():
    assert len(set(independent_units(dataset(patient=["1.1", "1.10", "7", "007"]), "abcd"))) == 3


def test_a_given_split_is_used_and_cross_validation_leaves_its_test_rows_alone():
    data = dataset(split=["Train"] * 12 + ["validation"] * 3 + ["test"] * 5)
    splitter = Splitter(data, np.zeros(20), np.arange(20), SplitSettings(), 1)
    (partition,) = splitter.holdout()
    assert (partition.validations[0].tolist(), partition.test.tolist()) == (
        [12, 13, 14],
        [15, 16, 17, 18, 19],
    )
    assert max(np.r_[fold.train, fold.test].max() for fold in splitter.cross_validation()) == 14

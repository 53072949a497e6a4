import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from imaging.evaluation.icc import icc_one_way, icc_two_way
from imaging.studies.agreement.ratings import Ratings
from imaging.studies.agreement.statistics import compare_observers, distribution


def measurements(seed=0):
    random = np.random.default_rng(seed)
    return random.normal(80, 30, (40, 1, 1)) + random.normal(0, 8, (40, 3, 2))


def compare(values, groups=None):
    labels = [[str(number + 1) for number in range(size)] for size in values.shape]
    ratings = Ratings("area", *labels, values, values, np.arange(len(values)) if groups is None else groups)
    return {each.name: each for each in compare_observers(ratings)}


def test_each_comparison_leaves_out_only_its_own_blanks():
    values = measurements()
    values[0, 2, 1] = np.nan
    found = compare(values)
    first, second = icc_two_way(values[:, :, 0]), icc_two_way(values[1:, :, 1])
    assert [each.icc.n for each in found.values()] == [40, 39, 39, 40, 40, 39]
    assert (*found["repetition 1"].icc, *found["repetition 2"].icc) == pytest.approx((*first, *second))
    assert found["observer 3"].icc == pytest.approx(icc_one_way(values[1:, 2]))
    assert found["overall"].icc[:3] == pytest.approx(
        (
            (first.value + second.value) / 2,
            min(first.ci_low, second.ci_low),
            max(first.ci_high, second.ci_high),
        )
    )


def test_small_designs_give_what_they_can():
    assert list(compare(measurements()[:, :, :1])) == ["repetition 1"]
    assert list(compare(measurements()[:, :1])) == ["observer 1"]


def test_an_observer_may_sit_out_a_repetition():
    values = measurements()
    values[:, 2, 1] = np.nan
    found = compare(values)
    assert found["repetition 2"].icc == pytest.approx(icc_two_way(values[:, :2, 1]))
    assert "observer 3" not in found


@pytest.mark.parametrize("seed", range(5))
def test_clean_ratings_have_no_influential_value(seed):
    assert not any(each.influential for each in compare(measurements(seed)).values())


@pytest.mark.parametrize("wrong", [800, -999, 1e9])
def test_a_wrong_value_is_named_and_kept(wrong):
    values = measurements()
    values[0, 0, 0], values[7, 1, 0] = np.nan, wrong
    found = compare(values)
    swayed = {name: each.influential for name, each in found.items() if each.influential}
    assert swayed == dict.fromkeys(["repetition 1", "overall", "observer 2"], ((7, 1, 0),))
    assert found["observer 2"].icc == pytest.approx(icc_one_way(values[:, 1]))
    assert found["observer 2"].icc_without == pytest.approx(icc_one_way(np.delete(values[:, 1], 7, axis=0)))


def test_two_wrong_values_do_not_hide_each_other():
    values = measurements()
    values[3, 0, 0] = values[9, 1, 0] = 9999
    assert set(compare(values)["repetition 1"].influential) == {(3, 0, 0), (9, 1, 0)}


def test_a_subject_that_inflates_the_icc_is_named():
    values = np.random.default_rng(0).normal(size=(30, 3, 1))
    values[4] += 100
    found = compare(values)["repetition 1"]
    assert [index[0] for index in found.influential] == [4]
    assert found.icc_without.value < 0.3 < 0.9 < found.icc.value


def test_rare_scores_are_not_suspect_but_a_slip_of_the_finger_is():
    scores = np.full((30, 2, 1), 3.0)
    scores[:4, :, 0] = [[0, 0], [1, 2], [4, 3], [2, 3]]
    assert not compare(scores)["repetition 1"].influential
    scores[10, 1] = 33
    assert compare(scores)["repetition 1"].influential == ((10, 1, 0),)


def test_distribution():
    expected = {"n": 4, "min": 1, "q1": 1.75, "median": 2.5, "q3": 3.25, "max": 4}
    assert distribution(np.array([4, 1, np.nan, 3, 2])) == expected


def test_the_example_of_krippendorff():
    # "Computing Krippendorff's alpha-reliability" (2011): four observers, twelve units, with gaps.
    rows = ["12332 1412...", "12332 2412 5.3", ".3332 3422 51.", "12332 4412 51."]
    values = [[float(mark.replace(".", "nan")) for mark in row.replace(" ", "")] for row in rows]
    found = compare(np.array(values).T[..., None])["repetition 1"].coefficients
    assert found["alpha_nominal"]["value"] == pytest.approx(0.743, abs=5e-4)
    assert found["alpha_ordinal"]["value"] == pytest.approx(0.815, abs=5e-4)


@pytest.mark.parametrize("weights", [None, "linear", "quadratic"])
def test_kappa_is_scikit_learns(weights):
    grades = (measurements()[..., :1] // 25).clip(1, 4)
    grades[:10, 0] = np.nan
    found, name = compare(grades)["repetition 1"], f"kappa_{weights}" if weights else "kappa"
    expected = [cohen_kappa_score(*pair.values.T, weights=weights) for pair in found.pairs]
    assert [pair.estimates[name]["value"] for pair in found.pairs] == pytest.approx(expected)
    assert found.coefficients[name]["value"] == pytest.approx(np.average(expected, weights=[30, 30, 40]))


def test_bland_altman_limits():
    values = measurements()
    pair, differences = compare(values)["observer 2"].pairs[0], values[:, 1, 0] - values[:, 1, 1]
    expected = differences.mean() + np.array([0, -1.96, 1.96]) * differences.std(ddof=1)
    assert [each["value"] for each in pair.estimates.values()] == pytest.approx(expected)


def test_observers_may_share_out_the_subjects():
    values = measurements()[..., :1]
    whole = compare(values)["repetition 1"].icc
    values[np.arange(40), np.arange(40) % 3] = np.nan
    found = compare(values)["repetition 1"]
    assert found.icc.n == 40 and found.robust["ci_low"] < whole.value < found.robust["ci_high"]


def test_copies_within_a_group_do_not_narrow_the_robust_interval():
    once, copied = compare(measurements()), compare(measurements().repeat(4, 0), np.arange(160) // 4)
    assert copied["observer 1"].robust == pytest.approx(once["observer 1"].robust, abs=0.01)
    assert compare(measurements(), np.arange(40) % 3)["overall"].no_interval == "fewer than 4 groups"


def test_a_constant_offset_is_its_own_limits():
    values = np.arange(20)[:, None, None] + np.array([0.5, 3])[:, None]
    [pair] = compare(values)["repetition 1"].pairs
    assert [each["value"] for each in pair.estimates.values()] == [-2.5] * 3

import math

import numpy as np
import pytest

from imaging.evaluation.icc import (
    band,
    icc_f_interval,
    icc_jackknife,
    icc_one_way,
    icc_statistic,
    icc_two_way,
)

# Table 2 of Shrout and Fleiss (1979): six targets, four judges.
JUDGES = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
both = pytest.mark.parametrize("icc", [icc_one_way, icc_two_way])


def test_the_example_of_shrout_and_fleiss():
    # They print .17 and .29. Further digits and the intervals are those of pingouin.
    assert icc_one_way(JUDGES) == pytest.approx((0.1657, -0.1329, 0.7226, 6), abs=1e-4)
    assert icc_two_way(JUDGES) == pytest.approx((0.2898, 0.0188, 0.7611, 6), abs=1e-4)


@both
def test_rows_with_a_blank_are_left_out(icc):
    assert icc(np.vstack([JUDGES, [100, np.nan, 0, 3]])) == icc(JUDGES.astype(float))


@both
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(icc, scale):
    assert icc(JUDGES * scale) == pytest.approx(icc(JUDGES))


@both
@pytest.mark.parametrize(
    "ratings", [np.empty((0, 3)), JUDGES[:1], JUDGES[:, :1], np.full((7, 3), 0.1), [[1, np.inf], [2, 3]]]
)
def test_undefined_is_nan(icc, ratings):
    assert np.isnan(icc(ratings)[:3]).all()


@both
def test_perfect_agreement_has_no_interval(icc):
    result = icc(np.repeat([[0.1], [0.7], [1.3], [9.1]], 3, axis=1))
    assert result == pytest.approx((1, math.nan, math.nan, 4), nan_ok=True)


def test_a_constant_offset_is_disagreement():
    # Subjects' variance 1 and raters' variance 2, with no error.
    assert icc_two_way(np.array([[1, 3], [2, 4], [3, 5]])).value == pytest.approx(1 / 3)


@both
def test_intervals_cover_the_true_value(icc):
    random = np.random.default_rng(0)
    results = [icc(random.normal(size=(30, 1)) + random.normal(size=(30, 3))) for _ in range(500)]
    assert 0.92 < np.mean([result.ci_low < 0.5 < result.ci_high for result in results]) < 0.98


def test_bands():
    values = [-0.3, 0.199, 0.2, 0.395, 0.4, 0.6, 0.799, 0.8, math.nan]
    words = ["poor", "poor", "fair", "fair", "moderate", "good", "good", "very good", ""]
    assert [band(value) for value in values] == words


@pytest.mark.parametrize("one_way", [False, True])
def test_weights_count_subjects(one_way):
    counts = np.array([2, 0, 1, 1, 3, 1])
    expected = icc_f_interval(JUDGES.repeat(counts, 0), one_way).value
    assert icc_statistic(JUDGES, one_way)(1.0 * counts[None]) == pytest.approx([expected])


def test_an_incomplete_design_recovers_the_variance_components():
    random = np.random.default_rng(0)
    bias = np.linspace(-1, 1, 8)
    ratings = random.normal(size=(4000, 1)) + bias + 0.5 * random.normal(size=(4000, 8))
    ratings[random.random(ratings.shape).argsort(1) > 2] = np.nan
    assert icc_f_interval(ratings).value == pytest.approx(1 / (1.25 + bias.var(ddof=1)), abs=0.015)


def test_the_jackknife_covers_skewed_grouped_ratings_where_f_does_not():
    random, groups = np.random.default_rng(0), np.arange(60) // 3
    truth, covered = math.expm1(0.25) / math.expm1(0.25 * 1.25), []
    for _ in range(200):
        size = (random.normal(size=20)[groups] * 0.8 + random.normal(size=60) * 0.6)[:, None]
        ratings = np.exp(0.5 * (size + 0.5 * random.normal(size=(60, 3))))
        both = icc_jackknife(ratings, groups), icc_two_way(ratings)._asdict()
        covered.append([each["ci_low"] < truth < each["ci_high"] for each in both])
    robust, classical = np.mean(covered, 0)
    assert classical < 0.88 and robust > 0.91


def test_the_jackknife_gives_no_interval_that_it_cannot_support():
    ratings = np.random.default_rng(0).normal(size=(30, 2))
    perfect = ratings[:, [0, 0]]
    for found in (
        icc_jackknife(ratings[:9]),
        icc_jackknife(ratings, np.arange(30) % 3),
        icc_jackknife(perfect),
    ):
        assert math.isfinite(found["value"]) and math.isnan(found["ci_low"])

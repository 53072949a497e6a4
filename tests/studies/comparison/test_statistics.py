import numpy as np
import pytest
from scipy import stats

from imaging.evaluation.intervals import Bootstrap
from imaging.studies.comparison.statistics import (
    Anova,
    Patients,
    corrected_for_picking,
    kendalls_w,
    over_seeds,
    percentile_interval,
    resampled,
    top_changes,
)


def mean_of(values):
    return lambda weights: weights @ np.asarray(values, float) / weights.sum(1)


def test_standard_error_over_the_known_seeds():
    assert over_seeds([1, 2, np.nan, 6]) == pytest.approx({"mean": 3, "se": stats.sem([1, 2, 6]), "n": 3})
    assert np.isnan(over_seeds([1])["se"])
    assert np.isnan(over_seeds([np.nan])["mean"])


def test_anova_of_a_worked_example():
    # Between groups: 84 on 2 degrees of freedom. Within: 68 on 15.
    found = Anova([[6, 8, 4, 5, 3, 4], [8, 12, 9, 11, 6, 8], [13, 9, 11, 8, 7, 12]]).test()
    f = (84 / 2) / (68 / 15)
    assert found == pytest.approx({"f": f, "p": stats.f.sf(f, 2, 15), "df_between": 2, "df_within": 15})


def test_tukey_matches_scipy_with_unequal_seeds_and_leaves_out_single_ones():
    samples = [[0.90, 0.91, 0.93], [0.85, 0.88], [0.9, 0.9, 0.9, 0.9]]
    anova, expected = Anova([*samples, [0.5]]), stats.tukey_hsd(*samples)
    limits = expected.confidence_interval()
    for pair in [(0, 1), (0, 2), (1, 2)]:
        assert anova.tukey(*pair) == pytest.approx(
            {"ci_low": limits.low[pair], "ci_high": limits.high[pair], "p": expected.pvalue[pair]}
        )
    assert np.isnan(list(anova.tukey(0, 3).values())).all()


@pytest.mark.parametrize(
    "samples", [[[0.9], [0.8]], [[0.9, 0.8], [0.7]], [[0.1] * 3, [0.7] * 3], [[np.nan] * 2, [0.1, 0.2]]]
)
def test_an_undefined_anova_gives_no_number(samples):
    anova = Anova(samples)
    assert anova.test()["undefined"]
    assert np.isnan([anova.test()["p"], *anova.tukey(0, 1).values()]).all()


def test_differences_are_paired_and_resample_whole_groups():
    rng = np.random.default_rng(0)
    shared, gain = rng.normal(0, 10, 200), rng.normal(1, 1, 200)
    recipes = [[mean_of((shared + gain).repeat(4))], [mean_of(shared.repeat(4))]]
    first, second = resampled(recipes, Bootstrap(np.arange(200).repeat(4)).weights)
    expected = stats.ttest_1samp(gain, 0).confidence_interval()
    assert list(percentile_interval(first - second).values()) == pytest.approx(expected, abs=0.015)
    assert np.isnan(percentile_interval(first - first)["ci_low"])


def test_picking_among_coin_tossers_is_corrected_to_chance():
    rng, bootstrap = np.random.default_rng(0), Bootstrap(np.arange(60))
    tosses = rng.random((20, 30, 60)) < 0.5
    corrected = [corrected_for_picking([[mean_of(each)] for each in one], bootstrap) for one in tosses]
    assert tosses.mean(2).max(1).mean() > 0.61
    assert np.mean([each["value"] for each in corrected]) == pytest.approx(0.5, abs=0.025)


def test_a_clear_winner_keeps_its_score():
    hits = np.random.default_rng(0).random((2, 200)) < [[0.5], [0.9]]
    corrected = corrected_for_picking([[mean_of(each)] for each in hits], Bootstrap(np.arange(200)))
    assert corrected["value"] == pytest.approx(hits[1].mean(), abs=0.003)


def test_kendalls_w_matches_friedmans_statistic_with_ties():
    scores = np.random.default_rng(0).integers(4, size=(5, 6))
    assert kendalls_w(scores) == pytest.approx(stats.friedmanchisquare(*scores.T).statistic / (5 * (6 - 1)))
    assert kendalls_w(np.array([[1, 1, 2], [5, 5, 9]])) == 1
    assert kendalls_w(np.array([[1, 2, 3], [3, 2, 1]])) == 0
    assert np.isnan(kendalls_w(np.ones((2, 3))))


def test_top_changes_between_pairs_of_seeds():
    assert top_changes(np.array([[3, 1, 2], [3, 2, 1], [1, 3, 2]])) == pytest.approx(2 / 3)
    assert top_changes(np.ones((2, 4))) == 0.75  # a model that cannot rank is not a stable one


def test_stability_is_a_mean_over_patients_with_several_images():
    patients = Patients.of(np.array(list("ababc")), np.array([0, 1, 0, 1, 2]))
    found = patients.stability(np.array([[1, 1, 2, 2, 9], [1, 2, 2, 1, 0]]))
    assert [each["value"] for each in found.values()] == [0.5, 0.5, 0.5]
    assert found["top_ever_changes"]["total"] == 2
    assert Patients.of(np.array(list("ab")), np.arange(2)) is None

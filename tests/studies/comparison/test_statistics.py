import numpy as np
import pytest
from scipy import stats

from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.scorecard import Measure
from imaging.studies.comparison.statistics import (
    Patients,
    SeedTests,
    corrected_for_picking,
    kendalls_w,
    over_seeds,
    paired_difference,
    top_changes,
)


def means_of(recipes, **details):
    jackknife = Jackknife(np.arange(len(recipes[0])))
    return [Measure("", jackknife.means(np.asarray(values)), **details) for values in recipes]


def test_standard_error_over_the_known_seeds():
    assert over_seeds([1, 2, np.nan, 6]) == pytest.approx({"mean": 3, "se": stats.sem([1, 2, 6]), "n": 3})
    assert np.isnan(over_seeds([1])["se"])
    assert np.isnan(over_seeds([np.nan])["mean"])


def test_anova_of_a_worked_example():
    # Between groups: 84 on 2 degrees of freedom. Within: 68 on 15.
    found = SeedTests([[6, 8, 4, 5, 3, 4], [8, 12, 9, 11, 6, 8], [13, 9, 11, 8, 7, 12]]).anova()
    f = (84 / 2) / (68 / 15)
    assert found == pytest.approx({"f": f, "p": stats.f.sf(f, 2, 15), "df_between": 2, "df_within": 15})


def test_tukey_matches_scipy_with_unequal_seeds_and_leaves_out_single_ones():
    samples = [[0.90, 0.91, 0.93], [0.85, 0.88], [0.9, 0.9, 0.9, 0.9]]
    anova, expected = SeedTests([*samples, [0.5]]), stats.tukey_hsd(*samples)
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
    anova = SeedTests(samples)
    assert anova.anova()["undefined"]
    assert np.isnan([anova.anova()["p"], anova.welch()["p"], *anova.tukey(0, 1).values()]).all()
    assert np.isnan([anova.bonferroni(0, 1), *anova.games_howell(0, 1).values()]).all()


def test_welch_and_games_howell_match_scipy():
    samples = [[0.90, 0.91, 0.93], [0.65, 0.88, 0.8], [0.9, 0.89, 0.9, 0.905]]
    tests, expected = SeedTests(samples), stats.tukey_hsd(*samples, equal_var=False)
    assert tests.welch()["p"] == pytest.approx(stats.f_oneway(*samples, equal_var=False).pvalue)
    limits = expected.confidence_interval()
    assert tests.games_howell(0, 2) == pytest.approx(
        {"ci_low": limits.low[0, 2], "ci_high": limits.high[0, 2], "p": expected.pvalue[0, 2]}, abs=2e-4
    )
    welch = stats.ttest_ind(samples[0], samples[1], equal_var=False)
    assert tests.bonferroni(0, 1) == pytest.approx(3 * welch.pvalue)


@pytest.mark.parametrize(
    ("gain", "seeds", "verdict"),
    [
        (1, [[1, 1.1, 1.2], [0, 0.1, 0.2]], "clear"),
        (1, [[1, 1], [0, 0]], "clear"),
        (1, [[1, 4, -2], [0, 0.1, 0.2]], "not clear"),
        (0, [[1, 1.1, 1.2], [0, 0.1, 0.2]], "not clear"),
        (1, [[1], [0]], "needs more seeds"),
    ],
)
def test_a_difference_is_paired_and_must_clear_both_kinds_of_noise(gain, seeds, verdict):
    shared, gains = np.random.default_rng(0).normal(0, 10, 20), gain + np.linspace(-1, 1, 20)
    measures = means_of([shared + gains, shared])
    found = paired_difference(SeedTests(seeds), 0, 1, measures, Jackknife(np.arange(20)))
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected)
    assert found["verdict"] == verdict


def test_picking_among_coin_tossers_is_corrected_to_chance():
    tosses = np.random.default_rng(0).random((20, 30, 60)) < 0.5
    corrected = [corrected_for_picking(means_of(one), Jackknife(np.arange(60)))["value"] for one in tosses]
    assert tosses.mean(2).max(1).mean() > 0.61
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_clear_winner_keeps_its_score(higher_is_better):
    hits = np.random.default_rng(0).random((2, 200)) < [[0.5], [0.9]]
    corrected = corrected_for_picking(
        means_of(hits, higher_is_better=higher_is_better), Jackknife(np.arange(200))
    )
    assert corrected["value"] == pytest.approx(hits[int(higher_is_better)].mean(), abs=0.005)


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

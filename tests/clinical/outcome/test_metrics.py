import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from imaging.clinical.outcome.calibration import calibration_bins, platt, slope_and_intercept
from imaging.clinical.outcome.describe import describe
from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.metrics import net_benefit
from imaging.clinical.outcome.regression import odds_ratios
from imaging.evaluation.intervals import Jackknife

RNG = np.random.default_rng(0)
ODDS = RNG.normal(-1, 1, 2000)
Y, CHANCE, GROUPS = (RNG.random(2000) < expit(0.3 + 0.7 * ODDS)).astype(int), expit(ODDS), np.arange(2000)


def test_slope_and_intercept():
    slope, intercept = slope_and_intercept(Y, CHANCE, GROUPS).values()
    reference = LogisticRegression(alpha=1e-12, tol=1e-10).fit(ODDS[:, None], Y)
    assert slope["value"] == pytest.approx(reference.coef_[0, 0], abs=1e-5)
    assert intercept["value"] == pytest.approx(optimize.brentq(lambda a: (expit(a + ODDS) - Y).sum(), -5, 5))
    design, p = np.column_stack([np.ones(2000), ODDS]), reference.predict_proba(ODDS[:, None])[:, 1]
    wald = np.linalg.inv((design.T * p * (1 - p)) @ design)[1, 1] ** 0.5
    assert slope["ci_high"] - slope["value"] == pytest.approx(1.96 * wald, rel=0.05)
    # Copies of a patient's row add no certainty.
    copied = slope_and_intercept(Y.repeat(3), CHANCE.repeat(3), GROUPS.repeat(3))
    assert copied["calibration_slope"] == pytest.approx(slope, abs=0.003)


@pytest.mark.parametrize("chance", [np.full(2000, 0.3), 0.1 + 0.8 * Y], ids=["constant", "separating"])
def test_a_slope_that_does_not_exist_is_not_given(chance):
    assert np.isnan(slope_and_intercept(Y, chance, GROUPS)["calibration_slope"]["value"])


def test_platt_scaling_never_reverses_a_score():
    line = platt(5 * ODDS + 2, Y, np.ones(2000))[0]
    reference = LogisticRegression(alpha=1e-12).fit(5 * ODDS[:, None] + 2, Y)
    assert line == pytest.approx([reference.intercept_[0], reference.coef_[0, 0]], abs=0.002)
    for useless in (-ODDS, 0 * ODDS):
        intercept, slope = platt(useless, Y, np.ones(2000))[0]
        assert slope > 0 and intercept + slope * useless == pytest.approx(logit(Y.mean()), abs=0.01)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_bins(strategy):
    found = [
        (b["observed"], b["predicted"])
        for b in calibration_bins(Y, CHANCE, Jackknife(GROUPS), strategy == "quantile")
    ]
    assert np.transpose(found) == pytest.approx(
        np.array(calibration_curve(Y, CHANCE, n_bins=10, strategy=strategy))
    )


def test_net_benefit():
    """65 true and 225 false positives among 902 rows, whose chance is exactly the threshold."""
    y, chance = np.repeat([1, 0, 1, 0], [65, 225, 22, 590]), np.repeat([0.1, 0.05], [290, 612])
    assert net_benefit(y, chance, np.array([0.1])) == pytest.approx(65 / 902 - 225 / 902 / 9)


@pytest.mark.parametrize(
    ("yes", "no", "share", "p"), [(356, 642, "356 (12.7%)", 0.024), (131, 222, "131 (4.7%)", 0.476)]
)
def test_chi_squared_of_qius_table_1(yes, no, share, p):
    values = np.repeat([1.0, 0, 1, 0], [yes, 2797 - yes, no, 4391 - no])[:, None]
    (row,) = describe(
        [Input("x", False, {"0": 0, "1": 1}, 0, 1)], values, np.repeat([1, 0], [2797, 4391]), np.arange(7188)
    )
    assert (row["yes"], round(row["p"], 3)) == (share, p)


def test_students_t_leaves_out_missing_values():
    values = np.where(GROUPS < 100, np.nan, ODDS)
    number, gaps = describe([Input("x", False, {}, 0, 1)], values[:, None], Y, GROUPS)
    reference = stats.ttest_ind(values[Y == 1], values[Y == 0], nan_policy="omit")
    assert number["statistic"] == pytest.approx(reference.statistic) and gaps["all"] == "100 (5.0%)"


def test_skewed_numbers_get_a_median_and_a_rank_test():
    values = np.exp(ODDS)
    median, mean = describe([Input("x", False, {}, 0, 1)], values[:, None], Y, GROUPS)
    assert median["all"].startswith(f"{np.median(values):.2f} (") and mean["level"] == "mean ± SD"
    assert median["p"] == pytest.approx(stats.mannwhitneyu(values[Y == 1], values[Y == 0]).pvalue, abs=0)


@pytest.mark.parametrize("choices", [{}, {"a": 0, "b": 1, "c": 2}])
def test_copies_of_a_patients_row_do_not_lower_p(choices):
    inputs, values = [Input("x", bool(choices), choices, 0, 2)], (GROUPS % 3.0)[:, None]
    once = describe(inputs, values, Y, GROUPS)[0]
    copied = describe(inputs, values.repeat(4, 0), Y.repeat(4), GROUPS.repeat(4))[0]
    assert copied["p"] == pytest.approx(once["p"], abs=0.01) and copied["test"] == "clustered score"


def test_odds_ratios_are_woolfs_and_those_of_an_unpenalised_regression():
    flag = 1.0 * (ODDS + np.random.default_rng(1).normal(size=2000) > -1)
    inputs = [Input("flag", False, {"0": 0, "1": 1}, 0, 1), Input("x", False, {}, 0, 1)]
    binary, number = odds_ratios(inputs, np.c_[flag, 1000 * ODDS], Y, GROUPS)
    counts = stats.contingency.crosstab(flag, Y).count
    woolf = stats.contingency.odds_ratio(counts, kind="sample")
    assert list(binary["unadjusted"].values())[:3] == pytest.approx(
        [woolf.statistic, *woolf.confidence_interval()]
    )
    both = np.exp(LogisticRegression(alpha=1e-12, tol=1e-10).fit(np.c_[flag, ODDS], Y).coef_[0])
    assert [binary["adjusted"]["value"], number["adjusted"]["value"]] == pytest.approx(both, abs=1e-4)
    assert (binary["level"], number["level"]) == ("1 vs 0", "per 1000")


def test_separated_and_collinear_terms_have_no_odds_ratio():
    cause = np.where((GROUPS < 40) & (Y == 0), 2, GROUPS % 3 == 0)
    inputs = [Input("cause", True, {"a": 0, "b": 1, "c": 2}, 0, 2), *[Input("x", False, {}, 0, 1)] * 2]
    ratios = odds_ratios(inputs, np.c_[cause, ODDS, 2 * ODDS], Y, GROUPS)
    assert [np.isnan(row["unadjusted"]["value"]) for row in ratios] == [False, True, False, False]
    assert [np.isnan(row["adjusted"]["value"]) for row in ratios] == [False, True, True, True]

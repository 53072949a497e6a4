import numpy as np
import pytest
from scipy import stats
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from imaging.evaluation.auc import auc_difference, auc_estimate, auc_replicates
from imaging.evaluation.intervals import POSITIVE, UNIT, Jackknife, clopper_pearson


def limits(estimate):
    return estimate["ci_low"], estimate["ci_high"]


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (3, 7), (7, 7)])
def test_independent_rows_get_the_exact_binomial_interval(hits, trials):
    found = Jackknife(np.arange(trials)).proportion(np.arange(trials) < hits)
    assert limits(found) == pytest.approx(tuple(stats.binomtest(hits, trials).proportion_ci()))


def test_planes_of_one_embryo_that_agree_count_once():
    jackknife = Jackknife(np.arange(14).repeat(7))
    assert limits(jackknife.proportion(np.ones(98, bool))) == pytest.approx((0.768, 1), abs=1e-3)
    assert limits(jackknife.proportion(np.arange(98) < 70)) == pytest.approx(clopper_pearson(10, 14))
    assert np.isnan(jackknife.proportion(np.ones(98, bool), np.arange(98) < 7)["ci_low"])


def test_a_symmetric_mean_gets_the_t_interval_of_its_groups():
    means = np.array([1.0, 2, 4, 6, 7])
    values = np.r_[means - 0.5, means + 0.5, np.nan]
    found = Jackknife(np.r_[0:5, 0:5, 9]).mean(values)
    assert limits(found) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval())


def test_a_skewed_mean_over_few_groups_is_covered():
    rng, jackknife = np.random.default_rng(0), Jackknife(np.arange(6).repeat(10))
    draws = np.exp(0.7 * rng.normal(size=(600, 6)).repeat(10, 1) + 0.5 * rng.normal(size=(600, 60)))
    found = np.array([limits(jackknife.mean(each, POSITIVE)) for each in draws])
    truth = np.exp((0.7**2 + 0.5**2) / 2)
    assert 0.92 < np.mean((found[:, 0] < truth) & (truth < found[:, 1])) < 0.98
    assert found.min() > 0


@pytest.mark.parametrize(("groups", "values"), [(3, [0.1, 0.5, 0.7]), (6, [0.3] * 6), (6, [np.nan] * 6)])
def test_no_interval_where_none_can_be_trusted(groups, values):
    assert np.isnan(limits(Jackknife(np.arange(groups)).mean(np.array(values), UNIT))).all()


def test_models_that_differ_between_folds_widen_a_mean():
    folds = np.arange(100) % 5
    values, jackknife = np.random.default_rng(0).normal(folds, 0.1), Jackknife(np.arange(100), folds)
    assert (
        np.ptp(limits(jackknife.mean(values, models_vary=True))) > 4 > np.ptp(limits(jackknife.mean(values)))
    )


@pytest.mark.parametrize("seed", range(3))
def test_auc_replicates_match_scikit_learn_without_each_group(seed):
    rng = np.random.default_rng(seed)
    groups, positive = rng.permutation(60) % 7, rng.random(60) < 0.4
    scores = rng.integers(5, size=60) + positive  # with ties
    expected = [roc_auc_score(positive[groups != k], scores[groups != k]) for k in range(-1, 7)]
    assert auc_replicates(Jackknife(groups), positive, scores) == pytest.approx(expected)


def test_a_cross_validated_auc_ignores_each_folds_own_scale():
    folds, positive = np.arange(200) // 40, np.arange(200) % 4 == 0
    scores, jackknife = np.random.default_rng(0).normal(positive), Jackknife(np.arange(200), folds)
    expected = np.mean([roc_auc_score(positive[folds == k], scores[folds == k]) for k in range(5)])
    assert auc_estimate(jackknife, positive, scores + 3 * folds)["value"] == pytest.approx(expected)
    pooled = auc_estimate(jackknife, positive, scores, pooled=True)
    assert pooled["value"] == pytest.approx(roc_auc_score(positive, scores))
    assert pooled["ci_low"] < auc_estimate(Jackknife(np.arange(200)), positive, scores)["ci_low"]
    assert auc_difference(jackknife, positive, scores, -scores)["value"] == pytest.approx(2 * expected - 1)


def test_one_outlier_does_not_send_a_limit_below_the_binomial_one():
    binomial = binomtest(29, 30).proportion_ci().low
    scores = np.r_[-1, np.linspace(2, 3, 29), np.linspace(0, 1, 60)]
    auc = auc_estimate(Jackknife(np.arange(90)), np.arange(90) < 30, scores)
    dice = Jackknife(np.arange(30)).mean(np.r_[0, np.ones(29)], UNIT)
    assert [auc["ci_low"], dice["ci_low"]] == pytest.approx([binomial, binomial])

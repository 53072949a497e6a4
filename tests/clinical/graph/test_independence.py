import numpy as np
import pytest
from scipy import stats

from imaging.clinical.graph.independence import IndependenceTester, correlate
from imaging.clinical.graph.sample import Sample
from imaging.clinical.graph.settings import IndependenceSettings


def ask(*columns, **rule):
    sample = Sample(list("abcd"[: len(columns)]), np.column_stack(columns), [0] * len(columns))
    return IndependenceTester(sample, IndependenceSettings(**rule)).test(
        0, 1, frozenset(range(2, len(columns)))
    )


def test_pearson_errors_are_scipys():
    a, b = np.random.default_rng(0).normal(size=(2, 60))
    result = ask(a, b, errors="pearson")
    assert (result.r, result.p) == pytest.approx(tuple(stats.pearsonr(a, b)))


def test_a_curved_common_cause_is_removed():
    c, first, second = np.random.default_rng(0).normal(size=(3, 2000))
    assert not ask(c**2 + first, np.abs(c) + second).independent
    assert ask(c**2 + first, np.abs(c) + second, c).independent


def test_a_small_effect_is_independent_however_sure():
    a, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    result = ask(a, 0.03 * a + noise)
    assert result.p < 1e-6 and result.independent
    assert not ask(a, 0.03 * a + noise, threshold=0).independent


@pytest.mark.parametrize("kind", ["shared spread", "groups"])
def test_robust_errors_hold_their_level_where_pearsons_do_not(kind):
    rng, groups = np.random.default_rng(0), None
    if kind == "groups":
        groups = rng.permutation(400) // 4
        a, b = rng.normal(size=(2, 1000, 100))[..., groups]
    else:
        a, b = rng.normal(size=(2, 1000, 400)) * rng.gamma(4, size=(1000, 400))
    assert 0.03 < np.mean(correlate(a, b, groups, True)[1] < 0.05) < 0.08
    assert np.mean(correlate(a, b, groups, False)[1] < 0.05) > 0.12


def test_heavy_tails_do_not_hide_a_strong_dependence():
    rng = np.random.default_rng(0)
    a = rng.lognormal(0, 1.5, (200, 60))
    assert (correlate(a, a + rng.normal(size=a.shape), None, True)[1] < 0.01).all()


def test_nothing_is_claimed_of_a_variable_that_the_given_determine():
    b, c = np.random.default_rng(0).normal(size=(2, 200))
    assert ask(c**2, b, c) is None


def test_copies_of_skewed_rows_add_no_evidence():
    for a, b in np.exp(np.random.default_rng(0).normal(size=(20, 2, 100))):
        once = correlate(a, b, None, True)[1]
        assert correlate(a.repeat(4), b.repeat(4), np.arange(400) // 4, True)[1] > 0.8 * once

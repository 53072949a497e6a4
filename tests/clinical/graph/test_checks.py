import numpy as np
import pytest

from imaging.clinical.graph.checks import BatchTester, rank_p_values, variance_explained
from imaging.clinical.graph.independence import IndependenceTester, hypotheses
from imaging.clinical.graph.sample import Sample
from imaging.clinical.graph.settings import CheckSettings, IndependenceSettings

CHAIN = (frozenset(), frozenset([0]), frozenset([1]), frozenset([2]))


def split_chain(shortcut):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 800))
    b += a + 0.3 * a**2
    c += b
    d += c + shortcut * a
    sample = Sample(list("abcd"), np.column_stack([a, b, c, d]), [0, 1, 2, 3])
    return IndependenceTester(sample.take(np.arange(500)), IndependenceSettings()), sample.take(
        np.arange(500, 800)
    )


def test_the_fast_tests_agree_with_the_single_ones():
    tester, test = split_chain(0)
    asked = list(hypotheses(tester.sample, within_tiers=False))
    single = [[tester.test(*each).p for each in asked], [tester.held_out(each, test).p for each in asked]]
    fast = BatchTester(tester, asked, frozenset()).p_values([tester.sample, test])
    assert fast == pytest.approx(np.array(single), abs=0.03)


@pytest.mark.parametrize("shortcut", [0, 0.8])
def test_checks_pass_the_true_graph_and_fail_one_that_lacks_an_edge(shortcut):
    tester, test = split_chain(shortcut)
    ranks = rank_p_values(tester, CHAIN, test, CheckSettings(sets=150), np.random.default_rng(0))
    shares = ranks.summary()["share_as_small"]
    assert (shares["fitted"]["test"] < 0.01) == bool(shortcut) and shares["full"]["test"] > 0.01
    assert ranks.simulated["fitted"].mean() == pytest.approx(0.5, abs=0.05)  # uniform under its own graph
    assert (variance_explained(tester, CHAIN, test)[-1]["gain"] > 0.02) == bool(shortcut)

import numpy as np
import pytest
from scipy.special import expit

from imaging.clinical.graph.eggs import hormone, maturation
from imaging.clinical.graph.sample import Sample


def sample(*columns):
    return Sample(list("abc"[: len(columns)]), np.column_stack(columns) * 1.0, [0] * len(columns))


def test_binomial_counts_are_seldom_called_wider():
    rng, called = np.random.default_rng(0), []
    for _ in range(60):
        eggs = 1 + rng.poisson(3, 100)
        called.append(maturation(sample(eggs, rng.binomial(eggs, 0.8)), 0.1).metrics["wider_than_binomial"])
    assert 0 < np.mean(called) < 0.2


def test_dispersion_is_the_beta_binomials_and_goes_with_its_cause():
    rng = np.random.default_rng(0)
    eggs, cause = rng.integers(10, 13, 1500), rng.normal(size=1500)
    found = maturation(sample(eggs, rng.binomial(eggs, rng.beta(7, 2, 1500))), 0.01).metrics
    assert found["dispersion"]["value"] == pytest.approx(1 + 10 / (7 + 2 + 1), abs=0.2)
    mature = rng.binomial(eggs, expit(1 + cause))
    assert maturation(sample(eggs, mature), 0.01).metrics["wider_than_binomial"]
    assert not maturation(sample(eggs, mature, cause), 0.01).metrics["wider_than_binomial"]


def test_independent_follicles_give_lines_and_others_curves():
    rng = np.random.default_rng(0)
    eggs = rng.integers(1, 25, 5000)
    alone = hormone(sample(eggs, rng.gamma(2 * eggs, 0.5)), 0, 0.01).metrics
    assert alone["mean"]["shape"] == alone["variance"]["shape"] == "linear"
    assert [alone[each]["slope"]["value"] for each in ("mean", "variance")] == pytest.approx(
        [1, 0.5], rel=0.1
    )
    together = hormone(sample(eggs, eggs * rng.gamma(4, size=5000)), 0.05, 0.01)
    assert together.metrics["variance"]["shape"] == "curved"
    assert np.isnan(together.squares).mean() == pytest.approx(0.05, abs=0.01)
    assert (
        hormone(sample(eggs, np.sqrt(eggs) + rng.random(5000)), 0, 0.01).metrics["mean"]["shape"] == "curved"
    )


def test_few_rows_give_no_interval_for_the_variance():
    rng = np.random.default_rng(0)
    eggs = rng.integers(1, 25, 60)
    found = hormone(sample(eggs, rng.gamma(2 * eggs, 0.5)), 0, 0.01).metrics
    assert np.isnan(found["variance"]["slope"]["ci_low"]) and np.isfinite(found["mean"]["slope"]["ci_low"])

import numpy as np
import pytest

from imaging.data.missing_codes import find_missing_codes

RNG = np.random.default_rng(0)
AGES, AMH = RNG.integers(22, 46, 300), RNG.gamma(2, 1.5, 300).round(2)
SKEWED = np.repeat([0, 1, 2, 3, 4], [200, 80, 30, 10, 3])


@pytest.mark.parametrize(
    ("column", "added"),
    [
        (AGES, [998] * 12 + [999] * 12),
        (AGES, [99]),
        (AGES[:4], [999]),
        (AGES, [-1, 88, 99, 9999]),
        (AGES[:20], [999] * 100),
        (np.r_[AGES, 350], [999] * 5),  # beyond a slip of the finger
        (AMH, [-1]),
        (AMH, [99.9, -9]),
        (RNG.integers(0, 5, 100), [9]),
        (RNG.integers(1, 7, 100), [9] * 6),
        (RNG.integers(1, 6, 100), [8, 8, 8, 9, 9]),
        (RNG.integers(0, 2, 100), [9, 99]),
        (RNG.integers(0, 2, 100), [-1] * 5),
        (SKEWED, [9] * 8),
        (np.r_[SKEWED, 9], [999] * 12),
        (RNG.normal(size=100), [-99]),
        (RNG.lognormal(7, 0.6, 300).round(), [999] * 20),  # among true values
    ],
)
def test_codes_are_found(column, added):
    assert find_missing_codes(np.r_[column, added, np.nan]) == sorted(set(added))


@pytest.mark.parametrize(
    "column",
    [[], [9], [8, 9], [-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], [1, 3, 5, 7, 9], [95, 97, 98, 99], [2, 4, 8]],
)
def test_scales_are_not_codes(column):
    assert find_missing_codes(np.repeat(column, 30)) == []


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.geometric(0.5, n) - 1,
        lambda rng, n: rng.negative_binomial(0.5, 0.4, n),
        lambda rng, n: rng.poisson(3, n),
        lambda rng, n: rng.lognormal(3, 0.7, n).round(),
        lambda rng, n: rng.normal(70, 12, n).round(),
    ],
)
def test_the_tail_of_a_skewed_count_is_not_a_code(draw):
    rng = np.random.default_rng(1)
    assert np.mean([bool(find_missing_codes(draw(rng, n))) for n in [30, 100, 500] * 100]) <= 0.01


def test_a_known_span_finds_a_code_in_one_row():
    assert find_missing_codes(np.array([999]), (24, 44)) == [999]
    assert find_missing_codes(np.array([-1, 9]), (0, 4)) == [-1, 9]
    assert find_missing_codes(np.array([9, 52]), (0, 7)) == find_missing_codes(np.array([99]), (45, 95)) == []
    assert find_missing_codes(np.r_[SKEWED, [9] * 8], (0, 12)) == []

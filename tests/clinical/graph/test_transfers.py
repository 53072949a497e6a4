from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from imaging.clinical.graph.transfers import (
    MODELS,
    Transfers,
    compare_inputs,
    count_likelihood,
    predict_twins,
)


def test_the_plain_likelihood_is_poisson_binomial():
    logits, counts = np.random.default_rng(0).normal(size=(5, 4)), np.arange(5)
    found = count_likelihood(logits, counts, MODELS["plain"])[0]
    assert found == pytest.approx(stats.poisson_binom.logpmf(counts, expit(logits)))


def test_both_terms_against_a_convolution():
    first, second, cycle, twin = expit(logits := np.array([0.3, -1, 1, -2]))
    expected = cycle * np.convolve(*[[1 - p, p * (1 - twin), p * twin] for p in (first, second)])
    expected[0] += 1 - cycle
    found = count_likelihood(np.tile(logits, (5, 1)), np.arange(5), MODELS["both terms"])[0]
    assert np.exp(found) == pytest.approx(expected)


@pytest.mark.parametrize(("terms", "size"), list(product(MODELS.values(), [1, 3])))
def test_derivatives_against_differences(terms, size):
    counts = np.arange(size * (1 + terms.twinning) + 1)
    logits = np.random.default_rng(0).normal(size=(len(counts), size + sum(terms)))
    _, gradient, curvature = count_likelihood(logits, counts, terms)
    for index, step in enumerate(1e-5 * np.eye(logits.shape[1])):
        up, down = (count_likelihood(logits + sign * step, counts, terms) for sign in (1, -1))
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[:, index], abs=1e-6)
        assert (down[1] - up[1]) / 2e-5 == pytest.approx(curvature[:, index], abs=1e-6)


def test_known_effects_and_twins_are_recovered():
    rng, cycles = np.random.default_rng(0), np.arange(8000)
    embryos = rng.integers(1, 4, len(cycles))
    stage = rng.integers(5, size=embryos.sum())
    cells = stage + rng.integers(3, size=len(stage))  # predicts implantation only through the stage
    implants = rng.random(len(stage)) < expit(0.8 * stats.zscore(stage))
    beats = np.bincount(cycles.repeat(embryos), implants * (1 + (rng.random(len(stage)) < 0.03)))
    beats = (beats * (rng.random(len(cycles)) < 0.6)).astype(int)
    transfers = Transfers(["stage", "cells"], np.column_stack([stage, cells]) * 1.0, embryos, beats, cycles)
    found = compare_inputs(transfers, MODELS["both terms"])[1]
    needed, spare = found["inputs"]
    assert needed["log_bayes_factor"] > 3 and spare["log_bayes_factor"] < 0 and spare["order"] == 0
    for estimate, truth in zip(
        [needed["logit_per_sd"], *found["chances"].values()], [0.8, 0.6, 0.03], strict=True
    ):
        assert abs(estimate["value"] - truth) < 0.75 * (estimate["ci_high"] - estimate["ci_low"])
    twins = predict_twins(transfers.take(cycles < 5000), transfers.take(cycles >= 5000))
    misses = {
        row["model"]: abs(row["expected"] - row["observed"]) / row["sd"]
        for row in twins
        if row["embryos"] == "all"
    }
    assert misses["both terms"] < 3 < misses["plain"]


def independent_transfers(rng, size=600):
    age, embryos = rng.normal(size=size), rng.integers(1, 3, size)
    return age, embryos, rng.binomial(embryos, expit(-0.7 - 0.4 * age))


def test_independent_embryos_show_no_cycle_effect_and_no_twinning():
    age, embryos, beats = independent_transfers(np.random.default_rng(0))
    transfers = Transfers(["age"], age.repeat(embryos)[:, None], embryos, beats, np.arange(600))
    found = compare_inputs(transfers, MODELS["both terms"])[1]
    cycle, twinning = found["chances"].values()
    assert not found["cycle_effect"] and cycle["ci_low"] < cycle["value"] == cycle["ci_high"] == 1
    assert twinning["ci_low"] == 0 < twinning["ci_high"] < 0.02


def test_copies_of_a_patients_cycle_add_no_evidence():
    found, columns = [], (*independent_transfers(np.random.default_rng(0), 200), np.arange(200))
    for copies in (1, 3):
        age, embryos, beats, patients = (each.repeat(copies) for each in columns)
        transfers = Transfers(["age"], age.repeat(embryos)[:, None], embryos, beats, patients)
        found.append(compare_inputs(transfers, MODELS["plain"])[1])
    assert found[1]["design_effect"] == pytest.approx(3)
    assert found[1]["inputs"][0]["logit_per_sd"] == pytest.approx(
        found[0]["inputs"][0]["logit_per_sd"], abs=1e-3
    )

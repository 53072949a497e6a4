from itertools import product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from imaging.errors import UserError
from imaging.studies.expansion.design import Choices, find_design
from imaging.studies.expansion.effects import treatment_effects


def table(arms=("Control", "FSH"), repeats=3, size=4, **cells):
    """`size` complexes for each arm and repeat. A cell is formatted with the arm, repeat and complex."""
    return [
        {"treatment": arm} | {name: cell.format(arm=arm, r=r, c=c) for name, cell in cells.items()}
        for arm, r, c in product(arms, range(repeats), range(size))
    ]


def effects_of(columns, values=None, **choices):
    values = noise(len(columns)) if values is None else values
    design = find_design(columns, Choices(**choices))
    factors = design.factors(group_photographs=False)
    return treatment_effects(values, np.ones(len(values)), design.treatments, design.control, factors)


def noise(count):
    return np.random.default_rng(0).normal(0.5, 0.2, count)


def assert_matches(effect, test):
    assert (effect.p, effect.df) == pytest.approx((test.pvalue, test.df))
    assert [effect.ci_low, effect.ci_high] == pytest.approx(np.exp(test.confidence_interval()))


def test_dishes_of_one_treatment_give_welchs_test_of_their_means_and_holms_correction():
    values = noise(48) + np.repeat([0, 0.3, 0.1, 0.5], 12)
    effects = effects_of(table(["ctrl", "a", "b", "c"], **{"Dish no.": "{arm}{r}"}), values)
    control, *others = values.reshape(4, 3, 4).mean(2)
    for effect, means in zip(effects, others, strict=True):
        assert_matches(effect, stats.ttest_ind(means, control, equal_var=False))
        assert effect.ratio == pytest.approx(np.exp(means.mean() - control.mean()))
        assert (effect.unit, effect.units, effect.complexes) == ("Dish no.", 3, 12)
    holm = multipletests([effect.p for effect in effects], method="holm")[1]
    assert [effect.p_adjusted for effect in effects] == pytest.approx(holm)


@pytest.mark.parametrize(
    "cells",
    [
        {"Replicate": "{r}"},
        {"Cow ID": "c{r}"},
        {"run": "{r}", "well": "{c}"},
        {"plate": "{r}", "well": "{arm}{c}"},
        {"date": "2024-0{r}", "donor": "{r}-{c}", "dish": "{arm}{r}"},
    ],
)
def test_what_holds_both_treatments_gives_the_paired_test(cells):
    (effect,) = effects_of(table(**cells))
    assert_matches(effect, stats.ttest_rel(*noise(24).reshape(2, 3, 4).mean(2)[::-1]))


def test_donors_pooled_unevenly_in_dishes_do_not_bias_the_ratio():
    columns = table(size=6, dish="{arm}{r}")
    for row, cells in enumerate(columns):
        cells["donor"] = "large" if row % 6 < (5 if cells["treatment"] == "FSH" else 1) else "small"
    values = noise(36) / 50 + [cells["donor"] == "large" for cells in columns]
    (effect,) = effects_of(columns, values)
    assert (effect.ratio, effect.unit, effect.adjusted_for) == (pytest.approx(1, abs=0.01), "dish", "donor")


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"dish": "{arm}"}, "treatment and dish cannot be told apart"),
        ({"dish": "{arm}", "replicate": "{r}"}, "treatment and dish cannot"),
        ({"dish": "{arm}", "donor": "cow {c}"}, "treatment and dish cannot"),
        ({"plate": "{arm}", "well": "{r}{c}"}, "treatment and plate cannot"),
        ({"dish": "{arm}{r}", "date": "{arm}"}, "treatment and date cannot"),
        ({"dish": "{arm}{r}", "donor": "cow {arm}"}, "treatment and donor cannot"),
        ({}, "no column names the dish"),
        ({"replicate": "{r}-{c}"}, "no column names the dish"),
    ],
)
def test_a_confounded_treatment_gets_a_ratio_but_no_test(cells, reason):
    (effect,) = effects_of(table(**cells))
    assert reason in effect.not_tested
    assert np.isnan([effect.p, effect.p_adjusted, effect.ci_low]).all() and effect.ratio > 0


def test_complexes_matured_alone_are_the_units():
    (effect,) = effects_of(table(), dish="none")
    assert_matches(effect, stats.ttest_ind(noise(24)[12:], noise(24)[:12], equal_var=False))


def test_one_untestable_treatment_leaves_the_others():
    columns = table(dish="{arm}{r}") + table(["once", "lost"], 1, dish="{arm}")
    tested, once, lost = effects_of(columns, np.r_[noise(28), [np.nan] * 4])
    assert tested.p == tested.p_adjusted
    assert "all of once has one dish" in once.not_tested and "no complex of lost" in lost.not_tested
    columns[0]["dish"] = ""
    assert "some rows have no dish" in effects_of(columns)[0].not_tested
    assert "do not vary" in effects_of(table(dish="{arm}{r}"), np.ones(24))[0].not_tested


def test_the_order_of_rows_and_the_spelling_of_cells_change_nothing():
    rng = np.random.default_rng(0)
    columns = table(repeats=4, replicate="{r}", dish="{arm}0{r}")
    (expected,) = effects_of(columns)
    for _ in range(5):
        order = rng.permutation(32)
        retyped = [{k: rng.choice([v, v.upper()]) for k, v in columns[row].items()} for row in order]
        (effect,) = effects_of(retyped, noise(32)[order])
        assert (effect.ratio, effect.p) == pytest.approx((expected.ratio, expected.p))


def test_the_control_is_found_only_where_it_is_evident():
    def found(*arms, **choices):
        design = find_design(table(arms), Choices(**choices))
        return getattr(design, "control", design)

    assert found("FSH", "Negative control", "positive control") == "Negative control"
    assert find_design(table(["ctrl", "N/A", "a"], 1, 1), Choices()).treatments == ["ctrl", "", "a"]
    assert found("vehicle", "EGF") == "vehicle"
    assert found("0 ng", "10 ng", control="0NG") == "0 ng"
    assert "Name it with --control" in found("0 ng", "10 ng")
    assert "Name it with --control" in found("control", "vehicle control", "EGF")
    assert find_design([{"observer": "a"}, {"observer": "b"}], Choices()) == ""
    with pytest.raises(UserError, match=r"no treatment is called 'x'\. There are: a, b"):
        found("a", "b", control="x")
    with pytest.raises(UserError, match="--dish: there is no column 'jar'"):
        found("a", "b", dish="jar")

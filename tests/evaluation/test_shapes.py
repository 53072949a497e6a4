import math

import numpy as np
import pytest
from scipy.special import ellipe

from imaging.evaluation.shapes import measure_shape, shape_columns


def ellipse(a, b, angle=0.0, shift=(0.3, 0.6), side=200):
    y, x = np.mgrid[:side, :side] - side / 2 - np.reshape(shift, (2, 1, 1))
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return (along / a) ** 2 + (across / b) ** 2 <= 1


@pytest.mark.parametrize(("a", "b"), [(10, 10), (80, 80), (20, 8), (90, 40)])
def test_ellipses_have_their_true_measures(a, b):
    rng = np.random.default_rng(0)
    shapes = [measure_shape(ellipse(a, b, rng.uniform(0, np.pi), rng.random(2))) for _ in range(8)]
    perimeter = 4 * a * ellipe(1 - (b / a) ** 2)
    relative = {
        "area": np.pi * a * b,
        "equivalent_diameter": 2 * math.sqrt(a * b),
        "perimeter": perimeter,
        "circularity": 4 * np.pi**2 * a * b / perimeter**2,
        "solidity": 1,
    }
    for name, truth in relative.items():
        assert np.mean([getattr(shape, name) for shape in shapes]) == pytest.approx(truth, rel=0.01), name
    lengths = {"major_axis": 2 * a, "minor_axis": 2 * b, "max_feret": 2 * a, "min_feret": 2 * b}
    for name, truth in lengths.items():
        assert np.mean([getattr(shape, name) for shape in shapes]) == pytest.approx(truth, abs=0.6), name
    assert all(shape.mean_thickness is None for shape in shapes)


def test_a_cross_has_its_true_solidity_and_perimeter():
    cross = np.zeros((150, 150), bool)
    cross[50:100] = cross[:, 50:100] = True
    shape = measure_shape(cross)
    assert shape.solidity == pytest.approx(5 / 7, abs=0.01)
    assert shape.perimeter == pytest.approx(600, rel=0.02)


@pytest.mark.parametrize(("outer", "inner", "offset"), [(30, 28, 0), (60, 50, 0), (60, 50, 6), (90, 30, 20)])
def test_a_ring_has_its_thickness_and_the_outline_of_its_disc(outer, inner, offset):
    hole = ellipse(inner, inner, shift=(0.3 + 0.6 * offset, 0.6 + 0.8 * offset))
    shape = measure_shape(ellipse(outer, outer) & ~hole)
    assert shape.mean_thickness == pytest.approx(outer - inner, rel=0.01)
    assert shape.min_thickness == pytest.approx(outer - inner - offset, abs=0.35)
    assert shape.area == pytest.approx(np.pi * (outer**2 - inner**2), rel=0.02)
    assert shape.equivalent_diameter == pytest.approx(2 * outer, abs=0.2)
    assert shape.circularity > 0.99


def test_a_ring_with_a_gap_is_still_a_ring_but_half_a_ring_is_not():
    ring = ellipse(60, 60) & ~ellipse(50, 50)
    ring[98:103, 100:] = False
    shape = measure_shape(ring)
    assert (shape.mean_thickness, shape.min_thickness) == (pytest.approx(10, abs=0.3), 0)
    assert shape.equivalent_diameter == pytest.approx(120, abs=0.3)
    assert measure_shape(ring[:98]).mean_thickness is None


def test_a_speck_of_a_hole_makes_no_ring():
    assert measure_shape(ellipse(60, 60) & ~ellipse(3, 3)).mean_thickness is None


def test_any_mask_gives_finite_measures_wherever_it_lies():
    rng = np.random.default_rng(0)
    for _ in range(100):
        mask = rng.random(rng.integers(1, 14, 2)) < rng.random()
        shape = measure_shape(mask)
        assert shape == measure_shape(np.pad(mask, [(3, 9), (20, 0)]))
        if mask.any():
            assert np.isfinite(list(shape_columns(shape).values())).all()
            assert 0 < shape.circularity <= 1 and 0 < shape.solidity <= 1
        else:
            assert shape is None


def test_columns_scale_lengths_once_and_areas_twice():
    cells = shape_columns(measure_shape(ellipse(60, 60) & ~ellipse(50, 50)), 0.5, ring=True)
    assert cells["area_um2"] == cells["area_px"] / 4
    assert cells["min_thickness_um"] == cells["min_thickness_px"] / 2
    assert shape_columns(None, with_um=True, ring=True) == dict.fromkeys(cells)

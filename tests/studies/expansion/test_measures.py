import numpy as np
import pytest

from imaging.studies.expansion.measures import (
    expansion_row,
    mask_flags,
    measure,
    summarise,
    three_distances,
    treatment_groups,
)
from imaging.studies.expansion.report import pair_picture


def ellipse(a, b=None, x=200, y=150):
    rows, columns = np.ogrid[:300, :400]
    return ((columns - x) / a) ** 2 + ((rows - y) / (b or a)) ** 2 <= 1


def row_of(before, after, zonas=(None, None), scales=(None, None)):
    both = [measure(*each, []) for each in zip((before, after), zonas, scales, strict=True)]
    return expansion_row(*both, with_um=True, with_zona=True)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (ellipse(100), (70, 70, 70)),
        (ellipse(100, x=240), (30, np.sqrt(100**2 - 40**2) - 30, 110)),
        (ellipse(140, 70), (40, 140 * 70 / np.sqrt((140**2 + 70**2) / 2) - 30, 110)),
        (ellipse(100) | ellipse(5, x=380), (70, 70, 70)),
        (ellipse(100) & ~ellipse(10, x=260), (70, 70, 70)),
        (ellipse(100) & ~ellipse(34), (70, 70, 70)),
    ],
    ids=["concentric", "off centre", "ellipse", "speck", "hole", "ring"],
)
def test_three_distances_match_geometry(mask, expected):
    assert three_distances(mask, ellipse(30)) == pytest.approx(expected, abs=1)


def test_pixel_sizes_enter_areas_squared_and_distances_once():
    row = row_of(ellipse(80), ellipse(60), (ellipse(40), ellipse(20)), (1.5, 3))
    assert row["area_after_um2"] == pytest.approx(np.pi * 180**2, rel=0.005)
    assert row["expansion_percent"] == pytest.approx(125, abs=1)
    assert row["distance_mean_after_um"] == pytest.approx(120, abs=1)
    assert row["distance_expansion_percent"] == pytest.approx(100, abs=1.5)


def test_shrinkage_is_kept_and_extremes_are_flagged():
    row = row_of(ellipse(100), ellipse(100, 80))
    assert (row["expansion_percent"], row["flag"]) == (pytest.approx(-20, abs=0.2), "")
    assert row_of(ellipse(20), ellipse(100))["flag"] == "unusual change in area"


def test_a_zona_drawn_as_a_ring_counts_from_its_outer_edge():
    ring = ellipse(30) & ~ellipse(25)
    assert measure(ellipse(100), ring, None, []).distances.mean == pytest.approx(70, abs=0.5)


@pytest.mark.parametrize(
    ("zona", "flag"),
    [
        (ellipse(20, x=30), "zona outside the complex"),
        (ellipse(10) | ellipse(10, x=240), "zona is not one outline"),
        (np.zeros((300, 400), bool), "zona is not one outline"),
        (ellipse(79.8), "no cumulus around the zona"),
    ],
)
def test_a_doubtful_zona_gives_no_distance_expansion(zona, flag):
    row = row_of(ellipse(80), ellipse(100), (zona, ellipse(30)))
    assert (row["distance_expansion_percent"], row["flag"]) == (None, f"{flag} (before)")


@pytest.mark.parametrize(
    ("mask", "flags"),
    [
        (ellipse(50) | ellipse(2, x=20), []),
        (ellipse(50) | ellipse(20, x=40), ["mask in several pieces"]),
        (ellipse(50) & ~ellipse(48), ["mask has holes"]),
        (ellipse(50, x=20), ["cut by the frame's edge"]),
        (np.zeros((30, 40), bool), ["no complex found"]),
    ],
)
def test_mask_flags(mask, flags):
    assert mask_flags(mask) == flags


def test_summaries_are_given_with_and_without_flagged_pairs():
    cases = [(0, ""), (10, ""), (80, "x"), (None, "x")]
    summary = summarise([{"expansion_percent": value, "flag": flag} for value, flag in cases])
    assert summary["expansion_percent"]["all"] == {
        "n": 3,
        "min": 0,
        "q1": 5,
        "median": 10,
        "q3": 45,
        "max": 80,
    }
    assert summary["expansion_percent"]["unflagged"]["median"] == 5


def test_only_columns_with_few_repeated_values_are_treatments():
    columns = [
        {"dose": "ab"[i % 2], "serial": str(i), "lab": "x", "note": "odd" * (i == 0), "empty": ""}
        for i in range(6)
    ]
    assert list(treatment_groups([{}] * 6, columns)) == ["dose"]


def test_both_halves_of_a_picture_have_one_scale():
    masks = [ellipse(100), ellipse(50, x=60)]  # after is 1.5 times as wide in micrometres
    picture = pair_picture([mask * np.uint8(200) for mask in masks], masks, [None, None], [1, 3])
    before, after = (np.count_nonzero(half[..., 2] == 200) for half in np.hsplit(picture, 2))
    assert after / before == pytest.approx(2.25, rel=0.04)

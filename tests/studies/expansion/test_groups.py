import csv
import json

import numpy as np
import pytest

from imaging.data.images import read_stored, write_png
from imaging.data.instances import Instance
from imaging.errors import UserError
from imaging.studies.expansion.matching import BY_PATTERN, IN_PLACE, Spots, match
from imaging.studies.expansion.outlines import from_model, is_group
from imaging.studies.expansion.study import expansion
from imaging.tasks.segmentation.decode import Segmentation, SegmentedObject
from imaging.tasks.structures.decode import StructureSegmentation

CENTRES = np.array([-90 - 60j, 5 - 85j, 95 - 20j, 10 + 10j, -60 + 80j, 55 + 100j])
RADII = np.array([14, 20, 16, 22, 18, 15])
SQUARE = 70 * np.array([1, 1j, -1, -1j])


def spots(centres, radius=15):
    return Spots(np.asarray(centres), np.full(len(centres), radius))


def labels(centres, radii, values=None):
    y, x = np.ogrid[-180:180, -200:200]
    image = np.zeros((360, 400), np.uint8)
    for centre, radius, value in zip(centres, radii, values or range(1, len(centres) + 1), strict=True):
        image[abs(x + 1j * y - centre) < radius] = value
    return image


def run(folder, named, **options):
    for name, both in named.items():
        for time, pixels in zip(("before", "after"), both, strict=True):
            write_png(folder / time / f"{name}.png", pixels)
    return expansion(None, folder, folder / "out", **options)


def read(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_a_shifted_and_turned_dish_is_paired_in_any_order():
    rng = np.random.default_rng(0)
    for _ in range(10):
        order = rng.permutation(6)
        after = (
            CENTRES * np.exp(1j * rng.uniform(0, 7)) + rng.normal(0, 99) + rng.normal(0, 2, (6, 2)) @ [1, 1j]
        )
        found = match(spots(CENTRES[order]), spots(after))
        assert (found.pairs, found.method) == (dict(enumerate(order)), BY_PATTERN)


def test_lost_and_merged_complexes_get_no_partner():
    assert match(spots(CENTRES), spots(CENTRES[1:] * 1j)).pairs == {n: n - 1 for n in range(1, 6)}
    found = match(spots([*CENTRES, CENTRES[0] + 25]), spots(CENTRES * 1j, 22))
    assert found.pairs == {n: n for n in range(1, 6)}


def test_ambiguous_positions_are_not_guessed():
    rng = np.random.default_rng(0)
    for before in (SQUARE, SQUARE[:2], [0, 50, 100]):
        assert not match(spots(before), spots(np.array(before) * np.exp(0.7j) + 30)).pairs
        assert match(spots(before), spots(np.array(before) + 3)).method == IN_PLACE
    for count in [0, 1, *range(3, 15)]:
        assert not match(*(spots(rng.uniform(0, 400, (count, 2)) @ [1, 1j]) for _ in range(2))).pairs


def test_group_masks_give_each_complex_or_else_the_dish(tmp_path):
    growth = np.array([1.6, 1.1, 1.5, 1.2, 1.3, 1.4])
    before, after = labels(CENTRES, RADII), labels((CENTRES * np.exp(2j) + 12)[::-1], (RADII * growth)[::-1])
    turned = labels(SQUARE, RADII[:4]), labels(SQUARE * np.exp(0.7j), (RADII * growth)[:4])
    turned[1][:2, :2] = 9  # a speck
    plain = [(each > 0) * np.uint8(255) for each in (before, after)]
    single = labels([0], [20]), labels([0], [30])
    fused = labels(SQUARE, RADII[:4]), labels([0], [90])
    out = run(tmp_path, {"a": (before, after), "b": plain, "c": turned, "d": single, "e": fused})
    rows = {row["id"]: row for row in read(out / "expansion.csv")}
    for name in "ab":
        pairs = sorted((int(rows[f"{name}#{n}"]["area_before"]), n) for n in range(1, 7))
        percents = [float(rows[f"{name}#{n}"]["expansion_percent"]) for _, n in pairs]
        assert percents == pytest.approx(100 * (growth[RADII.argsort()] ** 2 - 1), abs=5)
    numbers = read_stored(out / rows["a#2"]["mask_after"]).values
    assert np.count_nonzero(numbers == 2) == int(rows["a#2"]["area_after"])
    assert (rows["c#after1"]["expansion_percent"], rows["c#after1"]["flag"]) == ("", "not paired (after)")
    dishes = {row["id"]: row for row in read(out / "dishes.csv")}
    assert [row["paired"] for row in dishes.values()] == ["6", "6", "0", "0"]
    assert float(dishes["c"]["expansion_percent"]) == pytest.approx(
        100 * (growth[:4].prod() ** 0.5 - 1), abs=2
    )
    assert (dishes["e"]["expansion_percent"], dishes["e"]["flag"]) == (
        "",
        "counts differ too much to compare",
    )
    assert json.loads((out / "metrics.json").read_bytes())["pairs"] == 13
    assert "In 2 the positions were ambiguous" in (out / "report.html").read_text(encoding="utf-8")


def test_each_group_photograph_is_a_dish_even_if_none_is_paired(tmp_path):
    growths = {"control/1": 1.0, "control/2": 1.1, "FSH/1": 1.5, "FSH/2": 1.65}
    named = {
        n: (labels(SQUARE, RADII[:4]), labels(SQUARE * np.exp(0.7j), RADII[:4] * g))
        for n, g in growths.items()
    }
    (effect,) = read(run(tmp_path, named) / "effects.csv")
    assert float(effect["ratio"]) == pytest.approx(2.25, rel=0.02)
    assert (effect["unit"], effect["units"], effect["complexes"]) == ("photograph", "2", "8")


def test_a_detached_clump_does_not_make_a_group(tmp_path):
    both = [labels([0, 120], [radius, radius / 3], [255, 255]) for radius in (40, 60)]
    (row,) = read(run(tmp_path, {"a": both}) / "expansion.csv")
    assert int(row["area_before"]) == np.count_nonzero(both[0]) and "several pieces" in row["flag"]


def test_a_label_image_with_a_zona_gives_three_distances_once_the_zona_is_named(tmp_path):
    def drawn(centres, radius):
        return labels(
            np.tile(centres, 3),
            np.repeat([radius, 12, 8], len(centres)),
            np.repeat([1, 2, 3], len(centres)).tolist(),
        )

    named = {"one": (drawn([0], 32), drawn([0], 52)), "six": (drawn(CENTRES, 22), drawn(CENTRES * 1j, 32))}
    with pytest.raises(UserError, match="name it with --zona"):
        run(tmp_path, named)
    rows = read(run(tmp_path, named, zona="2") / "expansion.csv")
    assert [float(row["distance_expansion_percent"]) for row in rows] == pytest.approx([100] * 7, abs=6)
    assert float(rows[0]["expansion_percent"]) == pytest.approx(100 * (52**2 / 32**2 - 1), abs=2)


def test_named_outlines_give_touching_complexes_and_their_zonas(tmp_path):
    def circle(label, centre, radius):
        points = centre + 200 + 180j + radius * np.exp(2j * np.pi * np.arange(60) / 60)
        return {"label": label, "shape_type": "polygon", "points": np.c_[points.real, points.imag].tolist()}

    for time, radius in (("before", 30), ("after", 48)):
        write_png(tmp_path / f"{time}.png", labels(CENTRES, [radius] * 6))
        shapes = [circle(name, c, r) for c in CENTRES for name, r in (("Cumulus", radius), ("Zona", 12))]
        content = {"shapes": shapes, "imagePath": f"{time}.png", "imageHeight": 360, "imageWidth": 400}
        (tmp_path / f"{time}.json").write_text(json.dumps(content))
    table = tmp_path / "pairs.csv"
    table.write_text("id,before,after,before_mask,after_mask\na,before.png,after.png,before.json,after.json")
    rows = read(expansion(None, table, tmp_path / "out") / "expansion.csv")
    assert [float(row["expansion_percent"]) for row in rows] == pytest.approx([156] * 6, abs=3)
    assert [float(row["distance_expansion_percent"]) for row in rows] == pytest.approx([100] * 6, abs=5)


def test_a_models_objects_and_zona_are_taken():
    image = labels([0, 0, 100], [40, 20, 30])
    objects = [SegmentedObject(Instance.of("", mask), []) for mask in (np.isin(image, [1, 2]), image == 3)]
    one, two = (from_model(Segmentation(image == 1, 1, [], objects[:n]), image + 99) for n in (1, 2))
    assert (is_group(one, one), is_group(one, two), is_group(two, two)) == (False, True, True)
    clump = SegmentedObject(Instance.of("", labels([100], [12]) > 0), [])
    with_clump = from_model(Segmentation(image == 1, 1, [], [objects[0], clump]), image + 99)
    assert not is_group(with_clump, with_clump)
    found, missed = (
        from_model(
            StructureSegmentation(np.where(image < most, image, 0), ["cumulus", "zona"], 1, 1, []), image + 99
        )
        for most in (3, 2)
    )
    assert np.array_equal(found.zona, image == 2) and missed.flags == ["no zona found"]

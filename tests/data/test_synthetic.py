import csv
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
from numpy.random import default_rng

from imaging.data.synthetic import (
    draw_background,
    draw_complex,
    draw_complex_structures,
    draw_embryo,
    draw_embryo_structures,
    draw_graded_embryo,
    write_complexes,
    write_embryos,
    write_graded_embryos,
)


def read_rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def read_png(path: Path) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    assert image is not None
    return image


@pytest.mark.parametrize("stage", range(1, 6))
def test_embryos_repeat_with_the_seed_and_differ_otherwise(stage: int) -> None:
    images = [draw_embryo(stage, default_rng(seed), 64) for seed in range(5)]
    assert (images[0].shape, images[0].dtype) == ((64, 64, 3), np.uint8)
    assert np.array_equal(images[0], draw_embryo(stage, default_rng(0), 64))
    assert all(np.corrcoef(a[..., 1].flat, b[..., 1].flat)[0, 1] < 0.9 for a, b in combinations(images, 2))


def test_the_background_does_not_give_the_class_away() -> None:
    corners = [draw_embryo(stage, default_rng(3))[:12, :12] for stage in range(1, 6)]
    assert all(np.array_equal(corners[0], corner) for corner in corners)


@pytest.mark.parametrize("radius", [0.08, 0.2, 0.45])
def test_the_mask_has_the_area_asked_for_and_stays_inside_the_frame(radius: float) -> None:
    for seed in range(5):
        _, mask = draw_complex(default_rng(seed), radius=radius)
        assert mask.sum() == pytest.approx(np.pi * (radius * 192) ** 2, rel=0.02)
        assert mask[1:-1, 1:-1].sum() == mask.sum()


def test_the_mask_is_where_the_frame_differs_from_its_background() -> None:
    for seed in range(5):
        image, mask = draw_complex(default_rng(seed))
        darkening = 1 - image.sum(axis=2) / draw_background(default_rng(seed)).sum(axis=2).clip(1)
        assert darkening[mask].min() > 0
        assert ((darkening > 0.1) != mask).sum() < 0.2 * mask.sum()


def test_a_seed_gives_the_same_scene_at_any_resolution() -> None:
    small, small_mask = draw_complex(default_rng(1))
    large, large_mask = draw_complex(default_rng(1), (576, 768))
    assert cv2.absdiff(small, cv2.resize(large, (256, 192), interpolation=cv2.INTER_AREA)).mean() < 2.5
    assert (large_mask[1::3, 1::3] != small_mask).sum() < 0.02 * small_mask.sum()


def test_impossible_requests_are_refused() -> None:
    with pytest.raises(ValueError, match="stage"):
        draw_embryo(0, default_rng(0))
    with pytest.raises(ValueError, match="radius"):
        draw_complex(default_rng(0), radius=0.6)


def test_the_embryo_table_is_balanced_and_lists_rgb_files(tmp_path: Path) -> None:
    table = write_embryos(tmp_path / "embriões", 10, size=48)
    rows = read_rows(table)
    assert Counter(row["label"] for row in rows) == dict.fromkeys("12345", 2)
    assert len({row["label"] for row in rows if row["group"] == rows[0]["group"]}) == 4
    images = [read_png(table.parent / row["image"])[..., ::-1] for row in rows]
    assert np.array_equal(images[0], draw_embryo(1, default_rng(0), 48))


def test_the_complex_table_lists_images_with_binary_masks(tmp_path: Path) -> None:
    table = write_complexes(tmp_path / "ovócitos", 4)
    rows = read_rows(table)
    assert list(Counter(row["group"] for row in rows).values()) == [2, 2]
    for row in rows:
        mask = read_png(table.parent / row["mask"])
        assert np.unique(mask).tolist() == [0, 255]
        assert read_png(table.parent / row["image"]).shape == (*mask.shape, 3)


def test_structure_masks_lie_on_what_was_drawn() -> None:
    shown = {1: {1, 5}, 2: {1, 5}, 3: {1, 4, 5}, 4: {1, 2, 3, 4}, 5: {1, 2, 3, 4}}
    for stage, numbers in shown.items():
        image, labels = draw_embryo_structures(stage, default_rng(stage), 128)
        assert set(np.unique(labels)) == {0, *numbers}
        assert (
            image[np.isin(labels, [2, 3, 5])].mean() < image[labels == 1].mean() < image[labels == 0].mean()
        )
    image, labels = draw_complex_structures(default_rng(0))
    assert image[labels == 3].mean() < image[labels == 2].mean() < image[labels == 0].mean()


def test_graded_embryos_show_each_trait() -> None:
    def area(number: int, *grade: Any) -> int:
        return np.count_nonzero(draw_graded_embryo(*grade, default_rng(0))[1] == number)

    def texture(te: str) -> float:
        image, labels = draw_graded_embryo(4, "B", te, default_rng(0))
        return cv2.Laplacian(cv2.blur(image[..., 1], (3, 3)), cv2.CV_32F)[labels == 4].std()

    cavities = [area(4, expansion, "B", "B") for expansion in (1, 2, 3, 4, 6)]
    assert cavities == sorted(cavities)
    assert area(1, 6, "B", "B") == 0
    assert area(3, 4, "A", "B") > 1.5 * area(3, 4, "B", "B") > 3 * area(3, 4, "C", "B")
    assert texture("A") > texture("B") > texture("C")


def test_the_table_of_grades_is_balanced(tmp_path: Path) -> None:
    rows = read_rows(write_graded_embryos(tmp_path, 12, size=48))
    assert Counter(row["grade"][0] for row in rows) == dict.fromkeys("123456", 2)
    assert all(len(row["grade"]) == (1 if row["grade"] < "3" else 3) for row in rows)
    assert all(90 < float(row["diameter"]) < 240 for row in rows)

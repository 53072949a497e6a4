import zipfile

import cv2
import numpy as np
import pytest

import imaging
from imaging.data.images import to_grey, write_png
from imaging.data.synthetic import draw_embryo, draw_graded_embryo
from imaging.transforms.embryos import find_embryos


def scene(centres, shape=(520, 700), side=128, seed=0):
    """Embryos of every stage, on a noisy background with a bubble and the edge of a drop."""
    rng = np.random.default_rng(seed)
    frame = rng.normal(190, 2, shape)
    cv2.circle(frame, (shape[1] - 70, 70), 50, 60, 6, cv2.LINE_AA)
    cv2.circle(frame, (shape[1], shape[0] // 2), shape[1] - 10, 70, 5, cv2.LINE_AA)
    axis = np.linspace(-1, 1, side)
    share = ((0.92 - np.hypot(axis, axis[:, None])) / 0.08).clip(0, 1)
    for number, (x, y) in enumerate(centres):
        embryo = to_grey(draw_embryo(1 + number % 5, rng, side)).astype(float)
        part = frame[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2]
        part += share * (embryo * 190 / np.median(embryo[share == 0]) - part)
    return frame.clip(0, 255).astype(np.uint8)


TOUCHING = [(200, 200), (312, 200), (424, 200), (256, 297), (368, 297)]


@pytest.mark.parametrize("count", [0, 1, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_touching_embryos_are_found_in_reading_order_and_bubbles_are_not(count, seed):
    found = find_embryos(scene(TOUCHING[:count], seed=seed))
    np.testing.assert_allclose(found[:, :2], np.reshape(TOUCHING[:count], (-1, 2)), atol=20)


def test_cells_an_inner_cell_mass_and_a_hatching_part_are_not_embryos():
    rng = np.random.default_rng(0)
    images = [draw_embryo(1, rng, 256) for _ in range(10)]
    images += [draw_graded_embryo(expansion, "A", te, rng)[0] for expansion in (4, 5, 5, 6) for te in "ABC"]
    assert max(len(find_embryos(image)) for image in images) == 1


@pytest.mark.parametrize("shape", [(16, 16), (16, 9000), (300, 300)])
def test_a_blank_or_noisy_frame_has_none(shape):
    for image in (np.zeros(shape, np.uint8), np.random.default_rng(0).integers(0, 255, shape, np.uint8)):
        assert not len(find_embryos(image))


def test_predict_gives_each_embryo_a_row_a_rank_and_an_roi(classifier_run, tmp_path, rows):
    frames = {
        "dish": scene(TOUCHING),
        "one": scene(TOUCHING[:1]),
        "far": scene([(1700, 900)], (1500, 2400), 72),
    }
    for name, frame in frames.items():
        write_png(tmp_path / f"{name}.png", frame)
    (tmp_path / "t.csv").write_text("image,patient\ndish.png,a\none.png,b\nfar.png,c\n")
    out = imaging.predict(classifier_run, tmp_path / "t.csv", rois=True, out=tmp_path / "out")
    (dish, one, far), objects = rows(out / "predictions.csv"), rows(out / "objects.csv")
    assert [(row["objects"], "several" in row["flag"]) for row in (dish, one, far)] == [
        ("5", True),
        ("1", False),
        ("1", False),
    ]
    boxes = np.array([row["box"].split() for row in objects], float)
    np.testing.assert_allclose(
        boxes[:, :2] + boxes[:, 2:] / 2, [*TOUCHING, TOUCHING[0], (1700, 900)], atol=25
    )
    assert len({row["p_1"] for row in objects[:5]}) == 5
    assert [(row["box"], row["p_1"]) for row in objects[5:]] == [
        (row["box"], row["p_1"]) for row in (one, far)
    ]
    assert len(zipfile.ZipFile(out / dish["roi_set"]).namelist()) == 5
    assert sorted(row["object"] for row in rows(out / "ranking.csv") if row["group"] == "a") == list("12345")
    assert "Frames with several embryos" in (out / "report.html").read_text("utf-8")


def test_training_names_a_frame_of_several_under_one_label(embryos, edited, recipes, rows, tmp_path):
    write_png(tmp_path / "dish.png", scene(TOUCHING[:2]))
    table = edited(embryos, lambda index, row: row | ({} if index else {"image": "dish.png"}))
    assert "dish.png holds 2 embryos" in imaging.check(table)
    run = imaging.cv(table, *recipes["head"], "split.folds=2", out=tmp_path / "run")
    flagged = [row for row in rows(run / "predictions.csv") if "several embryos" in row["flag"]]
    assert [(row["image"], row["objects"]) for row in flagged] == [("dish.png", "2")]
    assert "dish.png" not in [row["image"] for row in rows(run / "ranking.csv")]
    assert "Several embryos under one label" in (run / "report.html").read_text("utf-8")

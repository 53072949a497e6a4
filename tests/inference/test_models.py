import json
import shutil

import cv2
import numpy as np
import pytest

import imaging
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.segmentation.metrics import dice


def test_the_coarse_call_comes_from_the_sums():
    settings = imaging.configure()
    spec = ModelSpec.of(settings, Hierarchy.of(settings.task, []))
    result = spec.parts.decoder(spec).decode(
        {"fine": np.array([0.31, 0.04, 0.05, 0.30, 0.30]), "box": np.zeros(4), "texture": 2, "novelty": 0.5},
    )
    assert (result.fine, result.coarse, result.flags) == ("1", "blastocyst", [])
    assert result.probabilities["blastocyst"] == pytest.approx(0.65)


def scene(shape, *discs):
    image = np.full(shape, 228, np.uint8)
    for x, y, radius in discs:
        cv2.circle(image, (x, y), radius, 28, -1)
    return image


@pytest.mark.parametrize(
    ("shape", "disc"),
    [
        ((192, 256), (60, 140, 18)),
        ((1944, 2592), (2200, 300, 130)),
        ((1944, 2592), (1300, 970, 900)),
        ((700, 300), (90, 600, 50)),
    ],
)
def test_masks_and_areas_come_back_at_the_images_own_size(dark_finder, shape, disc):
    image = scene(shape, disc)
    result = dark_finder.predict(image)
    assert dice(result.mask, image < 128) > 0.995
    assert result.area_px == result.mask.sum() == pytest.approx((image < 128).sum(), rel=0.005)
    assert result.flags == []


@pytest.mark.parametrize(
    ("discs", "flags"),
    [
        ([], ["no complex found"]),
        ([(60, 60, 30), (190, 130, 22)], ["more than one complex"]),
        ([(60, 60, 30), (190, 130, 5)], []),
        ([(128, 10, 30)], ["cut by the frame's edge"]),
    ],
)
def test_flags(dark_finder, discs, flags):
    result = dark_finder.predict(scene((192, 256), *discs))
    assert result.flags == flags
    assert result.area_px == (
        pytest.approx((scene((192, 256), discs[0]) < 128).sum(), rel=0.02) if discs else None
    )


def test_holes_are_filled_and_a_neighbour_is_left_out(dark_finder):
    image = scene((192, 256), (100, 96, 40), (152, 96, 8))
    cv2.circle(image, (90, 96), 12, 228, -1)
    assert dice(dark_finder.predict(image).mask, scene((192, 256), (100, 96, 40)) < 128) > 0.995


def test_a_blurred_outline_is_flagged(dark_finder):
    blurred = cv2.GaussianBlur(scene((192, 256), (128, 96, 30)), (0, 0), 14)
    assert dark_finder.predict(blurred).flags == ["uncertain outline"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda spec: spec.update(format_version=99), "Upgrade"),
        (lambda spec: spec["preprocessing"].pop("size"), "damaged"),
        (lambda spec: spec.update(calibration={}), "damaged"),
        (lambda spec: spec["architecture"].update(hidden=[4]), "do not fit"),
    ],
)
def test_a_damaged_description_is_refused(classifier_run, tmp_path, damage, message):
    folder = shutil.copytree(classifier_run / "model", tmp_path / "model")
    damage(spec := json.loads((folder / "model.json").read_bytes()))
    (folder / "model.json").write_text(json.dumps(spec))
    with pytest.raises(imaging.UserError, match=message):
        imaging.open_model(folder)


def test_truncated_weights_are_refused(classifier_run, tmp_path):
    weights = shutil.copytree(classifier_run / "model", tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(imaging.UserError, match="damaged"):
        imaging.open_model(tmp_path)

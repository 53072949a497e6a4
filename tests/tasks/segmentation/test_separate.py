"""The pipeline that separates objects, around a perfect network, so that any error is the pipeline's."""

import numpy as np
import pytest
import torch

import imaging
from imaging.data.dataset import Sample
from imaging.data.images import write_png
from imaging.data.masks import read_instances
from imaging.data.synthetic import draw_complex
from imaging.inference.spec import ModelSpec
from imaging.inference.store import as_model
from imaging.networks.device import Device
from imaging.runs.results import Predictions
from imaging.tasks.segmentation.decode import CUT, MAX_OBJECTS, TOO_MANY, TOUCHING, Outline, read_object_mask
from imaging.tasks.segmentation.metrics import dice
from imaging.transforms.geometry import as_images

SEVERAL = "more than one complex"
CLUSTER = [(100, 100, 44), (178, 100, 36), (100, 172, 30), (300, 220, 20), (380, 40, 26)]


class ConeFinder(torch.nn.Module):
    """Dark pixels are objects, and the darkest their centres."""

    normalise = torch.nn.Identity()

    def forward(self, pixels):
        return torch.cat([(128 - pixels) / 10, ((60 - pixels) / 60).clamp(0.001, 0.999).logit()], 1)


def scene(shape, discs):
    """Return an image of discs that darken inwards, and their label image."""
    depths, labels = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)
    for number, (x, y, radius) in enumerate(discs, 1):
        box = np.s_[max(0, y - radius) : y + radius + 1, max(0, x - radius) : x + radius + 1]
        rows, columns = np.arange(shape[0])[box[0], None], np.arange(shape[1])[box[1]]
        depth = 1 - np.hypot(columns - x, rows - y) / radius
        labels[box][depth > depths[box]] = number
        depths[box] = np.maximum(depths[box], depth)
    return np.where(labels, 60 - 60 * depths, 196).astype(np.uint8), labels


def grid(count, radius=20):
    return [(40 + 56 * (n % 15), 40 + 56 * (n // 15), radius) for n in range(count)]


@pytest.fixture(scope="module")
def pipeline():
    spec = ModelSpec.of(imaging.configure("task=cumulus", "model.test_views=1"), Outline(separate=True))
    return spec.parts.pipeline([(spec, ConeFinder())])


@pytest.fixture(scope="module")
def model(pipeline):
    return as_model(pipeline.specs[0], pipeline, Device())


def overlaps(result, labels):
    """Each true object's Dice with the found one that covers most of it."""
    found = result.label_image()
    owners = [np.bincount(found[labels == n]).argmax() for n in range(1, labels.max() + 1)]
    return [dice(found == owner, labels == n) for n, owner in enumerate(owners, 1)]


def test_touching_objects_come_apart_largest_first(model):
    image, labels = scene((260, 390), CLUSTER)
    result = model.predict(image)
    assert min(overlaps(result, labels)) > 0.97
    assert [each.flags for each in result.objects] == [[TOUCHING]] * 3 + [[CUT], []]
    assert result.flags == [SEVERAL]
    assert np.array_equal(result.mask, result.label_image() == 1)
    assert result.area_px == pytest.approx((labels == 1).sum(), rel=0.02)


@pytest.mark.parametrize(
    ("shape", "discs"),
    [
        ((192, 256), []),
        ((192, 256), [(60, 140, 18)]),
        ((700, 700), [(350, 350, 320)]),
        ((1944, 2592), [(2200, 300, 22), (400, 1500, 25)]),
        ((460, 880), grid(100)),
    ],
)
def test_the_count_is_right_at_any_size(model, shape, discs):
    image, labels = scene(shape, discs)
    result = model.predict(image)
    assert len(result.objects) == len(discs)
    assert min(overlaps(result, labels), default=1) > 0.97
    assert result.flags == {0: ["no complex found"], 1: []}.get(len(discs), [SEVERAL])


def test_a_speck_beside_a_complex_is_debris(model):
    assert len(model.predict(scene((300, 400), [(120, 150, 80), (330, 60, 8)])[0]).objects) == 1


def test_a_count_that_reaches_the_limit_is_flagged(model):
    result = model.predict(scene((880, 880), grid(225))[0])
    assert len(result.objects) == MAX_OBJECTS
    assert TOO_MANY in result.flags


def test_a_batch_gives_what_each_image_does_alone(pipeline, model):
    images = [scene((260, 390), discs)[0] for discs in (CLUSTER, [], CLUSTER[:1])]
    decoder, alone = model.spec.parts.decoder(model.spec), list(map(model.predict, images))
    for outputs, expected in zip(pipeline.predict([as_images(images)]), alone, strict=True):
        assert decoder.difference(decoder.decode(outputs), expected) < 1e-3
        assert decoder.decode(outputs).flags == expected.flags
    assert decoder.difference(alone[0], alone[2]) == 1


def test_a_model_trained_on_single_complexes_and_its_export_find_several(demo):
    rng = np.random.default_rng(0)
    image, mask = map(np.hstack, zip(*(draw_complex(rng, (192, 160), 0.2) for _ in range(3)), strict=True))
    trained, exported = (imaging.open_model(demo / "cumulus" / name) for name in ("train", "model.onnx"))
    result = trained.predict(image)
    assert len(result.objects) == 3
    assert dice(result.label_image() > 0, mask) > 0.9
    assert trained.spec.parts.decoder(trained.spec).difference(result, exported.predict(image)) < 1e-3


def test_each_object_gets_a_row_a_label_and_a_roi(model, tmp_path, rows):
    samples = []
    for name, discs in (("five", CLUSTER), ("none", [])):
        write_png(path := tmp_path / f"{name}.png", scene((260, 390), discs)[0])
        samples.append(Sample(path.name, path, path.name, given_um_per_px=2.0))
    predictions = Predictions(model.spec, samples, tmp_path, rois=True)
    predictions.add([1], model.predict_samples(samples[1:]))
    predictions.write()
    assert (tmp_path / "objects.csv").read_text("utf-8").startswith("image,object,box,area_px,")
    predictions.add([0], model.predict_samples(samples[:1]))
    predictions.write()
    (five, none), objects = rows(tmp_path / "predictions.csv"), rows(tmp_path / "objects.csv")
    assert (five["objects"], none["objects"], none["roi_set"]) == ("5", "0", "")
    assert five["area_px"] == objects[0]["area_px"]
    labels = read_object_mask(tmp_path / five["object_mask"])
    assert np.array_equal(read_instances(tmp_path / five["roi_set"], labels.shape).label_image(), labels)
    for number, row in enumerate(objects, 1):
        ys, xs = np.nonzero(labels == number)
        assert (row["image"], row["object"]) == ("five.png", str(number))
        assert row["box"] == f"{xs.min()} {ys.min()} {np.ptp(xs) + 1} {np.ptp(ys) + 1}"
        assert int(row["area_px"]) == len(xs) == float(row["area_um2"]) / 4
    decoder = predictions.decoder
    again = decoder.parse_objects(decoder.parse(five, []), objects, tmp_path)
    assert [(each.box, each.shape, each.flags) for each in again] == [
        (each.box, each.shape, each.flags) for each in predictions.results[0].objects
    ]

import numpy as np
import pytest
from scipy.ndimage import label

import imaging
from imaging.data.instances import Instance, Instances
from imaging.data.synthetic.oocytes import draw_oocyte
from imaging.inference.spec import ModelSpec, Preprocessing
from imaging.tasks.segmentation.decode import Outline
from imaging.tasks.segmentation.metrics import dice
from imaging.tasks.segmentation.paste import centre_map
from imaging.tasks.segmentation.scenes import Scene, Scenes

PLAIN = [
    f"augment.{key}=0" for key in ("gamma", "contrast", "blur", "noise", "bubbles", "oocytes", "sharpen")
]


def disc(x, y, radius, shape=(200, 260)):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(columns - x, rows - y) < radius


def examples(levels, *words):
    """Return the training set of images with one disc each, of these grey levels."""
    settings = imaging.configure("task=cumulus", "model.size=64", "augment.views=12", *PLAIN, *words)
    spec, mask = ModelSpec.of(settings, Outline(separate=True)), disc(120, 90, 30)
    scenes = [
        Scene.of(np.where(mask, level, 220).astype(np.uint8), [mask], spec.preprocessing) for level in levels
    ]
    training_set = Scenes(settings, type("Targets", (), {"spec": spec}), scenes, np.arange(len(levels)))
    training_set.normalise = lambda pixels: pixels
    return training_set


def test_an_object_with_two_lobes_has_one_centre():
    centres = centre_map(disc(80, 100, 40) | disc(150, 100, 40))
    assert centres.max() == pytest.approx(1)
    assert label(centres > 0.8)[1] == 1


def test_pasted_objects_lie_under_their_masks_and_have_centres_of_their_own():
    dataset = examples([40] * 4, "augment.neighbours=1").dataset(np.arange(4), augmented=True)
    images, targets = (part.numpy() for part in dataset.make(0, dataset.keys))
    assert dice(images[:, 0] < 130, targets[:, 0] > 0.5) > 0.9
    masks, centres = (sum(label(each > 0.5)[1] for each in targets[:, layer]) for layer in (0, 1))
    assert centres > 1.2 * masks > len(images)


def test_no_object_of_a_held_out_image_is_pasted():
    training_set = examples([200, 200, 10], "augment.neighbours=1")  # pale even when stacked
    darkest = []
    for indices in ([0, 1], [0, 1, 2]):
        dataset = training_set.dataset(np.array(indices), augmented=True)
        images, targets = dataset.make(0, dataset.keys[dataset.keys[:, 0] < 2])
        darkest.append(images[:, 0][targets[:, 0] > 0.9].min())
    assert darkest[0] > 100 > darkest[1]


def test_marked_objects_keep_a_valley_between_them_and_an_ignored_region():
    objects = [Instance.of("", disc(x, 100, 32)) for x in (70, 130)]
    marked = Instances((200, 260), objects, [Instance.of("", disc(220, 40, 20))])
    scene = Scene.of(np.full((200, 260), 200, np.uint8), marked, Preprocessing(size=64))
    assert label(scene.maps[..., 0] > 127)[1] == 1
    assert label(scene.maps[..., 1] > 30)[1] == 2
    assert np.array_equal(scene.maps[..., 2] > 0, disc(220, 40, 20))


@pytest.mark.parametrize("seed", range(5))
def test_a_drawn_oocyte_darkens_the_medium_only_within_its_mask(seed):
    light, mask = draw_oocyte(np.random.default_rng(seed), 96, 0.6)
    assert mask.sum() == pytest.approx(np.pi * (0.3 * 96) ** 2, rel=0.25)
    assert light[mask > 0.5].mean() < 0.92
    assert light[mask == 0].mean() > 0.99

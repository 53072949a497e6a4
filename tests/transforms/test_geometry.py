import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import avg_pool2d

from imaging.config.settings import AugmentSettings
from imaging.data.images import to_grey
from imaging.data.synthetic import draw_embryo
from imaging.inference.spec import Preprocessing
from imaging.tasks.segmentation.dataset import TrainingFrame
from imaging.tasks.segmentation.metrics import dice
from imaging.transforms.augment import Augmenter
from imaging.transforms.geometry import as_images, as_pixels, box_mean, crop_resize, in_colour, paste, turn
from imaging.transforms.locate import EmbryoCropper


@pytest.mark.parametrize("seed", range(10))
def test_an_embryo_is_found_off_centre_in_a_well(seed):
    rng = np.random.default_rng(seed)
    embryo = to_grey(draw_embryo(seed % 5 + 1, rng, 200))
    left, top = rng.integers(130, 300, 2)
    frame = cv2.copyMakeBorder(embryo, top, 440 - top, left, 600 - left, cv2.BORDER_REPLICATE)
    cv2.circle(frame, (330, 320), 300, 255, 14, cv2.LINE_AA)
    x, y, width, height = EmbryoCropper(224)(as_images([frame]))[1][0].tolist()
    assert np.hypot(x + width / 2 - left - 100, y + height / 2 - top - 100) < 35
    assert 130 < width == height < 280


@pytest.mark.parametrize("shape", [(16, 16), (16, 3000), (900, 20, 3)])
def test_any_shape_gives_an_input(shape):
    assert EmbryoCropper(48)(as_images([np.zeros(shape, np.uint8)]))[0].shape == (
        1,
        1,
        48,
        48,
    )


def test_grey_is_opencvs_to_the_last_bit():
    pixels = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    assert np.array_equal(as_pixels(in_colour(as_images([pixels]), False)[0]), to_grey(pixels))


def test_a_cut_shrinks_as_opencv_and_enlarges_as_pillow():
    pixels = np.random.default_rng(0).uniform(60, 190, (100, 120)).astype(np.float32)
    small, large = (
        crop_resize(as_images([pixels]), torch.tensor([[20.0, 10, 70, 70]]), size)[0, 0] for size in (32, 150)
    )
    assert np.allclose(
        small, cv2.resize(pixels[10:80, 20:90], (32, 32), interpolation=cv2.INTER_AREA), atol=0.1
    )
    assert np.allclose(
        large, Image.fromarray(pixels).resize((150, 150), Image.BICUBIC, (20, 10, 90, 80)), atol=0.1
    )


def test_paste_undoes_cut():
    ramp, window = (
        as_images([np.add.outer(np.arange(90.0), np.arange(120.0))]),
        torch.tensor([[30.5, 20, 50, 50]]),
    )
    pasted = paste(crop_resize(ramp, window, 25), window, ramp, outside=-1)[0, 0]
    assert np.allclose(pasted[25:65, 36:75], ramp[0, 0, 25:65, 36:75], atol=0.1)
    assert np.allclose(pasted[:15], -1)


def test_the_eight_views_differ_and_can_be_undone():
    image = torch.arange(9).view(1, 1, 3, 3)
    assert len({str(turn(image, view)) for view in range(8)}) == 8
    assert all(torch.equal(turn(turn(image, view), view, back=True), image) for view in range(8))


def test_image_and_mask_stay_aligned_through_every_view():
    mask = np.zeros((300, 400), bool)
    mask[40:130, 250:300] = mask[100:130, 250:350] = True
    frame = TrainingFrame.of(np.where(mask, 40, 220).astype(np.uint8), [mask], Preprocessing(size=64))
    augment = Augmenter(AugmentSettings(rotate=180, scale=0.2, shift=0.1))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        image, target = augment(rng, *frame.random_view(rng))
        assert dice(image < 130, target > 0.5) > 0.93


def test_augmentation_depends_only_on_the_generator():
    augment = Augmenter(AugmentSettings(rotate=180, gamma=0.4, contrast=0.3, blur=0.5, noise=1, bubbles=1))
    image = draw_embryo(3, np.random.default_rng(0), 64)
    first, other, again = (augment(np.random.default_rng(seed), image)[0] for seed in (0, 1, 0))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(Augmenter(AugmentSettings(flips=False))(np.random.default_rng(0), image)[0], image)


def test_box_mean_is_average_pooling():
    maps = torch.randn(2, 3, 20, 31)
    torch.testing.assert_close(box_mean(maps, 9), avg_pool2d(maps, 9, 1, 4, count_include_pad=False))


@pytest.mark.parametrize(("channels", "size"), [(1, 32), (3, 8), (1, 100)])
def test_one_image_is_cut_and_pasted_as_in_a_batch(channels, size):
    torch.manual_seed(0)
    image = 255 * torch.rand(1, channels, 60, 90)
    images = image.expand(2, -1, -1, -1)
    for window in torch.rand(100, 1, 4) * torch.tensor([220, 160, 600, 100]) + torch.tensor(
        [-110, -80, 8, 8]
    ):
        together = crop_resize(images, window.expand(2, -1), size)
        torch.testing.assert_close(crop_resize(image, window, size), together[:1], atol=0.01, rtol=0)
        back = paste(together, window.expand(2, -1), images, -1)
        torch.testing.assert_close(paste(together[:1], window, image, -1), back[:1], atol=0.01, rtol=0)

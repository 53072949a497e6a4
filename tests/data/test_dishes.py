import cv2
import numpy as np
import pytest

from imaging.data.synthetic.dishes import KINDS, draw_dish


@pytest.mark.parametrize("kind", KINDS)
def test_a_mask_is_one_solid_piece_on_what_is_darker_than_its_surroundings(kind):
    darker = []
    for seed in range(8):
        image, mask = draw_dish(np.random.default_rng(seed), kind)
        assert (image.dtype, image.shape, mask.dtype) == (np.uint8, (*mask.shape, 3), bool)
        outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        assert len(outlines) == (kind != "empty")
        if outlines:
            around = (cv2.dilate(mask.view(np.uint8), np.ones((9, 9))) > 0) & ~mask
            darker.append(image[mask].mean() < image[around].mean())
    assert all(darker)


def test_a_seed_gives_one_frame():
    first, again, other = (draw_dish(np.random.default_rng(seed))[0].tobytes() for seed in (0, 0, 1))
    assert first == again != other

from types import SimpleNamespace

import torch

from imaging.tasks.classification.saliency import saliency


def test_the_map_lights_the_pixels_that_decide():
    def network(crops):
        return crops[:, 0, 10:20, 40:50].mean((1, 2))[:, None] * torch.tensor([0.0, 1])

    grader = SimpleNamespace(members=[network], calibrations=[{"temperature": 1}], membership=torch.eye(2))
    heat = saliency(grader, 255 * torch.rand(1, 1, 64, 64), 1)
    assert heat[12:18, 42:48].min() > 0.9
    assert heat[30:].max() == 0

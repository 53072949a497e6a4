from types import SimpleNamespace

import torch

from imaging.tasks.image_level.saliency import saliency


def test_the_map_lights_the_pixels_that_decide():
    def network(crops):
        return crops[:, 0, 10:20, 40:50].mean((1, 2))[:, None] * torch.tensor([0.0, 1])

    network.normalise = torch.nn.Identity()
    pipeline = SimpleNamespace(members=[network], evidence=lambda logits, result: logits[0][:, result])
    heat = saliency(pipeline, 255 * torch.rand(1, 1, 64, 64), 1)
    assert heat[12:18, 42:48].min() > 0.9
    assert heat[30:].max() == 0

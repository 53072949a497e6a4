"""Scaling 8-bit pixels to the floats that a network takes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from imaging.transforms.geometry import box_mean


class Normalise(nn.Module):
    """Maps (batch, 1 or 3, height, width) pixels from 0 to 255 to (batch, 3, height, width) floats.

    Args:
        method: `weights` uses `mean` and `std`. `contrast` gives each image mean 0 and SD 1. `detail` gives
            brightness relative to the image's mean, between two high-pass channels.
        mean, std: Of each channel, on a scale from 0 to 1, as timm states them for a backbone.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, method: str, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.method = method
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, -1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Return (batch, 3, size, size) floats for (batch, 1 or 3, size, size) pixels from 0 to 255."""
        pixels = pixels.float()
        mean = pixels.mean((2, 3), keepdim=True)
        if self.method == "weights":
            scaled = (pixels - self.mean) / self.std
        elif self.method == "contrast":
            scaled = (pixels - mean) / (pixels.std((1, 2, 3), keepdim=True) + 1e-2)
        else:
            scaled = _with_high_pass(4 * (pixels - mean) / (mean + 4))
        return scaled.expand(-1, 3, -1, -1).contiguous()


def _with_high_pass(grey: Tensor) -> Tensor:
    """Outer cumulus cells differ from the medium by a few grey levels, the oocyte by a hundred.

    The gain is fixed, not set by the image's contrast, so that an empty frame stays flat.
    """
    fine, coarse = (
        torch.asinh(gain * (grey - box_mean(grey, width))) / 2 for width, gain in ((3, 30), (9, 15))
    )
    return torch.cat([fine, grey, coarse], 1)

"""Finds the embryo in a frame by its texture, without training, and crops it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, pad

from imaging.transforms.geometry import (
    box_mean,
    crop_resize,
    extent,
    in_colour,
    on_image,
    radial_distance,
    square,
    whole_frame,
)

CELLS, CELL = 64, 4  # the search's resolution
RADII = np.geomspace(2.5, CELLS / 2, 28)  # in cells
PERIOD = 112  # in cells: the search and the widest ring's reach
SECOND_LOOK = 3.0  # radii across
MARGIN = 1.15  # keeps the zona, which has little texture


class EmbryoCropper(nn.Module):
    """Maps images of any size to (batch, 1 or 3, size, size) crops, and their (batch, 4) windows.

    Args:
        size: The crop's side in pixels.
        colour: Keep RGB, instead of converting to grey.
        locate: Find the embryo. Without it, the whole frame is resized.
    """

    radii: Tensor
    slopes: Tensor
    waves: Tensor
    discs: Tensor

    def __init__(self, size: int, colour: bool = False, locate: bool = True) -> None:
        super().__init__()
        self.size, self.colour, self.locate = size, colour, locate
        slope = np.outer([1, 6, 15, 20, 15, 6, 1], [-1, -4, -5, 0, 5, 4, 1]) / 2048  # blurs as it derives
        angles = 2 * np.pi / PERIOD * np.outer(range(PERIOD), range(CELLS))
        for name, values in {
            "radii": RADII,
            "slopes": np.stack([slope, slope.T])[:, None],
            "waves": (np.cos(angles) + np.sin(angles)) / PERIOD**0.5,
            "discs": _discs_against_rings(),
        }.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch, 1 or 3, size, size) crops and their (batch, 4) windows."""
        images, frame = in_colour(images, self.colour), extent(images)
        windows = torch.cat([torch.zeros_like(frame), frame], 1)
        if self.locate:
            grey = in_colour(images, False)
            centres, radii = self._best_disc(
                grey, whole_frame(grey), self.radii**0.5
            )  # an embryo outweighs a speck
            similar = self.radii**0.3 * (self.radii > CELLS / SECOND_LOOK / 1.5)
            # At a scale set by the embryo, so that the size of the frame around it does not matter.
            centres, radii = self._best_disc(grey, square(centres, SECOND_LOOK * radii), similar)
            sides = frame.minimum(2 * MARGIN * radii)
            windows = torch.cat([(centres - sides / 2).clamp(min=0).minimum(frame - sides), sides], 1)
        return crop_resize(images, windows, self.size).round(), windows

    def _best_disc(self, grey: Tensor, windows: Tensor, favour: Tensor) -> tuple[Tensor, Tensor]:
        """Return the centre and radius of the disc that is most textured against its surroundings."""
        texture = avg_pool2d(self._texture(crop_resize(grey, windows, CELLS * CELL)), CELL)
        inside = on_image(windows, grey, CELLS).flatten(1)
        ranked = torch.where(inside, texture.flatten(1), -1).sort(1, descending=True).values
        noise = ranked.gather(1, (0.8 * inside.float().sum(1, keepdim=True)).long()).clamp(min=0)
        peak = ranked[:, :40].clamp(min=0).mean(1, keepdim=True)
        # Saturating lets a faint trophectoderm count as much as sharp debris.
        texture = ((texture.flatten(1) - noise) / (0.5 * (peak - noise).abs() + 1e-3)).clamp(0, 1) * inside
        # Filters by the Hartley transform: a convolution this wide is a hundred times slower.
        spectrum = self.waves @ texture.view(-1, 1, CELLS, CELLS) @ self.waves.T
        strongest, places = (self.waves.T @ (spectrum * self.discs) @ self.waves).flatten(2).max(2)
        best = ((strongest + 1e-6) * favour).argmax(1, keepdim=True)
        place, scale = places.gather(1, best), windows[:, 2:3] / CELLS
        centres = torch.cat([place % CELLS, place // CELLS], 1) + 0.5
        return windows[:, :2] + centres * scale, self.radii[best] * scale

    def _texture(self, grey: Tensor) -> Tensor:
        """The smaller eigenvalue of the structure tensor: cells vary every way, a well's rim one way."""
        dx, dy = conv2d(pad(grey, (5, 5, 5, 5), mode="replicate"), self.slopes).chunk(2, 1)
        xx, yy, xy = (box_mean(product, 5, padded=False) for product in (dx * dx, dy * dy, dx * dy))
        return ((xx + yy) / 2 - (((xx - yy) / 2) ** 2 + xy**2).sqrt()).clamp(min=0).sqrt()

    def cell_texture(self, crops: Tensor) -> Tensor:
        """Return (batch,): the median texture in the middle of a crop, against its brightness or contrast."""
        small = crop_resize(in_colour(crops, False), whole_frame(crops), 64)
        middle = (radial_distance(small) < 0.68).flatten()
        texture = torch.where(middle, self._texture(small).flatten(1), -1).sort(1, descending=True).values
        brightness = (small.flatten(1) * middle).sum(1) / middle.sum()
        return (
            100
            * texture[:, round(np.pi / 8 * (0.68 * 64) ** 2)]
            / (brightness.minimum(4 * small.std((1, 2, 3))) + 30)
        )


def _discs_against_rings() -> np.ndarray:
    """(radii, PERIOD, PERIOD): the spectra of filters that weigh a disc against the ring around it."""
    offsets = np.fft.fftfreq(PERIOD, 1 / PERIOD)
    distance = np.hypot(offsets[:, None], offsets)
    core, disc, outer = (
        np.clip(share * RADII[:, None, None] - distance + 0.5, 0, 1) for share in (0.7, 1, 1.35)
    )
    disc, rim, ring = (part / part.sum((1, 2), keepdims=True) for part in (disc, disc - core, outer - disc))
    return np.fft.fft2((disc + rim) / 2 - ring).real  # the rim counts extra, since a cavity is smooth

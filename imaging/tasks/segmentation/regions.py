"""Connected regions of (batch, maps, size, size) tensors, in operations that ONNX has."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from imaging.tasks.segmentation.decode import UNSURE_LOGIT
from imaging.transforms.geometry import box_mean, radial_distance, square

NOTHING = -20.0


def peak(maps: Tensor) -> Tensor:
    """Return a mask of each map's highest pixel, which is empty where the map is `NOTHING`."""
    flat = maps.flatten(2)
    first = flat.argmax(2, keepdim=True) == torch.arange(flat.shape[2], device=maps.device)
    return first.reshape(maps.shape) & (maps > NOTHING)


def connected(seeds: Tensor, allowed: Tensor, turns: int = 4) -> Tensor:
    """Return what a flood from the seeds reaches, along columns and rows. Four turns go round any complex."""
    runs = {axis: (~allowed).long().cumsum(axis).clamp(max=allowed.shape[axis] - 1) for axis in (2, 3)}
    passable = allowed.float()
    reached, nothing = seeds.float() * passable, torch.zeros_like(passable)
    for axis in (2, 3) * turns:
        reached = nothing.scatter_add(axis, runs[axis], reached).gather(axis, runs[axis]) * passable
    return reached > 0


def summits(heights: Tensor) -> Tensor:
    """Return, as (batch, maps, pixels) flat indices, the local maximum that each pixel climbs to.

    This is a watershed: pixels with one summit are one basin. It follows paths of up to 64 pixels.
    """
    uphill = max_pool2d(heights, 3, 1, 1, return_indices=True)[1].flatten(2)
    for _ in range(6):
        uphill = uphill.gather(2, uphill)
    return uphill


def grown(regions: Tensor, pixels: int) -> Tensor:
    """Return the regions, dilated by a square."""
    return box_mean(regions.float(), 2 * pixels + 1) > 0


def only(region: Tensor, logits: Tensor, fill_holes: bool) -> Tensor:
    """Return the logits without other regions."""
    kept = torch.where(grown(region, 1) & (region | (logits <= 0)), logits, logits.clamp(max=-UNSURE_LOGIT))
    if fill_holes:
        outside = connected((radial_distance(logits) > 1).expand_as(region), ~region)
        kept = torch.where(grown(outside, 2), kept, logits.clamp(min=UNSURE_LOGIT))
    return kept.clamp(min=NOTHING / 2)


def around(regions: Tensor, windows: Tensor, margin: Tensor | float) -> Tensor:
    """Return the square window around each region of these windows, `margin` times as wide as the region."""
    size = regions.shape[2]
    places = torch.arange(size, device=regions.device).float()
    occupied = torch.stack([regions.float().amax(2), regions.float().amax(3)], 2) > 0
    low, high = torch.where(occupied, places, size).amin(3), torch.where(occupied, places + 1, 0).amax(3)
    scale = windows[..., 2:] / size
    return square(
        windows[..., :2] + (low + high) / 2 * scale, margin * ((high - low).abs() * scale).amax(2, True)
    )
